"""What the sidecar's two HTTP servers share: binding, limits and quiet.

Each connection has a thread, and there are only so many. When all are taken, those whose clients
have kept them waiting longest make room, so slow or idle clients cannot shut out a prompt one.
"""

import contextlib
import errno
import http.client
import logging
import math
import socket
import socketserver
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from io import BufferedIOBase

from ttft_exporter.model.errors import TtftError
from ttft_exporter.plumbing.notices import Notices, log

MAX_CONNECTIONS = 64
MAX_HEADER_BYTES = 32 << 10
IDLE_SECONDS = 120  # longer than a scrape interval, so that Prometheus keeps its connection
TEXT = "text/plain; charset=utf-8"
_CROWDED_SHARE = 0.75
_EVICTED_TOGETHER = 16
# How long a client may keep us waiting for its request, and for it to take the reply, when full.
_READ_GRACE_SECONDS, _WRITE_GRACE_SECONDS = 0.1, 1.0


@dataclass(eq=False, slots=True)
class Client:
    socket: socket.socket
    host: str
    waited_for_since: float | None  # None while it is we who are busy
    is_evicted: bool = False

    def shut(self, how: int) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(how)


class Server(socketserver.TCPServer):
    allow_reuse_address = True
    request_queue_size = 512

    def __init__(
        self,
        address: tuple[str, int],
        handler: Callable[[Client, "Server"], object],
        max_clients: float = math.inf,
    ) -> None:
        """An empty host means every address, IPv4 and IPv6."""
        host, port = address
        self._dual_stack = not host and socket.has_dualstack_ipv6()
        if self._dual_stack or ":" in host:
            self.address_family = socket.AF_INET6
        try:
            super().__init__(address, Handler)  # type: ignore[arg-type]
        except (OSError, UnicodeError, TypeError) as error:
            cause = getattr(error, "strerror", None) or "not a host name"
            raise TtftError(f"cannot listen on {host}:{port}: {cause.lower()}") from None
        self.port: int = self.server_address[1]
        self._handler, self._max_clients = handler, max_clients
        self._clients: set[Client] = set()
        self._changed = threading.Condition()
        self._notices = Notices()
        self._is_stopped = False

    @property
    def is_crowded(self) -> bool:
        return len(self._clients) >= self._max_clients * _CROWDED_SHARE

    def server_bind(self) -> None:
        if self._dual_stack:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def start(self) -> None:
        threading.Thread(target=self._accept_all, name=f"accept {self.port}", daemon=True).start()

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            for client in self._clients:
                client.shut(socket.SHUT_RD)
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # on Linux, only this ends a waiting accept
        self.server_close()

    def _accept_all(self) -> None:
        while not self._is_stopped:
            try:
                self._accept()
            except (OSError, RuntimeError, MemoryError) as error:  # out of descriptors or threads
                if not self._is_stopped and getattr(error, "errno", 0) != errno.ECONNABORTED:
                    self._notices.say(logging.ERROR, f"cannot take a connection: {error}")
                    time.sleep(0.1)

    def _accept(self) -> None:
        connection, peer = self.socket.accept()
        with self._changed:
            while len(self._clients) >= self._max_clients:
                self._evict()
                self._changed.wait(0.01)
            client = Client(connection, peer[0], time.monotonic())
            self._clients.add(client)
        try:
            threading.Thread(target=self._serve, args=(client,), daemon=True).start()
        except RuntimeError:
            self._release(client)
            raise

    def _evict(self) -> None:
        now = time.monotonic()
        waits = {c: now - since for c in self._clients if (since := c.waited_for_since)}
        for client, waited in waits.items():
            if client.is_evicted and waited > _WRITE_GRACE_SECONDS:
                client.shut(socket.SHUT_RDWR)
        slow = [c for c in waits if waits[c] > _READ_GRACE_SECONDS and not c.is_evicted]
        for client in sorted(slow, key=waits.__getitem__)[-_EVICTED_TOGETHER:]:
            client.is_evicted = True
            client.shut(socket.SHUT_RD)  # a request that has already come is still answered

    def _serve(self, client: Client) -> None:
        try:
            self._handler(client, self)
        except Exception:  # noqa: BLE001
            if isinstance(sys.exception(), OSError):
                log.debug("a client's connection failed: %s", sys.exception())
            else:
                self._notices.report("answering a request")
        finally:
            self._release(client)

    def _release(self, client: Client) -> None:
        with self._changed:
            self._clients.remove(client)
            client.socket.close()
            self._changed.notify()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = IDLE_SECONDS
    disable_nagle_algorithm = True

    def __init__(self, client: Client, server: Server) -> None:
        self.client, self._server = client, server
        super().__init__(client.socket, (client.host, 0), server)

    def parse_request(self) -> bool:
        whole = self.rfile
        self.rfile = _HeaderReader(whole)  # type: ignore[assignment]
        try:
            return super().parse_request()
        finally:
            self.rfile = whole

    def reply(
        self, status: int, kind: str, body: bytes, headers: Mapping[str, str] | None = None
    ) -> None:
        headers = {"Content-Type": kind, "Content-Length": str(len(body)), **(headers or {})}
        # In a crowd, each client goes to the back of the queue after each request.
        if self.close_connection or self._server.is_crowded or self.client.is_evicted:
            self.close_connection, headers["Connection"] = True, "close"
        lines = [
            f"HTTP/1.1 {status} {self.responses[status][0]}",
            f"Date: {self.date_time_string()}",
            *(f"{name}: {value}" for name, value in headers.items()),
            "\r\n",
        ]
        head = "\r\n".join(lines).encode()
        self.client.waited_for_since = time.monotonic()
        if self.command == "HEAD":
            self.wfile.write(head)
        elif len(body) < 1 << 17:  # one write is quicker; a copy for each client would be large
            self.wfile.write(head + body)
        else:
            self.wfile.write(head)
            self.wfile.write(body)

    def version_string(self) -> str:
        return "ttft-exporter"

    def log_message(self, format: str, *args: object) -> None:
        """A request line can hold anything, so none is logged."""


class _HeaderReader:
    """http.server by itself would take over 6 MiB of headers from each client."""

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream, self._room = stream, MAX_HEADER_BYTES

    def readline(self, _limit: int) -> bytes:
        line = self._stream.readline(self._room + 1)
        if not line:  # http.server would answer the half that it has
            raise ConnectionAbortedError("the request is cut off")
        self._room -= len(line)
        if self._room < 0:
            raise http.client.HTTPException(f"the headers are over {MAX_HEADER_BYTES >> 10} KiB")
        return line
