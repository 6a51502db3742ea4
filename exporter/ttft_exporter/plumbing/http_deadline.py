"""One deadline over a whole exchange, since a socket's timeout starts again with every byte."""

import http.client
import io
import socket
import ssl
import time
from contextvars import ContextVar
from typing import Any

import urllib3

from ttft_exporter.plumbing.address import Address

_TLS_RECORD_BYTES = 16 << 10
_deadline: ContextVar[float] = ContextVar("deadline")  # each thread has its own


def start(seconds: float) -> None:
    _deadline.set(time.monotonic() + seconds)


def left() -> float:
    if (seconds := _deadline.get() - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


def pool(address: Address, tls: ssl.SSLContext | None) -> urllib3.HTTPConnectionPool:
    if tls is None:
        made = urllib3.HTTPConnectionPool(address.host, address.port)
    else:
        made = urllib3.HTTPSConnectionPool(
            address.host, address.port, ssl_context=tls, server_hostname=address.server_name
        )
    made.ConnectionCls = _TlsConnection if tls else _Connection
    return made


class _Reader(io.RawIOBase):
    """It also refuses an early end, which http.client would take for the end of the headers."""

    def __init__(self, sock: socket.socket, file: io.RawIOBase) -> None:
        self._socket, self._file = sock, file
        self.may_end = True

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._socket.settimeout(left())
        if not (count := self._file.readinto(buffer)) and not self.may_end:
            raise http.client.IncompleteRead(b"")
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


class Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, method: str) -> None:
        super().__init__(sock, method=method)
        self._reader = _Reader(sock, self.fp.detach())
        self.fp = io.BufferedReader(self._reader)

    def begin(self) -> None:
        if not (first := self.fp.peek(5)[:5]):
            raise http.client.RemoteDisconnected("the connection was closed before an answer")
        if not b"HTTP/".startswith(first):
            raise http.client.HTTPException("the answer is not HTTP")
        self._reader.may_end = False
        super().begin()
        while self.status < 200:  # an interim reply, such as Early Hints
            self.headers = None  # type: ignore[assignment]
            super().begin()
        self._reader.may_end = self.length is None and not self.chunked


class _Connection(urllib3.connection.HTTPConnection):
    response_class = Response

    def _new_conn(self) -> socket.socket:
        sock = super()._new_conn()
        sock.settimeout(max(_deadline.get() - time.monotonic(), 0.001))  # for the whole handshake
        return sock

    def send(self, data: Any) -> None:
        for at in range(0, len(data), _TLS_RECORD_BYTES):
            if self.sock:
                self.sock.settimeout(left())
            super().send(data[at : at + _TLS_RECORD_BYTES])


class _TlsConnection(_Connection, urllib3.connection.HTTPSConnection):
    pass
