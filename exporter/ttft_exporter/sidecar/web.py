"""The sidecar's routes. None takes an address, so no caller can choose what is fetched."""

import ctypes
import math
import sys
import threading
import time
import zlib
from collections.abc import Callable, Hashable
from http import HTTPStatus
from urllib.parse import parse_qs

from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, gzip_accepted
from prometheus_client.openmetrics.exposition import CONTENT_TYPE_LATEST as OPENMETRICS_TYPE

from ttft_exporter.accounting.history import MAX_SLICES
from ttft_exporter.model.text import clock
from ttft_exporter.plumbing.http_server import IDLE_SECONDS, TEXT, Client, Handler, Server
from ttft_exporter.sidecar.access import AccessControl
from ttft_exporter.sidecar.collector import MetricsCollector
from ttft_exporter.sidecar.monitor import HISTORY_SECONDS, SidecarMonitor

WINDOWS = {"1m": 60.0, "5m": 300.0, "15m": HISTORY_SECONDS}
DEFAULT_WINDOW = "15m"
_SILENCE_SECONDS = 90.0  # polls may be set a minute apart
_SLICE_SECONDS = 2 ** math.ceil(math.log2(HISTORY_SECONDS / MAX_SLICES))


class Site:
    """Makes the bodies."""

    def __init__(self, monitor: SidecarMonitor, trouble: Callable[[], str | None]) -> None:
        self.trouble = trouble
        self._monitor, self._collector = monitor, MetricsCollector(monitor)
        self._scrapes, self._status_pages = _OneAtATime(), _OneAtATime()

    def metrics(self, openmetrics: bool, gzipped: bool) -> bytes:
        def make() -> bytes:
            body = self._collector.collect().text(openmetrics)
            return zlib.compress(body, 1, wbits=31) if gzipped else body

        return self._scrapes.make((openmetrics, gzipped), make)

    def status_page(self, window: str) -> bytes:
        def make() -> bytes:
            # Most sidecars never show it.
            from ttft_exporter.outputs.status_page import render_status_page

            links = {name: None if name == window else f"?window={name}" for name in WINDOWS}
            now = time.time()
            # History is kept in whole slices, so a window that began inside one would hold more.
            since = math.ceil((now - WINDOWS[window]) / _SLICE_SECONDS) * _SLICE_SECONDS
            report = self._monitor.report_last(now - since, now)
            html = render_status_page(report, links | {"metrics": "metrics"}, self._doubt(now))
            return html.encode(errors="replace")

        page = self._status_pages.make(window, make)
        _give_back_memory()
        return page

    def _doubt(self, now: float) -> str | None:
        """A page must not wait as long as the health check does, which ends in a restart."""
        with self._monitor.lock:
            polls = [(a.polled_at, name) for name, a in self._monitor.engines.items() if a.status]
        at, name = min(polls, default=(now, ""))
        is_stuck = now - at > _SILENCE_SECONDS
        return f"it has not polled {name} since {clock(at)} UTC" if is_stuck else self.trouble()


def _give_back_memory() -> None:
    """Making a page takes a few MiB for a moment, which glibc would keep for ever."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class _OneAtATime:
    """Callers that wait together share one body, begun after they asked: it is never stale."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: list[Hashable] = []  # a body is kept only for these
        self._last: dict[Hashable, tuple[float, bytes]] = {}

    def make(self, form: Hashable, make: Callable[[], bytes]) -> bytes:
        asked_at = time.perf_counter()
        self._waiting.append(form)
        with self._lock:
            self._waiting.remove(form)
            if form not in self._last or self._last[form][0] <= asked_at:
                self._last[form] = time.perf_counter(), make()
            return (self._last[form] if form in self._waiting else self._last.pop(form))[1]


class WebHandler(Handler):
    def __init__(
        self, site: Site, access: AccessControl | None, client: Client, server: Server
    ) -> None:
        self._site, self._access = site, access
        super().__init__(client, server)

    def setup(self) -> None:
        if self._access:
            self.request.settimeout(IDLE_SECONDS)
            self.request = self._access.secure(self.request)
        super().setup()

    def finish(self) -> None:
        super().finish()
        if self.request is not self.client.socket:
            self.request.close()

    def do_GET(self) -> None:
        self.client.waited_for_since = None
        if self.headers.get("Content-Length", "0") != "0" or "Transfer-Encoding" in self.headers:
            self.close_connection = True  # or its body would be read as the next request
        path, _, query = self.path.partition("?")
        authorization = self.headers.get("Authorization", "")
        if path == "/-/healthy":
            # Of this process only: an engine's trouble must never take the pod out of service.
            # Open to all, since a kubelet has neither a password nor a certificate.
            trouble = self._site.trouble()
            self._say(HTTPStatus.SERVICE_UNAVAILABLE if trouble else HTTPStatus.OK, trouble or "ok")
        elif self._access and (refusal := self._access.refusal(self.request, authorization)):
            self._say(*refusal)
        elif path in ("/metrics", "/metrics/"):
            self._metrics()
        elif path == "/":
            self._status_page(parse_qs(query).get("window", [DEFAULT_WINDOW])[0])
        else:
            self._say(HTTPStatus.NOT_FOUND, "Not found. There are /, /metrics and /-/healthy.")

    def do_HEAD(self) -> None:
        self.do_GET()

    def _metrics(self) -> None:
        # Not choose_encoder: it renames metrics on request, and agrees to any later version.
        openmetrics = "application/openmetrics-text" in self.headers.get("Accept", "")
        gzipped = gzip_accepted(self.headers.get("Accept-Encoding", ""))
        body = self._site.metrics(openmetrics, gzipped)
        kind = OPENMETRICS_TYPE if openmetrics else CONTENT_TYPE_PLAIN_0_0_4
        self._send(HTTPStatus.OK, kind, body, {"Content-Encoding": "gzip"} if gzipped else {})

    def _status_page(self, window: str) -> None:
        if window in WINDOWS:
            html, headers = self._site.status_page(window), {"Cache-Control": "no-store"}
            self._send(HTTPStatus.OK, "text/html; charset=utf-8", html, headers)
        else:
            self._say(HTTPStatus.BAD_REQUEST, f"window is one of {', '.join(WINDOWS)}")

    def _say(self, status: HTTPStatus, text: str) -> None:
        challenge = {"WWW-Authenticate": 'Basic realm="ttft", charset="UTF-8"'}
        headers = challenge if status is HTTPStatus.UNAUTHORIZED else {}
        self._send(status, TEXT, f"{text}\n".encode(), headers)

    def _send(self, status: HTTPStatus, kind: str, body: bytes, headers: dict[str, str]) -> None:
        self.reply(
            status.value, kind, body, {**(self._access.headers if self._access else {}), **headers}
        )
