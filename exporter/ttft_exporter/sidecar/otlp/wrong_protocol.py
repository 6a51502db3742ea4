"""Tells from a connection's first bytes that its sender does not speak the receiver's protocol."""

from ttft_exporter.sidecar.otlp.intake import RefusedError
from ttft_exporter.sidecar.span_results import BatchResult

_PROTOCOL = "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"
_TLS = {
    b"\x16\x03": "the sender began a TLS handshake, and this receiver has no TLS. Start the "
    "engine's trace endpoint with http://, also for gRPC: with grpc://, https:// or no scheme, "
    "OpenTelemetry's exporter uses TLS"
}
AT_GRPC = _TLS | {
    b"POST ": f"it came over HTTP to the gRPC receiver. Unset {_PROTOCOL} for the engine, or start "
    "the sidecar with --records.http"
}
AT_HTTP = _TLS | {
    b"PRI * ": f"it came over gRPC to the HTTP receiver. Set {_PROTOCOL}=http/protobuf for the "
    "engine, or start the sidecar with --records.grpc"
}


def refusal_of(first: bytes, wrong: dict[bytes, str]) -> RefusedError | None:
    causes = (cause for start, cause in wrong.items() if first.startswith(start))
    return next((RefusedError(BatchResult.UNSUPPORTED, cause) for cause in causes), None)
