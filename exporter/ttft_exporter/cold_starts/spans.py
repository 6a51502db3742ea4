"""vLLM's start-up spans."""

import math
from collections import deque
from collections.abc import Iterable, Sequence

from ttft_exporter.accounting.polls.new_process import START_TIME_SLACK
from ttft_exporter.model.cold_start import ColdStart, Part, Starting, StartStep, StartTimings
from ttft_exporter.model.readings import Interval
from ttft_exporter.sources.spans import startup
from ttft_exporter.sources.spans.startup import PARTS, STARTUP_NAMES

MAX_SPANS = 2000


def attempts(spans: Iterable[Interval]) -> list[list[Interval]]:
    """The spans of each start, oldest first. A start sets up its executor and worker once."""
    found: list[list[Interval]] = []
    busy_until, has_executor = 0.0, False
    own = {span for span in spans if span.name in STARTUP_NAMES}
    for span in sorted(own, key=lambda span: (span.start, -span.end)):
        is_outer = span.name in startup.OUTER
        is_set_up = is_outer or span.name == startup.WORKER
        if not found or (span.start > busy_until and has_executor and is_set_up):
            found.append([])
            has_executor = False
        found[-1].append(span)
        busy_until, has_executor = max(busy_until, span.end), has_executor or is_outer
    return found


def extent(spans: Sequence[Interval]) -> tuple[float, float]:
    return min(span.start for span in spans), max(span.end for span in spans)


def is_whole(spans: Sequence[Interval]) -> bool:
    """Whether the start got as far as its last step, and the span around it all has come."""
    return bool(_named(spans, startup.WHOLE) and _named(spans, *PARTS[Part.PREPARING]))


def timings_of(spans: Sequence[Interval], ready_at: float) -> StartTimings:
    timed = {part: _named(spans, *names) for part, names in PARTS.items()}
    timed[Part.LOADING] = timed[Part.LOADING] or _rest_of_executor(spans)
    parts = {part: _covered(of_part) for part, of_part in timed.items() if of_part}
    if not timed[Part.LOADING]:
        return StartTimings(parts)
    loading_at = extent(timed[Part.LOADING])[0]
    return StartTimings(parts, loading_at - extent(spans)[0], max(ready_at - loading_at, 0.0))


def step_after(spans: Sequence[Interval]) -> StartStep:
    """A span is sent when it has ended, so the start is at least one step further."""
    if _named(spans, *PARTS[Part.PREPARING]):
        return StartStep.OTHER
    if _named(spans, startup.EXECUTOR, *PARTS[Part.LOADING]):
        return StartStep.WARMUP
    return StartStep.WEIGHTS


def _rest_of_executor(spans: Sequence[Interval]) -> list[Interval]:
    """For a worker with no loading span: once it is set up, loading is all that is left to do."""
    workers, devices = _named(spans, startup.WORKER), _named(spans, startup.DEVICE)
    if not workers:
        return []
    set_up_at = max([min(span.end for span in workers), *(span.end for span in devices)])
    executors = _named(spans, startup.EXECUTOR)
    return [span._replace(start=set_up_at) for span in executors if span.end >= set_up_at]


def _named(spans: Sequence[Interval], *names: str) -> list[Interval]:
    return [span for span in spans if span.name in names]


def _covered(spans: Sequence[Interval]) -> float:
    """The time in which any of them ran, so nested spans and parallel ranks count once."""
    seconds, until = 0.0, 0.0
    for span in sorted(spans, key=lambda span: span.start):
        seconds += max(span.end - max(span.start, until), 0.0)
        until = max(until, span.end)
    return seconds


def spans_of(start: ColdStart, found: Iterable[list[Interval]]) -> list[Interval]:
    """Those of the last attempt that lies within the start."""
    began_at, ended_at = start.ready_at - start.seconds, start.ready_at
    within = [
        attempt
        for attempt in found
        if extent(attempt)[0] < ended_at
        and began_at < extent(attempt)[1] < ended_at + 5 * START_TIME_SLACK
    ]
    return within[-1] if within else []


class SpanStarts:
    """Keeps a running engine's spans, which come seconds late and from several processes."""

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
        self._attempts = attempts(self._spans)
        since = max(self._answered_at, self._failed_until)
        failed = [a for a in self._attempts[:-1] if extent(a)[0] > since]
        if failed:
            self._failed_until = extent(failed[-1])[1]
        return len(failed)

    def answered(self, at: float) -> None:
        self._answered_at = at

    def timings(self, start: ColdStart) -> StartTimings | None:
        of_start = spans_of(start, self._attempts)
        return timings_of(of_start, start.ready_at) if of_start else None

    def starting(self) -> Starting | None:
        if not self._attempts or (began_at := extent(self._attempts[-1])[0]) < self._answered_at:
            return None
        return Starting(began_at, step_after(self._attempts[-1]))
