"""Starts and stops the sidecar's parts."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from ttft_exporter.config import Config
from ttft_exporter.sidecar.board import Board
from ttft_exporter.sidecar.gpus import watch_gpus
from ttft_exporter.sidecar.http_server import Server
from ttft_exporter.sidecar.notices import log
from ttft_exporter.sidecar.prober import run_probes
from ttft_exporter.sidecar.watcher import Watcher
from ttft_exporter.sidecar.web import WebHandler, registry_for


@dataclass(frozen=True, slots=True)
class Sidecar:
    board: Board
    port: int


@contextlib.contextmanager
def sidecar(config: Config, listen: tuple[str, int], interval: float) -> Iterator[Sidecar]:
    board, stop = Board(config, time.time()), threading.Event()
    watchers = [Watcher(engine, board, interval, stop) for engine in config.engines]

    def is_healthy() -> bool:
        return all(watcher.is_alive() for watcher in watchers)

    with contextlib.ExitStack() as stack:
        stack.callback(stop.set)
        web = stack.enter_context(
            Server(listen, partial(WebHandler, board, registry_for(board), is_healthy))
        )
        if config.records.enabled:
            from ttft_exporter.sidecar.otlp import receivers  # protobuf loads only when used

            stack.enter_context(receivers(config.records, board, watchers))
        log.info("listening on %s:%d", listen[0], web.port)
        for warning in config.warnings():
            log.warning("%s", warning)
        for watcher in watchers:
            watcher.start()
        watch_gpus(board, stop)
        run_probes(board, stop)
        web.start()
        stack.callback(web.stop)
        yield Sidecar(board, web.port)
