"""Passes messages on to a collector from a bounded queue, so that a dead one holds nobody up."""

import logging
import threading
from collections import deque
from collections.abc import Callable

from ttft_exporter.plumbing.address import Address, Collector
from ttft_exporter.plumbing.http_client import FAILURES, HttpClient
from ttft_exporter.plumbing.http_failures import cause_of
from ttft_exporter.plumbing.notices import Notices
from ttft_exporter.sidecar.monitor import SidecarMonitor
from ttft_exporter.sidecar.span_results import ForwardResult

MAX_QUEUED_BYTES = 16 << 20
MAX_QUEUED_MESSAGES = 4096
TIMEOUT_SECONDS = 10.0
RETRY_AFTER_SECONDS = (1, 2, 4, 8)
FLUSH_SECONDS = 0.5


class SendError(Exception):
    def __init__(self, cause: str, *, retry: bool) -> None:
        super().__init__(cause)
        self.retry = retry


class Forwarder(threading.Thread):
    def __init__(
        self, collector: Collector, send: Callable[[bytes], None], monitor: SidecarMonitor
    ) -> None:
        super().__init__(name="forward spans", daemon=True)
        self._collector, self._send, self._monitor = collector, send, monitor
        self._queue: deque[bytes] = deque()
        self._queued_bytes = 0
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._notices = Notices()

    def offer(self, message: bytes) -> None:
        with self._changed:
            self._queue.append(message)
            self._queued_bytes += len(message)
            while self._queued_bytes > MAX_QUEUED_BYTES or len(self._queue) > MAX_QUEUED_MESSAGES:
                self._queued_bytes -= len(self._queue.popleft())
                self._monitor.count(self._monitor.forwarded, ForwardResult.DROPPED)
            self._changed.notify()

    def stop(self) -> None:
        with self._changed:
            self._stopping.set()
            self._changed.notify()
        self.join(FLUSH_SECONDS)

    def run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._stopping.is_set())
                if not self._queue:
                    return
                message = self._queue.popleft()
                self._queued_bytes -= len(message)
            self._monitor.count(self._monitor.forwarded, self._deliver(message))

    def _deliver(self, message: bytes) -> ForwardResult:
        for pause in (*RETRY_AFTER_SECONDS, None):
            try:
                self._send(message)
            except SendError as error:
                warning = f"cannot forward spans to {self._collector}: {error}"
                self._notices.say(logging.WARNING, warning)
                if pause is None or not error.retry or self._stopping.wait(pause):
                    break
            except Exception:  # noqa: BLE001 - it must cost this message only, not the thread
                self._notices.report("forwarding spans")
                break
            else:
                return ForwardResult.SENT
        return ForwardResult.DROPPED


class HttpSender:
    def __init__(self, address: Address) -> None:
        self._path = address.path
        self._client = HttpClient(address, TIMEOUT_SECONDS, max_bytes=1 << 20)

    def __call__(self, message: bytes) -> None:
        headers = {"Content-Type": "application/x-protobuf"}
        try:
            status = self._client.request("POST", self._path, headers, message).status
        except FAILURES as error:
            raise SendError(cause_of(error), retry=True) from None
        if not 200 <= status < 300:
            raise SendError(f"it answers HTTP {status}", retry=status in (429, 502, 503, 504))
