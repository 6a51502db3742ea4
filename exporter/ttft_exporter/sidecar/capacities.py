"""Keeps an estimate of each replica's capacity, in a thread that nothing else waits for."""

import threading
import time
from collections.abc import Mapping

from ttft_exporter.capacity.outlook import Outlook
from ttft_exporter.model.readings import Pool
from ttft_exporter.monitor.monitor import Monitor
from ttft_exporter.series.capacity import add_capacity
from ttft_exporter.series.families import Families

EVERY_SECONDS = 15.0
MOST_OF_A_CORE = 0.05


class Capacities:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._outlooks: Mapping[Pool, Outlook] = {}

    def run(self, stop: threading.Event) -> None:
        took = 0.0
        try:
            while not stop.wait(max(EVERY_SECONDS, took / MOST_OF_A_CORE)):
                began = time.thread_time()
                self.refresh(time.time())
                took = time.thread_time() - began
        finally:
            self._outlooks = {}

    def refresh(self, now: float) -> None:
        self._outlooks = self._monitor.refresh_outlooks(now)

    def collect(self, out: Families) -> None:
        with self._monitor.lock:
            statuses = {name: e.status for name, e in self._monitor.engines.items() if e.status}
        for pool, outlook in self._outlooks.items():
            add_capacity(out, pool, outlook, statuses)
