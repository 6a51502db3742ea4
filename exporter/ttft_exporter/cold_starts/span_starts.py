"""Keeps a running engine's start-up spans, which come seconds late and from several processes."""

import math
from collections import deque
from collections.abc import Iterable

from ttft_exporter.accounting.polls.new_process import START_TIME_SLACK
from ttft_exporter.cold_starts import spans
from ttft_exporter.model.cold_start import ColdStart, Starting, StartTimings
from ttft_exporter.model.readings import Interval
from ttft_exporter.sources.spans.startup import STARTUP_NAMES

MAX_SPANS = 2000


def spans_of(start: ColdStart, attempts: Iterable[list[Interval]]) -> list[Interval]:
    """Those of the last attempt that lies within the start."""
    began_at, ended_at = start.ready_at - start.seconds, start.ready_at
    within = [
        attempt
        for attempt in attempts
        if spans.extent(attempt)[0] < ended_at
        and began_at < spans.extent(attempt)[1] < ended_at + 5 * START_TIME_SLACK
    ]
    return within[-1] if within else []


class SpanStarts:
    def __init__(self) -> None:
        self._spans: deque[Interval] = deque(maxlen=MAX_SPANS)
        self._attempts: list[list[Interval]] = []
        self._answered_at = self._failed_until = -math.inf

    def take(self, arrived: Iterable[Interval], clock_offset: float) -> int:
        """Returns how many starts have now given way to another without answering."""
        new = [
            span._replace(start=span.start - clock_offset, end=span.end - clock_offset)
            for span in arrived
            if span.name in STARTUP_NAMES
        ]
        if not new:
            return 0
        self._spans += new
        self._attempts = spans.attempts(self._spans)
        since = max(self._answered_at, self._failed_until)
        failed = [a for a in self._attempts[:-1] if spans.extent(a)[0] > since]
        if failed:
            self._failed_until = spans.extent(failed[-1])[1]
        return len(failed)

    def answered(self, at: float) -> None:
        self._answered_at = at

    def timings(self, start: ColdStart) -> StartTimings | None:
        of_start = spans_of(start, self._attempts)
        return spans.timings_of(of_start, start.ready_at) if of_start else None

    def starting(self) -> Starting | None:
        if (
            not self._attempts
            or (began_at := spans.extent(self._attempts[-1])[0]) < self._answered_at
        ):
            return None
        return Starting(began_at, spans.step_after(self._attempts[-1]))
