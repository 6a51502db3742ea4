"""A scriptable HTTP server, and the real `ttft` as a process. All on loopback."""

import contextlib
import subprocess
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from harness.real.processes import TTFT, free_port, get, running, wait_for


def ttft(*arguments, **options):
    command = [TTFT, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=90, **options)


def send(handler, body, status=200, **headers):
    body = body.encode() if isinstance(body, str) else body
    handler.send_response(status)
    for name, value in ({"Content_Length": len(body)} | headers).items():
        handler.send_header(name.replace("_", "-"), str(value))
    handler.end_headers()
    handler.wfile.write(body)


class Scripted:
    """`answer` is a body, or a function that gets the request handler and replies as it likes."""

    def __init__(self, answer="", port=0, tls=None):
        self.answer, self.seen = answer, []
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                self.at = time.monotonic()
                outer.seen.append(self)
                with contextlib.suppress(OSError):
                    outer.answer(self) if callable(outer.answer) else send(self, outer.answer)

            do_POST = do_GET

            def handle(self):
                with contextlib.suppress(OSError):  # a client's end resets a kept connection
                    super().handle()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.name = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.name}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def await_polls(self, count):
        wanted = len(self.seen) + count
        wait_for(lambda: len(self.seen) >= wanted, what=f"{count} more polls")


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [s for f in text_string_to_metric_families(text) for s in f.samples]

    def __call__(self, name, **labels):
        """The sum of the series with these labels; None if there is none."""
        values = [
            sample.value
            for sample in self.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def by(self, name, label, **labels):
        values = {s.labels[label] for s in self.samples if s.name == name}
        return {value: self(name, **{label: value}, **labels) for value in values}

    @property
    def state(self):
        return next(
            (state for state, on in self.by("ttft_engine_state", "state").items() if on), None
        )


@dataclass
class SidecarProcess:
    port: int
    process: subprocess.Popen
    log_path: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def scrape(self):
        return Scrape(get(f"{self.url}/metrics"))

    def until(self, condition, seconds=20):
        return wait_for(lambda: condition(seen := self.scrape()) and seen, seconds, "the sidecar")

    @property
    def log(self):
        return self.log_path.read_text()


def serve_command(port, *flags):
    return [TTFT, "serve", "--web.listen-address", f"127.0.0.1:{port}", *flags]


@contextlib.contextmanager
def sidecar_process(folder, *flags, interval="50ms", env=None):
    port = free_port()
    log = folder / f"sidecar-{port}.log"
    with running(serve_command(port, "--poll-interval", interval, *flags), log, env) as process:
        sidecar = SidecarProcess(port, process, log)
        wait_for(lambda: process.poll() is not None or get(f"{sidecar.url}/-/healthy"))
        assert process.poll() is None, sidecar.log
        yield sidecar
