"""Keeps a server that listens on every address in a network namespace with only loopback."""

import contextlib
import socket
import socketserver
import subprocess
import threading

from harness.real.programs import installed_program, missing

_UNSHARE = ("unshare", "--map-root-user", "--net")


def own_network():
    """The words to put before a command."""
    words = [*_UNSHARE, "sh", "-c", 'PATH="$PATH:/usr/sbin" ip link set lo up && exec "$@"', "sh"]
    if not installed_program("ip", "iproute2") or subprocess.run([*words, "true"]).returncode:
        missing("a network namespace", "install iproute2, and allow user namespaces")
    return words


@contextlib.contextmanager
def relay(port, unix_socket):
    """Passes connections to a loopback port on to a Unix socket, which any namespace can open."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as server:
                server.connect(str(unix_socket))
                self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=_copy, args=(self.request, server), daemon=True).start()
                _copy(server, self.request)

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True
        request_queue_size = 128

    with Server(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def _copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
