"""The sidecar's routes."""

import gzip
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder, gzip_accepted

from ttft_exporter.outputs.page import render_page
from ttft_exporter.sidecar.board import HISTORY_SECONDS, Board
from ttft_exporter.sidecar.collector import BoardCollector
from ttft_exporter.sidecar.http_server import Handler

WINDOWS = {"1m": 60.0, "5m": 300.0, "15m": HISTORY_SECONDS}
DEFAULT_WINDOW = "15m"
_TEXT = "text/plain; charset=utf-8"


def registry_for(board: Board) -> CollectorRegistry:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(BoardCollector(board))
    ProcessCollector(registry=registry)
    return registry


class WebHandler(Handler):
    def __init__(
        self, board: Board, registry: CollectorRegistry, is_healthy: Callable[[], bool], *args: Any
    ) -> None:
        self._board, self._registry, self._is_healthy = board, registry, is_healthy
        super().__init__(*args)

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if path in ("/metrics", "/metrics/"):
            self._metrics()
        elif path == "/-/healthy":
            # Of this process only: an engine's trouble must never take the pod out of service.
            healthy = self._is_healthy()
            self.reply(200 if healthy else 503, _TEXT, b"ok\n" if healthy else b"a poller died\n")
        elif path == "/":
            self._page(parse_qs(query).get("window", [DEFAULT_WINDOW])[0])
        else:
            self.reply(404, _TEXT, b"Not found. There are /, /metrics and /-/healthy.\n")

    def do_HEAD(self) -> None:
        self.do_GET()

    def _metrics(self) -> None:
        encode, kind = choose_encoder(self.headers.get("Accept", ""))
        body, headers = encode(self._registry), {}
        if gzip_accepted(self.headers.get("Accept-Encoding", "")):
            body, headers = gzip.compress(body, 1), {"Content-Encoding": "gzip"}
        self.reply(200, kind, body, headers)

    def _page(self, window: str) -> None:
        if window not in WINDOWS:
            self.reply(400, _TEXT, f"window is one of {', '.join(WINDOWS)}\n".encode())
            return
        links = {name: None if name == window else f"?window={name}" for name in WINDOWS}
        report = self._board.report(time.time(), WINDOWS[window])
        page = render_page(report, links | {"metrics": "metrics"})
        self.reply(200, "text/html; charset=utf-8", page.encode(), {"Cache-Control": "no-store"})
