"""A scriptable HTTP server, and the real sidecar and Prometheus as processes. All on loopback."""

import contextlib
import json
import subprocess
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

import yaml
from prometheus_client.parser import text_string_to_metric_families

from harness.real.processes import TTFT, free_port, get, running, wait_for
from harness.real.programs import prometheus_program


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
    """`answer` is a page, or a function that gets the request handler and replies as it likes."""

    def __init__(self, answer="", port=0):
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

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self.port = self._server.server_address[1]
        self.name = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.name}"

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
    url: str
    process: subprocess.Popen
    log_path: Path

    def scrape(self):
        return Scrape(get(f"{self.url}/metrics"))

    def until(self, condition, seconds=20):
        return wait_for(lambda: condition(seen := self.scrape()) and seen, seconds, "the sidecar")

    @property
    def log(self):
        return self.log_path.read_text()


@contextlib.contextmanager
def sidecar_process(folder, *flags, interval="50ms", env=None):
    port = free_port()
    log = folder / f"sidecar-{port}.log"
    command = [TTFT, "serve", "--web.listen-address", f"127.0.0.1:{port}"]
    with running([*command, "--poll-interval", interval, *flags], log, env) as process:
        sidecar = SidecarProcess(f"http://127.0.0.1:{port}", process, log)
        wait_for(lambda: process.poll() is not None or get(f"{sidecar.url}/-/healthy"))
        assert process.poll() is None, sidecar.log
        yield sidecar


@dataclass
class Prometheus:
    url: str

    def api(self, path, **parameters):
        return json.loads(get(f"{self.url}/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def query(self, expression):
        return self.api("query", query=expression)["result"]


@contextlib.contextmanager
def prometheus_process(folder, sidecar, rule_files=(), alertmanager=None):
    program, port = prometheus_program("prometheus"), free_port()
    target = {"targets": [sidecar.url.removeprefix("http://")]}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(path) for path in rule_files],
        "scrape_configs": [{"job_name": "ttft", "static_configs": [target]}],
    }
    if alertmanager:
        listeners = [{"targets": [alertmanager.removeprefix("http://")]}]
        config["alerting"] = {"alertmanagers": [{"static_configs": listeners}]}
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    command = [
        program,
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--enable-feature=exemplar-storage",
    ]
    with running(command, folder / "prometheus.log"):
        prometheus = Prometheus(f"http://127.0.0.1:{port}")
        wait_for(lambda: prometheus.query("up == 1"), 60, "Prometheus to scrape the sidecar")
        yield prometheus
