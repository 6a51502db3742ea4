"""The monitor of a running sidecar, with what only a sidecar has: receivers and /metrics."""

from collections import Counter
from collections.abc import Callable

from ttft_exporter.config import Config
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.monitor.monitor import Monitor
from ttft_exporter.series.families import Families

HISTORY_SECONDS = 900.0


class SidecarMonitor(Monitor):
    assesses_when_asked = False  # no page and no verdict waits for an estimate

    def __init__(self, config: Config, started_at: float) -> None:
        super().__init__(config, HISTORY_SECONDS)
        self._started_at = started_at
        self.spans: Counter[str] = Counter()
        self.batches: Counter[str] = Counter()
        self.forwarded: Counter[str] = Counter()
        # Other parts of the sidecar add to /metrics. They are called without the lock.
        self.collectors: list[Callable[[Families], None]] = []

    def count(self, counter: Counter[str], result: str, amount: int = 1) -> None:
        with self.lock:
            counter[result] += amount

    def report_last(self, seconds: float, now: float) -> Report:
        return self.report(max(now - seconds, self._started_at), now)
