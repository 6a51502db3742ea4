"""What the sidecar's two HTTP servers share: binding, limits and quiet."""

import logging
import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler
from typing import Any

from ttft_exporter.errors import TtftError
from ttft_exporter.sidecar.notices import log

IDLE_SECONDS = 30


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = IDLE_SECONDS
    disable_nagle_algorithm = True

    def reply(
        self, status: int, kind: str, body: bytes, headers: Mapping[str, str] | None = None
    ) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def version_string(self) -> str:
        return "ttft-exporter"

    def log_message(self, format: str, *args: Any) -> None:
        """A request line can hold anything, so none is logged."""


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    block_on_close = False
    request_queue_size = 128

    def __init__(self, address: tuple[str, int], handler: Callable[..., Handler]) -> None:
        """An empty host means every address, IPv4 and IPv6."""
        host, port = address
        self._dual_stack = not host and socket.has_dualstack_ipv6()
        if self._dual_stack or ":" in host:
            self.address_family = socket.AF_INET6
        try:
            super().__init__(address, handler)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or "not a host name"
            raise TtftError(f"cannot listen on {host}:{port}: {cause.lower()}") from None

    @property
    def port(self) -> int:
        return self.server_address[1]

    def server_bind(self) -> None:
        if self._dual_stack:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, args=(0.25,), daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        hung_up = isinstance(sys.exception(), OSError)
        log.log(logging.DEBUG if hung_up else logging.ERROR, "a request failed", exc_info=True)
