"""A real nginx in front of an engine, with delays where a test wants them. All on loopback.

client -> slow TLS handshake (network) -> nginx, asking a slow authoriser (gateway)
       -> a relay that is slow on the way back (delivery) -> the engine
"""

import contextlib
import os
import queue
import socket
import socketserver
import threading
import time
from dataclasses import dataclass

from harness.real.certificates import Authority
from harness.real.processes import free_port, running, wait_for
from harness.real.programs import debian_program
from harness.real.servers import Scripted, send

CONFIG = """
daemon off; master_process off; pid {folder}/pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_protocols TLSv1.3; ssl_certificate {folder}/tls.crt; ssl_certificate_key {folder}/tls.key;
    location = /authorise {{
      internal; proxy_pass {authoriser};
      proxy_pass_request_body off; proxy_set_header Content-Length "";
    }}
    location / {{ auth_request /authorise; proxy_pass http://127.0.0.1:{upstream}; {directives} }}
  }}
}}
"""
STREAMING = "proxy_buffering off;"
BUFFERING = "proxy_buffering on; proxy_buffer_size 16k; proxy_buffers 8 16k;"
COMPRESSING = f"{BUFFERING} gzip on; gzip_types text/event-stream;"


@dataclass
class Front:
    url: str
    env: dict  # with its certificate trusted


@contextlib.contextmanager
def nginx_before(
    engine_port, folder, network=0, gateway=0, delivery=0, late_headers=False, directives=STREAMING
):
    """With `late_headers` the delay on the way back meets the headers too, not only the body."""
    program, port = debian_program("nginx", "nginx"), free_port()
    folder = folder / f"nginx-{port}"
    folder.mkdir()
    authority = Authority(folder)
    authority.issue("tls")

    def authorise(handler):
        time.sleep(gateway)
        send(handler, "")

    def way_back(index, data):
        return delivery if late_headers or index or not data.endswith(b"\r\n\r\n") else 0

    with contextlib.ExitStack() as stack:
        settings = {
            "authoriser": stack.enter_context(Scripted(authorise)).url,
            "upstream": stack.enter_context(relay(engine_port, way_back)),
        }
        text = CONFIG.format(folder=folder, port=port, directives=directives, **settings)
        (folder / "nginx.conf").write_text(text)
        command = [program, "-p", folder, "-e", "stderr", "-c", folder / "nginx.conf"]
        stack.enter_context(running(command, folder / "log"))
        wait_for(
            lambda: socket.create_connection(("127.0.0.1", port)).close() or True, what="nginx"
        )
        front = stack.enter_context(relay(port, lambda index, _: 0 if index else network))
        env = {**os.environ, "SSL_CERT_FILE": str(authority.file)}
        yield Front(f"https://127.0.0.1:{front}", env)


@contextlib.contextmanager
def relay(port, delay_of):
    """Passes TCP on to a port. `delay_of(index, data)` is how late each piece goes back."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as far:
                for end in (far, self.request):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                forth = (self.request, far, lambda *_: 0)
                threading.Thread(target=_carry, args=forth, daemon=True).start()
                _carry(far, self.request, delay_of)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.block_on_close = True, False
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def _carry(source, sink, delay_of):
    pieces = queue.SimpleQueue()

    def receive():
        with contextlib.suppress(OSError):
            for index, data in enumerate(iter(lambda: source.recv(1 << 16), b"")):
                pieces.put((time.monotonic() + delay_of(index, data), data))
        pieces.put(None)

    threading.Thread(target=receive, daemon=True).start()
    with contextlib.suppress(OSError):
        for due, data in iter(pieces.get, None):
            time.sleep(max(due - time.monotonic(), 0))
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
