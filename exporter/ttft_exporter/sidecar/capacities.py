"""Keeps an estimate of each replica's capacity, in a thread that nothing else waits for."""

import threading
from collections.abc import Mapping

from ttft_exporter.capacity.outlook import Outlook
from ttft_exporter.model.readings import Pool
from ttft_exporter.monitor.monitor import Monitor
from ttft_exporter.series.capacity import add_capacity
from ttft_exporter.series.families import Families
from ttft_exporter.sidecar.workers import repeat

EVERY_SECONDS = 15.0
MOST_OF_A_CORE = 0.05


class Capacities:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._outlooks: Mapping[Pool, Outlook] = {}

    def run(self, stop: threading.Event) -> None:
        try:
            repeat(self.refresh, stop, EVERY_SECONDS, MOST_OF_A_CORE)
        finally:
            self._outlooks = {}

    def refresh(self, now: float) -> None:
        self._outlooks = self._monitor.refresh_outlooks(now)

    def collect(self, out: Families) -> None:
        statuses = self._monitor.statuses()
        for pool, outlook in self._outlooks.items():
            add_capacity(out, pool, outlook, statuses)
