"""A small HTTP/1.1 client for a process that polls all day.

It is written on sockets because `http.client` alone would take a third of a poll's CPU. It knows
no proxy and follows no redirect, so credentials go to their own server only; and one deadline
covers the whole exchange, so a reply that drips cannot hold a poller.
"""

import re
import socket
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from http.client import HTTPException, IncompleteRead, RemoteDisconnected
from typing import TypeVar, overload

from ttft_exporter import __version__
from ttft_exporter.plumbing.address import Address
from ttft_exporter.plumbing.credentials import bearer_header, client_tls

T = TypeVar("T")
MAX_HEAD_BYTES = 64 << 10
_RECEIVE_BYTES = 120 << 10  # under malloc's threshold for a mapping of its own
_STATUS_LINE = re.compile(r"HTTP/1\.([01]) ([1-9]\d\d)(?: |\r?$)")
_HEAD_END, _LINE_END = re.compile(rb"\n\r?\n"), re.compile(rb"\n")
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,16})\s*(?:;|$)")
_UNSAFE_IN_PATH, _UNSAFE_IN_HEADER = re.compile(r"[^!-~]"), re.compile(r"[^\t -~]")


class ReplyTooLargeError(OSError):
    pass


class Headers:
    """Names are in any case."""

    def __init__(self, lines: list[str]) -> None:
        pairs = (line.partition(":") for line in lines)
        self._values = {name.lower(): value.strip() for name, _, value in pairs}

    @overload
    def get(self, name: str) -> str | None: ...
    @overload
    def get(self, name: str, default: T) -> str | T: ...
    def get(self, name: str, default: object = None) -> object:
        return self._values.get(name.lower(), default)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Headers
    body: bytes


class HttpClient:
    """Keeps one connection to one server. Raises OSError or HTTPException."""

    def __init__(self, address: Address, timeout: float, max_bytes: int) -> None:
        self._address, self._timeout, self._max_bytes = address, timeout, max_bytes
        files = address.credentials
        self._bearer = bearer_header(files.bearer_token_file) if files.bearer_token_file else None
        is_secure = address.scheme == "https"
        self._tls = (
            client_tls(files.ca_file, files.cert_file, files.key_file) if is_secure else None
        )
        self._context: ssl.SSLContext | None = None
        self._socket: socket.socket | None = None
        self._last_asked: object = None
        self._last_head = b""

    def request(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> Reply:
        deadline = time.monotonic() + self._timeout
        authorization = self._bearer.get() if self._bearer else self._address.authorization
        asked = (method, path, dict(headers), body and len(body), authorization)
        if asked != self._last_asked:  # a poller asks the same each time
            self._last_head = self._head(method, path, headers, body, authorization)
            self._last_asked = asked
        message = self._last_head + (body or b"")
        if self._tls and (context := self._tls.get()) is not self._context:
            self.close()  # it was made with certificates that have since been replaced
            self._context = context
        if self._socket is not None:
            stream = _Stream(self._socket, deadline)
            try:
                return self._exchange(stream, method, message)
            except (ConnectionResetError, BrokenPipeError, ssl.SSLEOFError):
                if stream.has_answered:
                    raise
                # The server had closed the idle connection.
        self._socket = self._connect(deadline)
        return self._exchange(_Stream(self._socket, deadline), method, message)

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _head(
        self,
        method: str,
        path: str,
        given: Mapping[str, str],
        body: bytes | None,
        authorization: str | None,
    ) -> bytes:
        address = self._address
        if address.query:
            path = f"{path}{'&' if '?' in path else '?'}{address.query}"
        headers = {
            "Host": _authority(address),
            "User-Agent": f"ttft-exporter/{__version__}",
            "Accept-Encoding": "identity",
            **given,
        }
        if authorization:
            headers["Authorization"] = authorization
        if body is not None or method == "POST":
            headers["Content-Length"] = str(len(body or b""))
        lines = [f"{name}: {value}" for name, value in headers.items()]
        if _UNSAFE_IN_PATH.search(path) or _UNSAFE_IN_HEADER.search("".join(lines)):
            raise HTTPException("a path or header has characters that HTTP does not allow")
        return "\r\n".join([f"{method} {path or '/'} HTTP/1.1", *lines, "\r\n"]).encode()

    def _connect(self, deadline: float) -> socket.socket:
        address = self._address
        plain = socket.create_connection((address.host, address.port), _left(deadline))
        try:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._context is None:
                return plain
            plain.settimeout(_left(deadline))
            name = (address.server_name or address.host).rstrip(".")
            return self._context.wrap_socket(plain, server_hostname=name)
        except BaseException:
            plain.close()
            raise

    def _exchange(self, stream: "_Stream", method: str, message: bytes) -> Reply:
        is_reusable = False
        try:
            stream.send(message)
            status = 100
            while status < 200:  # an interim reply, such as Early Hints, comes before the real one
                is_persistent, status, headers = _read_head(stream)
            length = headers.get("Content-Length", "")
            if method == "HEAD" or status in (204, 304):
                body = b""
            elif headers.get("Transfer-Encoding", "").lower().endswith("chunked"):
                body = self._read_chunks(stream)
            elif length.isdecimal() and len(length) < 20:
                body = stream.take(self._allowed(int(length)))
            else:
                while stream.receive():
                    self._allowed(stream.unread)
                body, is_persistent = stream.take(self._allowed(stream.unread)), False
            is_reusable = is_persistent and not stream.unread
            return Reply(status, headers, body)
        finally:
            if not is_reusable:
                self.close()

    def _read_chunks(self, stream: "_Stream") -> bytes:
        body = bytearray()
        while size := _CHUNK_SIZE.match(stream.until(_LINE_END)):
            if not (length := int(size[1], 16)):
                while stream.until(_LINE_END).strip():  # trailers
                    pass
                return bytes(body)
            self._allowed(len(body) + length)
            body += stream.take(length)
            stream.until(_LINE_END)
        raise IncompleteRead(b"")

    def _allowed(self, size: int) -> int:
        if size > self._max_bytes:
            raise ReplyTooLargeError(f"the reply is over {self._max_bytes >> 20} MiB")
        return size


class _Stream:
    """One exchange's bytes, under its deadline."""

    def __init__(self, connection: socket.socket, deadline: float) -> None:
        self._socket, self._deadline = connection, deadline
        self._buffer = bytearray()
        self.has_answered = False

    @property
    def unread(self) -> int:
        return len(self._buffer)

    def send(self, message: bytes) -> None:
        rest = memoryview(message)
        while rest:
            self._socket.settimeout(_left(self._deadline))
            rest = rest[self._socket.send(rest) :]

    def receive(self) -> bool:
        """False at the end."""
        self._socket.settimeout(_left(self._deadline))
        data = self._socket.recv(_RECEIVE_BYTES)
        self._buffer += data
        self.has_answered |= bool(data)
        return bool(data)

    def starts_with(self, start: bytes) -> bool:
        while len(self._buffer) < len(start) and start.startswith(self._buffer):
            if not self.receive():
                raise RemoteDisconnected("the connection was closed before an answer")
        return self._buffer.startswith(start)

    def until(self, end: re.Pattern[bytes]) -> bytes:
        searched = 0
        while not (found := end.search(self._buffer, searched, MAX_HEAD_BYTES)):
            if len(self._buffer) >= MAX_HEAD_BYTES:
                raise HTTPException(f"the reply's headers are over {MAX_HEAD_BYTES >> 10} KiB")
            searched = max(len(self._buffer) - 2, 0)
            if not self.receive():
                raise IncompleteRead(b"")
        return self.take(found.end())

    def take(self, size: int) -> bytes:
        while len(self._buffer) < size:
            if not self.receive():
                raise IncompleteRead(b"")
        taken = bytes(memoryview(self._buffer)[:size])
        del self._buffer[:size]
        return taken


def _read_head(stream: _Stream) -> tuple[bool, int, Headers]:
    """Whether the connection stays open, the status and the headers."""
    if stream.starts_with(b"HTTP/1."):
        first, *lines = stream.until(_HEAD_END).decode("latin-1").rstrip().split("\n")
        if status := _STATUS_LINE.match(first):
            headers = Headers(lines)
            closes = status[1] == "0" or "close" in headers.get("Connection", "").lower()
            return not closes, int(status[2]), headers
    raise HTTPException("the answer is not HTTP")


def _authority(address: Address) -> str:
    host = address.server_name or address.host
    if not host.isascii():
        host = host.encode("idna").decode()
    host = f"[{host.partition('%')[0]}]" if ":" in host else host
    is_usual = address.port == (443 if address.scheme == "https" else 80)
    return host if is_usual else f"{host}:{address.port}"


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds
