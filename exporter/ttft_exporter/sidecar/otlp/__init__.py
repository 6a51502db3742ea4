"""Receives an engine's spans over OTLP, and passes them on to the user's own collector."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ttft_exporter.config import Records
from ttft_exporter.plumbing.address import Collector
from ttft_exporter.plumbing.http_server import MAX_CONNECTIONS, Server
from ttft_exporter.plumbing.notices import log
from ttft_exporter.sidecar.monitor import SidecarMonitor
from ttft_exporter.sidecar.otlp.forwarder import Forwarder, HttpSender
from ttft_exporter.sidecar.otlp.intake import Intake
from ttft_exporter.sidecar.otlp.over_http import OtlpHandler, Room
from ttft_exporter.sidecar.watcher import Watcher


@contextlib.contextmanager
def receivers(
    records: Records, monitor: SidecarMonitor, watchers: Callable[[], Sequence[Watcher]]
) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        forwarder = None
        if records.forward:
            forwarder = Forwarder(records.forward, _sender(records.forward), monitor)
            forwarder.start()
            stack.callback(forwarder.stop)
            log.info("forwarding spans to %s", records.forward)
        intake = Intake(monitor, watchers, forwarder)
        if records.http:
            server = Server(records.http, partial(OtlpHandler, intake, Room()), MAX_CONNECTIONS)
            server.start()
            stack.callback(server.stop)
            log.info("receiving spans over HTTP on %s:%d", records.http[0], server.port)
        if records.grpc:
            from ttft_exporter.sidecar.otlp.over_grpc import grpc_receiver  # loads only when used

            port = stack.enter_context(grpc_receiver(records.grpc, intake))
            log.info("receiving spans over gRPC on %s:%d", records.grpc[0], port)
        yield


def _sender(collector: Collector) -> Callable[[bytes], None]:
    if not collector.grpc:
        return HttpSender(collector.address)
    from ttft_exporter.sidecar.otlp.over_grpc import GrpcSender  # loads only when used

    return GrpcSender(collector.address)
