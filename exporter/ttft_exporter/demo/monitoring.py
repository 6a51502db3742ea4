"""A real Prometheus and Alertmanager for the demo, where they are installed."""

import contextlib
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from ttft_exporter.config import Config
from ttft_exporter.generate import generated_files
from ttft_exporter.model.text import printable
from ttft_exporter.plumbing.address import parse_url
from ttft_exporter.plumbing.http_client import FAILURES, HttpClient
from ttft_exporter.plumbing.http_server import Handler, Server

LOOPBACK = "127.0.0.1"
READY_SECONDS = 30.0
MAX_BODY_BYTES = 1 << 20
OnAlert = Callable[[str, str], None]


@dataclass(frozen=True, slots=True)
class _Program:
    name: str
    path: str
    address: str

    @classmethod
    def find(cls, name: str, *spellings: str) -> "_Program | None":
        path = next(filter(None, map(shutil.which, spellings)), None)
        return cls(name, str(Path(path).absolute()), _free_address()) if path else None

    def command(self, folder: Path, config: dict[str, Any], *flags: str) -> list[str]:
        (folder / f"{self.name}.yml").write_text(yaml.safe_dump(config))
        return [
            self.path,
            f"--config.file={self.name}.yml",
            f"--web.listen-address={self.address}",
            *flags,
        ]

    def describe(self, folder: Path) -> str:
        client = HttpClient(parse_url(f"http://{self.address}"), 2, MAX_BODY_BYTES)
        deadline = time.monotonic() + READY_SECONDS
        with contextlib.closing(client):
            while time.monotonic() < deadline:
                with contextlib.suppress(*FAILURES):
                    if client.request("GET", "/-/ready", {}).status == 200:
                        return f"{self.name}: http://{self.address}/"
                time.sleep(0.2)
        log = folder / f"{self.name}.log"
        lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
        return f"{self.name} did not start: {printable(lines[-1]) if lines else 'it is silent'}"


class MonitoringStack:
    def __init__(self, on_alert: OnAlert) -> None:
        self._on_alert = on_alert
        self._prometheus = _Program.find("Prometheus", "prometheus")
        self._alertmanager = _Program.find(
            "Alertmanager", "alertmanager", "prometheus-alertmanager"
        )
        self._folder: Path

    @contextlib.contextmanager
    def running(self, sidecar_address: str) -> Iterator[None]:
        if not self._prometheus:
            yield
            return
        with contextlib.ExitStack() as stack:
            temporary = tempfile.TemporaryDirectory(prefix="ttft-demo-", ignore_cleanup_errors=True)
            self._folder = Path(stack.enter_context(temporary))
            commands = {"Prometheus": self._prometheus_command(self._prometheus, sidecar_address)}
            if self._alertmanager:
                pager = Server((LOOPBACK, 0), partial(_AlertHandler, self._on_alert))
                pager.start()
                stack.callback(pager.stop)
                commands["Alertmanager"] = self._alertmanager_command(
                    self._alertmanager, pager.port
                )
            # In its own session, it outlasts a signal to the demo's whole group, and tidies up.
            tether = Path(__file__).with_name("tether.py")
            command = [sys.executable, "-I", str(tether), str(self._folder), json.dumps(commands)]
            with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as child:
                try:
                    yield
                finally:
                    child.communicate()

    def describe(self) -> Iterator[str]:
        if not self._prometheus:
            yield "With prometheus and alertmanager on PATH, the demo runs the alerts too."
            return
        yield self._prometheus.describe(self._folder)
        if self._alertmanager:
            yield self._alertmanager.describe(self._folder)
        else:
            yield "With alertmanager on PATH too, the demo prints the alerts that it sends."

    def _prometheus_command(self, prometheus: _Program, sidecar_address: str) -> list[str]:
        for name, text in generated_files(Config().monitoring).items():
            if name.endswith(".rules.yml"):
                (self._folder / Path(name).name).write_bytes(text.encode())
        alertmanagers = [self._alertmanager.address] if self._alertmanager else []
        config = {
            "global": {"scrape_interval": "5s", "evaluation_interval": "5s"},
            "rule_files": ["*.rules.yml"],
            "scrape_configs": [
                {"job_name": "ttft", "static_configs": [{"targets": [sidecar_address]}]}
            ],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": alertmanagers}]}]},
        }
        flags = ("--storage.tsdb.path=series", "--rules.alert.resend-delay=5s")
        return prometheus.command(self._folder, config, *flags)

    def _alertmanager_command(self, alertmanager: _Program, pager_port: int) -> list[str]:
        webhook = {"url": f"http://{LOOPBACK}:{pager_port}/", "send_resolved": False}
        config = {
            "route": {
                "receiver": "nobody",
                "group_by": ["alertname"],
                "group_wait": "1s",
                "routes": [{"matchers": ['severity="critical"'], "receiver": "terminal"}],
            },
            "receivers": [{"name": "nobody"}, {"name": "terminal", "webhook_configs": [webhook]}],
        }
        # An empty address turns off gossip, which would listen on every interface.
        flags = ("--storage.path=silences", "--cluster.listen-address=")
        return alertmanager.command(self._folder, config, *flags)


class _AlertHandler(Handler):
    def __init__(self, on_alert: OnAlert, *args: Any) -> None:
        self._on_alert = on_alert
        super().__init__(*args)

    def do_POST(self) -> None:
        self.close_connection = True
        try:
            size = min(max(int(self.headers.get("Content-Length", "0")), 0), MAX_BODY_BYTES)
            alerts = [
                (str(alert["labels"]["alertname"]), str(alert["annotations"]["description"]))
                for alert in json.loads(self.rfile.read(size))["alerts"]
            ]
        except (ValueError, KeyError, TypeError):
            self.reply(400, "text/plain", b"not an Alertmanager notification\n")
            return
        for name, description in alerts:
            self._on_alert(printable(name), printable(" ".join(description.split())))
        self.reply(200, "text/plain", b"")


def _free_address() -> str:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return f"{LOOPBACK}:{probe.getsockname()[1]}"
