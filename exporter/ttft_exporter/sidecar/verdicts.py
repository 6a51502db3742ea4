"""Keeps a recent verdict for each model in trouble, so that a scrape never waits for one."""

import threading

from ttft_exporter import catalogue as c
from ttft_exporter.monitor.monitor import Monitor
from ttft_exporter.series.families import Families
from ttft_exporter.series.verdicts import Row, verdict_rows
from ttft_exporter.sidecar.workers import repeat

EVERY_SECONDS = 10.0
MOST_OF_A_CORE = 0.1


class Verdicts:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._rows: list[Row] = []

    def run(self, stop: threading.Event) -> None:
        try:
            repeat(self.refresh, stop, EVERY_SECONDS, MOST_OF_A_CORE)
        finally:
            self._rows = []

    def refresh(self, now: float) -> None:
        reports = self._monitor.report_troubles(now)
        self._rows = [row for report in reports for row in verdict_rows(report)]

    def collect(self, out: Families) -> None:
        for labels, seconds in self._rows:
            out.add(c.VERDICT, labels, seconds)
