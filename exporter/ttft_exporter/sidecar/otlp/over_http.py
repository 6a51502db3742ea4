"""OTLP over HTTP, in protobuf."""

import contextlib
import re
import socket
import threading
import time
import zlib

from ttft_exporter.plumbing.http_server import IDLE_SECONDS, Client, Handler, Server
from ttft_exporter.sidecar.otlp.intake import MAX_MESSAGE_BYTES, TOO_LARGE, Intake, RefusedError
from ttft_exporter.sidecar.otlp.wrong_protocol import AT_HTTP, refusal_of
from ttft_exporter.sidecar.span_results import BatchResult

PROTOBUF = "application/x-protobuf"
_STATUSES = {
    BatchResult.MALFORMED: 400,
    BatchResult.TOO_LARGE: 413,
    BatchResult.UNSUPPORTED: 415,
    BatchResult.BUSY: 503,
}
_WINDOW_BITS = {"gzip": 31, "deflate": 15}
_MAX_MEMBERS = 64
BODY_SECONDS = 5.0
SMALL_BYTES = 512 << 10  # an SDK's usual batch fits
_WAIT_FOR_ROOM_SECONDS = 2.0


class Room:
    """Bounds the memory that bodies take. Any client may send a small one at any time."""

    def __init__(self) -> None:
        self.for_large = threading.Semaphore(2)
        self.to_inflate = threading.Lock()


class OtlpHandler(Handler):
    def __init__(self, intake: Intake, room: Room, client: Client, server: Server) -> None:
        self._intake, self._room = intake, room
        self._deadline, self._is_large = 0.0, False
        super().__init__(client, server)

    def handle(self) -> None:
        if refusal := refusal_of(self.connection.recv(16, socket.MSG_PEEK), AT_HTTP):
            self._intake.note_refusal(refusal)
        else:
            super().handle()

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
            self._take()
        except RefusedError as refusal:
            self._refuse(refusal, _STATUSES[refusal.result])
        else:
            self.reply(200, PROTOBUF, b"")  # an empty ExportTraceServiceResponse

    def _take(self) -> None:
        self._deadline, self._is_large = time.monotonic() + BODY_SECONDS, False
        self.client.waited_for_since = time.monotonic()
        try:
            body = self._body()
            self.client.waited_for_since = None
            with self._room.to_inflate:
                self._intake.accept(self._inflated(body), self.client.host)
        except TimeoutError:
            raise RefusedError(BatchResult.MALFORMED, "it never came whole") from None
        finally:
            self.connection.settimeout(IDLE_SECONDS)
            if self._is_large:
                self._room.for_large.release()

    def _body(self) -> bytes:
        body = bytearray()
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            self._read(body, self.headers.get("Content-Length", ""), 10)
            return bytes(body)
        while self._read(body, self._line().partition(";")[0], 16):
            self._line()
        self._line()
        return bytes(body)

    def _line(self) -> str:
        line = b""
        while len(line) < 256 and not line.endswith(b"\n") and (byte := self._some(1)):
            line += byte
        return line.decode("latin-1")

    def _read(self, body: bytearray, length: str, base: int) -> int:
        if not re.fullmatch(r"\s*[0-9]{1,20}\s*" if base == 10 else r"[0-9a-fA-F]+\s*", length):
            raise RefusedError(BatchResult.MALFORMED, "its length is missing or not a number")
        size = int(length, base)
        if (end := len(body) + size) > MAX_MESSAGE_BYTES:
            raise RefusedError(BatchResult.TOO_LARGE, TOO_LARGE)
        if end > SMALL_BYTES and not self._is_large:
            self._is_large = self._room.for_large.acquire(timeout=_WAIT_FOR_ROOM_SECONDS)
            if not self._is_large:
                raise RefusedError(BatchResult.BUSY, "too many large batches came at once")
        while len(body) < end:
            if not (data := self._some(min(end - len(body), 120 << 10))):
                raise RefusedError(BatchResult.MALFORMED, "it is cut off")
            body += data
        return size

    def _some(self, at_most: int) -> bytes:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self.connection.settimeout(left)
        return self.rfile.read1(at_most)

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
        self.close_connection = True
        self.reply(status, PROTOBUF, message)
        # Closing on unread data resets the connection, and the sender would never see the reason.
        self._deadline = time.monotonic() + BODY_SECONDS
        with contextlib.suppress(OSError):
            while self._some(1 << 16):
                pass
