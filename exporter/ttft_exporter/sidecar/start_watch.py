"""Follows one engine's starts, and exports them."""

import threading
from collections import deque

from ttft_exporter import catalogue as c
from ttft_exporter.attribution.starts import ColdStart
from ttft_exporter.attribution.tracker import Progress, Status
from ttft_exporter.config import Engine
from ttft_exporter.outputs.series import Families
from ttft_exporter.readings import Interval, Poll
from ttft_exporter.sidecar.notices import log
from ttft_exporter.text import duration


class StartWatch:
    """`observe` and `close` are called by the engine's watcher, the rest by any thread."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._lock = engine, threading.Lock()
        self._recent: deque[ColdStart] = deque(maxlen=10)
        self._starts, self._seconds = 0, 0.0

    def observe(
        self, poll: Poll, status: Status, progress: Progress, spans: list[Interval]
    ) -> None:
        for start in progress.cold_starts:
            about = "about " if start.estimated else ""
            log.info("%s: cold start of %s%s", self._engine.name, about, duration(start.seconds))
            with self._lock:
                self._recent.append(start)
                self._starts += 1
                self._seconds += start.seconds

    def close(self) -> None:
        pass

    def recent(self) -> list[ColdStart]:
        with self._lock:
            return list(self._recent)

    def collect(self, out: Families) -> None:
        labels = [self._engine.name]
        with self._lock:
            out.add(c.COLD_STARTS, labels, self._starts)
            out.add(c.COLD_START_SECONDS, labels, self._seconds)
            if self._recent:
                last = self._recent[-1]
                out.add(c.LAST_COLD_START, labels, last.seconds)
                out.add(c.LAST_COLD_START_ESTIMATED, labels, int(last.estimated))
                out.add(c.READY_AT, labels, last.ready_at)
