"""OTLP over gRPC, both ways. Messages stay bytes, so that they are forwarded unchanged."""

import contextlib
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import DESCRIPTOR

from ttft_exporter.plumbing.address import Address
from ttft_exporter.sidecar.otlp.forwarder import TIMEOUT_SECONDS, SendError
from ttft_exporter.sidecar.otlp.grpc_relay import LOOPBACK, MAX_CONNECTIONS, Relay
from ttft_exporter.sidecar.otlp.intake import MAX_MESSAGE_BYTES, TOO_LARGE, Intake, RefusedError
from ttft_exporter.sidecar.span_results import BatchResult

SERVICE = DESCRIPTOR.services_by_name["TraceService"].full_name
RECEIVE_SECONDS = 3.0
_RETRYABLE = "CANCELLED DEADLINE_EXCEEDED ABORTED OUT_OF_RANGE UNAVAILABLE DATA_LOSS"
MAX_CALLS = 256
_SERVER_OPTIONS = {
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.so_reuseport": 0,
    "grpc.http2.bdp_probe": 0,  # or a call that waits for a thread could buffer megabytes
    "grpc.max_allowed_incoming_connections": MAX_CONNECTIONS,
    "grpc.server_handshake_timeout_ms": 5000,
    "grpc.max_connection_idle_ms": 120_000,
}


@contextlib.contextmanager
def grpc_receiver(address: tuple[str, int], intake: Intake) -> Iterator[int]:
    relay = Relay(address, intake.note_refusal)

    def export(messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        try:
            sender = relay.sender_at(int(context.peer().rpartition(":")[2]))
            intake.accept(_only_message(messages, context), sender)
        except RefusedError as refusal:
            intake.note_refusal(refusal)
            too_large = refusal.result is BatchResult.TOO_LARGE
            code = "RESOURCE_EXHAUSTED" if too_large else "INVALID_ARGUMENT"
            context.abort(grpc.StatusCode[code], str(refusal))
        return b""

    # Declared as a stream, which is the same on the wire: gRPC refuses an oversized unary call
    # before any handler runs, and it could not be counted.
    methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
        "Export": grpc.stream_unary_rpc_method_handler(export)
    }
    server = grpc.server(
        ThreadPoolExecutor(4),
        handlers=[grpc.method_handlers_generic_handler(SERVICE, methods)],
        options=list(_SERVER_OPTIONS.items()),
        maximum_concurrent_rpcs=MAX_CALLS,
    )
    grpc_port = server.add_insecure_port(f"{LOOPBACK}:0")
    server.start()
    relay.start(grpc_port)
    try:
        yield relay.port
    finally:
        server.stop(0.2).wait()
        relay.stop()


def _only_message(messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
    # A sender that stalls must not keep one of the few threads.
    began, watchdog = time.monotonic(), threading.Timer(RECEIVE_SECONDS, context.cancel)
    watchdog.daemon = True
    watchdog.start()
    try:
        with contextlib.suppress(grpc.RpcError, StopIteration):
            return next(messages)
    finally:
        watchdog.cancel()
    if time.monotonic() - began >= RECEIVE_SECONDS:
        raise RefusedError(BatchResult.MALFORMED, "it never came whole")
    raise RefusedError(BatchResult.TOO_LARGE, f"{TOO_LARGE}, or its sender gave up")


class GrpcSender:
    def __init__(self, address: Address) -> None:
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 5000)]
        if address.scheme == "https":
            channel = grpc.secure_channel(address.name, grpc.ssl_channel_credentials(), options)
        else:
            channel = grpc.insecure_channel(address.name, options)
        self._channel = channel
        self._export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(
            f"/{SERVICE}/Export"
        )
        self._metadata = (("authorization", a),) if (a := address.authorization) else ()

    def __call__(self, message: bytes) -> None:
        try:
            self._export(message, timeout=TIMEOUT_SECONDS, metadata=self._metadata)
        except grpc.RpcError as error:
            code = error.code().name
            raise SendError(code, retry=code in _RETRYABLE.split()) from None
