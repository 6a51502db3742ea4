"""Accepts the gRPC receiver's connections, and passes their bytes on to gRPC's own listener.

gRPC drops a client that speaks TLS or HTTP/1 without a word, so the first bytes are looked at here.
"""

import asyncio
import contextlib
import resource
import socket
import threading
from collections.abc import Callable

from ttft_exporter.plumbing.http_server import Handler, Server
from ttft_exporter.sidecar.otlp.intake import RefusedError
from ttft_exporter.sidecar.otlp.wrong_protocol import AT_GRPC, refusal_of

LOOPBACK = "127.0.0.1"
MAX_CONNECTIONS = 512
FIRST_BYTES_SECONDS = 5.0
_CHUNK_BYTES = 32 << 10


class Relay:
    """One thread serves every connection."""

    def __init__(self, address: tuple[str, int], refuse: Callable[[RefusedError], None]) -> None:
        self._listener = Server(address, Handler).socket  # only to bind as the other listeners do
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self._refuse = refuse
        self._senders: dict[int, str] = {}  # by the port from which we connect to gRPC
        self._connections: set[asyncio.Task[None]] = set()
        self._loop = asyncio.new_event_loop()

    def sender_at(self, port: int) -> str:
        return self._senders.get(port, LOOPBACK)

    def start(self, grpc_port: int) -> None:
        self._accepting = self._loop.create_task(self._accept(grpc_port))
        threading.Thread(target=self._run, name="gRPC relay", daemon=True).start()

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._accepting.cancel)

    def _run(self) -> None:
        with self._listener, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(asyncio.wait([self._accepting]))

    async def _accept(self, grpc_port: int) -> None:
        # A connection takes three descriptors, and half of them are left for /metrics and polls.
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        most = min(MAX_CONNECTIONS, descriptors // 6) if descriptors > 0 else MAX_CONNECTIONS
        while True:
            try:
                client, peer = await self._loop.sock_accept(self._listener)
            except OSError:  # out of descriptors
                await asyncio.sleep(0.1)
                continue
            if len(self._connections) >= most:
                client.close()
                await asyncio.sleep(0)
                continue
            task = self._loop.create_task(self._serve(client, peer[0], grpc_port))
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)

    async def _serve(self, client: socket.socket, host: str, grpc_port: int) -> None:
        with contextlib.suppress(OSError), client:
            async with asyncio.timeout(FIRST_BYTES_SECONDS):
                first = await self._loop.sock_recv(client, _CHUNK_BYTES)
            if refusal := refusal_of(first, AT_GRPC):
                self._refuse(refusal)
            elif first:
                with socket.socket() as inner:
                    inner.setblocking(False)
                    await self._loop.sock_connect(inner, (LOOPBACK, grpc_port))
                    port = inner.getsockname()[1]
                    self._senders[port] = host
                    try:
                        await asyncio.gather(
                            self._copy(client, inner, first), self._copy(inner, client, b"")
                        )
                    finally:
                        del self._senders[port]

    async def _copy(self, source: socket.socket, target: socket.socket, data: bytes) -> None:
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := data or await self._loop.sock_recv(source, _CHUNK_BYTES):
                await self._loop.sock_sendall(target, data)
                data = b""
                await asyncio.sleep(0)  # neither call yields while there is data and room
        for end in (source, target):  # which ends the other direction too
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
