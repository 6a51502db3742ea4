"""vLLM's start-up spans."""

from collections.abc import Iterable, Sequence

from ttft_exporter.model.cold_start import Part, StartStep, StartTimings
from ttft_exporter.model.readings import Interval
from ttft_exporter.sources.spans.startup import (
    DEVICE,
    EXECUTOR,
    OUTER,
    PARTS,
    STARTUP_NAMES,
    WHOLE,
    WORKER,
)


def attempts(spans: Iterable[Interval]) -> list[list[Interval]]:
    """The spans of each start, oldest first. A start sets up its executor and worker once."""
    found: list[list[Interval]] = []
    busy_until, has_executor = 0.0, False
    for span in sorted(
        {s for s in spans if s.name in STARTUP_NAMES}, key=lambda s: (s.start, -s.end)
    ):
        is_outer = span.name in OUTER
        begins_anew = span.start > busy_until and has_executor and (is_outer or span.name == WORKER)
        if not found or begins_anew:
            found.append([])
            has_executor = False
        found[-1].append(span)
        busy_until, has_executor = max(busy_until, span.end), has_executor or is_outer
    return found


def extent(spans: Sequence[Interval]) -> tuple[float, float]:
    return min(span.start for span in spans), max(span.end for span in spans)


def is_whole(spans: Sequence[Interval]) -> bool:
    """Whether the start got as far as its last step, and the span around it all has come."""
    return bool(_named(spans, WHOLE) and _named(spans, *PARTS[Part.PREPARING]))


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
    if _named(spans, EXECUTOR, *PARTS[Part.LOADING]):
        return StartStep.WARMUP
    return StartStep.WEIGHTS


def _rest_of_executor(spans: Sequence[Interval]) -> list[Interval]:
    """For a worker with no loading span: once it is set up, loading is all that is left to do."""
    workers, devices = _named(spans, WORKER), _named(spans, DEVICE)
    if not workers:
        return []
    set_up_at = max([min(span.end for span in workers), *(span.end for span in devices)])
    return [s._replace(start=set_up_at) for s in _named(spans, EXECUTOR) if s.end >= set_up_at]


def _named(spans: Sequence[Interval], *names: str) -> list[Interval]:
    return [span for span in spans if span.name in names]


def _covered(spans: Sequence[Interval]) -> float:
    """The time in which any of them ran, so nested spans and parallel ranks count once."""
    seconds, until = 0.0, 0.0
    for span in sorted(spans, key=lambda span: span.start):
        seconds += max(span.end - max(span.start, until), 0.0)
        until = max(until, span.end)
    return seconds
