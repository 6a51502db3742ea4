"""A small HTTP client for a process that polls all day.

`http.client` rather than `requests`: it is far cheaper per poll, ignores ambient proxies, and
lets one deadline cover the whole exchange, so a reply that drips cannot hold a poller.
"""

import http.client
import io
import socket
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.message import Message
from typing import Any

from ttft_exporter import __version__
from ttft_exporter.sources.address import Address


class ReplyTooLargeError(OSError):
    pass


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Message
    body: bytes


class HttpClient:
    """Keeps one connection to one server. Raises OSError or HTTPException."""

    def __init__(self, address: Address, timeout: float, max_bytes: int) -> None:
        self._address, self._timeout, self._max_bytes = address, timeout, max_bytes
        self._connection: http.client.HTTPConnection | None = None

    def request(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> Reply:
        headers = {"User-Agent": f"ttft-exporter/{__version__}", **headers}
        if self._address.authorization:
            headers["Authorization"] = self._address.authorization
        if self._address.query:
            path = f"{path}?{self._address.query}"
        deadline = time.monotonic() + self._timeout
        reused = self._connection is not None
        try:
            return self._exchange(method, path, headers, body, deadline)
        except (ConnectionResetError, BrokenPipeError, ssl.SSLEOFError):
            if not reused:
                raise
            # The server had closed the idle connection.
            return self._exchange(method, path, headers, body, deadline)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _exchange(
        self, method: str, path: str, headers: dict[str, str], body: bytes | None, deadline: float
    ) -> Reply:
        class Response(http.client.HTTPResponse):
            def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
                super().__init__(sock, *args, **kwargs)
                self.fp = io.BufferedReader(_DeadlineReader(self.fp.detach(), sock, deadline))

        try:
            connection = self._connection = self._connection or self._connect()
            connection.response_class = Response
            if connection.sock is not None:
                connection.sock.settimeout(self._timeout)
            connection.request(method, path, body, headers)
            with connection.getresponse() as response:
                return Reply(response.status, response.headers, self._read(response))
        except BaseException:
            self.close()
            raise

    def _read(self, response: http.client.HTTPResponse) -> bytes:
        if response.length is None:
            body = response.read(self._max_bytes + 1)
            if len(body) <= self._max_bytes:
                return body
        elif response.length <= self._max_bytes:
            return response.read()  # only this form notices a body cut short
        raise ReplyTooLargeError(f"the reply is over {self._max_bytes >> 20} MiB")

    def _connect(self) -> http.client.HTTPConnection:
        secure = self._address.scheme == "https"
        kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        return kind(self._address.host, self._address.port, timeout=self._timeout)


class _DeadlineReader(io.RawIOBase):
    def __init__(self, stream: Any, sock: socket.socket, deadline: float) -> None:
        self._stream, self._socket, self._deadline = stream, sock, deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        self._socket.settimeout(left)
        return int(self._stream.readinto(buffer))

    def close(self) -> None:
        self._stream.close()
        super().close()
