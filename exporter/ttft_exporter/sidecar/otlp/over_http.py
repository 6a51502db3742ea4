"""OTLP over HTTP, in protobuf."""

import re
import zlib
from typing import Any

from ttft_exporter.sidecar.http_server import Handler
from ttft_exporter.sidecar.otlp.intake import MAX_MESSAGE_BYTES, TOO_LARGE, Intake, RefusedError
from ttft_exporter.sidecar.results import BatchResult

PROTOBUF = "application/x-protobuf"
_STATUSES = {BatchResult.MALFORMED: 400, BatchResult.TOO_LARGE: 413, BatchResult.UNSUPPORTED: 415}
_WINDOW_BITS = {"gzip": 31, "deflate": 15}
_MAX_MEMBERS = 64
_DRAIN_BYTES, _DRAIN_SECONDS = 8 * MAX_MESSAGE_BYTES, 0.5


class OtlpHandler(Handler):
    def __init__(self, intake: Intake, *args: Any) -> None:
        self._intake = intake
        super().__init__(*args)

    def do_GET(self) -> None:
        self.reply(405, "text/plain", b"POST spans to /v1/traces\n", {"Allow": "POST"})

    def do_POST(self) -> None:
        # vLLM posts to its endpoint just as it was typed, often without the path.
        if self.path.partition("?")[0].rstrip("/") not in ("", "/v1/traces"):
            self._refuse(RefusedError(BatchResult.UNSUPPORTED, "spans go to /v1/traces"), 404)
            return
        try:
            if self.headers.get_content_type() != PROTOBUF:
                raise RefusedError(BatchResult.UNSUPPORTED, f"the content type is not {PROTOBUF}")
            self._intake.accept(self._inflated(self._body()), self.client_address[0])
        except RefusedError as refusal:
            self._refuse(refusal, _STATUSES[refusal.result])
        else:
            self.reply(200, PROTOBUF, b"")  # an empty ExportTraceServiceResponse

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self._read(self.headers.get("Content-Length", ""), 10, MAX_MESSAGE_BYTES)
        body = bytearray()
        while True:
            size = self.rfile.readline(256).partition(b";")[0].decode("latin-1")
            chunk = self._read(size, 16, MAX_MESSAGE_BYTES - len(body))
            self.rfile.readline(256)
            if not chunk:
                return bytes(body)
            body += chunk

    def _read(self, length: str, base: int, room: int) -> bytes:
        if not re.fullmatch(r"\s*[0-9]{1,20}\s*" if base == 10 else r"[0-9a-fA-F]+\s*", length):
            raise RefusedError(BatchResult.MALFORMED, "its length is missing or not a number")
        if (size := int(length, base)) > room:
            raise RefusedError(BatchResult.TOO_LARGE, TOO_LARGE)
        if len(data := self.rfile.read(size)) < size:
            raise RefusedError(BatchResult.MALFORMED, "it is cut off")
        return data

    def _inflated(self, body: bytes) -> bytes:
        encoding = self.headers.get("Content-Encoding", "").strip().lower()
        if encoding in ("", "identity", "none"):
            return body
        if encoding not in _WINDOW_BITS:
            raise RefusedError(BatchResult.UNSUPPORTED, "its encoding is neither gzip nor deflate")
        message = b""
        for _ in range(_MAX_MEMBERS):  # a gzip stream may be several, one after another
            inflater = zlib.decompressobj(_WINDOW_BITS[encoding])
            try:
                message += inflater.decompress(body, MAX_MESSAGE_BYTES + 1 - len(message))
            except zlib.error:
                break
            if len(message) > MAX_MESSAGE_BYTES:
                raise RefusedError(BatchResult.TOO_LARGE, f"{TOO_LARGE} when decompressed")
            if not inflater.eof:
                raise RefusedError(BatchResult.MALFORMED, "it is cut off")
            if not (body := inflater.unused_data):
                return message
        raise RefusedError(BatchResult.MALFORMED, f"it is not valid {encoding}")

    def _refuse(self, refusal: RefusedError, status: int) -> None:
        self._intake.note_refusal(refusal)
        cause = str(refusal).encode()[:127]
        # A google.rpc.Status with code INVALID_ARGUMENT: two fields are not worth a dependency.
        message = b"\x08\x03\x12" + bytes([len(cause)]) + cause
        self.reply(status, PROTOBUF, message, {"Connection": "close"})
        # Closing on unread data resets the connection, and the sender would never see the reason.
        self.connection.settimeout(_DRAIN_SECONDS)
        for _ in range(_DRAIN_BYTES >> 12):
            if not self.rfile.read1(1 << 16):
                break
