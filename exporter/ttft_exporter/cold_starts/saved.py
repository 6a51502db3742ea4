"""The starts in saved logs and spans, joined with those that a recording timed."""

import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from ttft_exporter.cold_starts import spans
from ttft_exporter.cold_starts.logs.logged_start import LogStart, answered_at, from_log, with_log
from ttft_exporter.cold_starts.logs.reader import LogReader
from ttft_exporter.cold_starts.steps import explained, timed_steps
from ttft_exporter.cold_starts.wakes import Wakes, wake_notes
from ttft_exporter.model.cold_start import ColdStart, Since, StartStep
from ttft_exporter.model.errors import UnreadableError, naming
from ttft_exporter.model.readings import Interval
from ttft_exporter.model.text import counted, duration
from ttft_exporter.plumbing.files import CutOffError
from ttft_exporter.sources.logs.lines import (
    LONGEST_LINE,
    plain_lines,
    stamp_of,
    stream_of,
    zone_between,
)

Log = tuple[str, Iterator[str]]  # a file's name, and its lines

MAX_STREAMS = 500
LINES_TO_TELL_ORDER = 1000
MOST_FAILURES_SHOWN = 5
# A log's ready line and the first answered poll are of one start if they are this close.
SAME_START_SECONDS = 30.0
WIDEST_ZONE_SECONDS = 14 * 3600 + SAME_START_SECONDS
_NOTHING = (
    "it is a log, but no start of vLLM, SGLang or TensorRT-LLM is in it, and no whole status line "
    '("Avg prompt throughput", "Prefill batch" or "Decode batch")'
)
_ADD_TIMES = "save it with `kubectl logs --timestamps` or `docker logs -t`"


class OtherReader(Protocol):
    """Looks for something else in the same lines, since a pipe can be read only once."""

    def take(self, file: str, container: str, whole: str) -> None: ...

    def has_found(self, file: str) -> bool: ...

    def refusal(self) -> str | None:
        """What the lines are, if neither reader found anything."""


def saved_starts(
    timed: Sequence[ColdStart],
    logs: Sequence[Log],
    intervals: Sequence[Interval],
    end: float | None,
    *,
    has_requests: bool,
    rest: OtherReader | None = None,
) -> tuple[list[ColdStart], list[str]]:
    """All the starts, and notes. `timed` and `end` are a recording's, if there is one."""
    starts, notes = list(timed), list[str]()
    near = end or (intervals[0].end if intervals else time.time())
    for name, lines in logs:
        with naming(name):
            readers = _read(lines, near, name, notes, rest)
            for stream, reader in readers.items():
                target = stream if len(readers) > 1 else name if logs[1:] else ""
                _join_log(starts, reader, target)
                notes += _unfinished(reader, target or name) + _wakes(reader)
            if readers or (rest and rest.has_found(name)):
                continue
            if not (has_requests or intervals or logs[1:]):
                raise UnreadableError((rest and rest.refusal()) or _NOTHING)
            notes.append(f"{name}: no start is in this log.")
    notes += _join_spans(starts, spans.attempts(intervals))
    if logs or intervals:
        starts.sort(key=lambda start: start.ready_at)
    return starts, notes


def _read(
    lines: Iterable[str], near: float, name: str, notes: list[str], rest: OtherReader | None
) -> dict[str, LogReader]:
    """One reader for each container that writes to the log, less those that tell of nothing."""
    readers: dict[str, LogReader] = {}
    stream = ""
    head: list[str] = []
    try:
        for line_number, line in enumerate(lines, 1):
            uncut = plain_lines(line, longest=None)
            pieces = [whole[:LONGEST_LINE] for whole in uncut]
            if line_number <= LINES_TO_TELL_ORDER:
                head += pieces[:1]
            for piece, whole in zip(pieces, uncut, strict=True):
                stream = stream_of(piece) or stream
                if stream not in readers:
                    if len(readers) == MAX_STREAMS:
                        raise UnreadableError(f"over {MAX_STREAMS} containers write to it")
                    readers[stream] = LogReader(near)
                readers[stream].take(piece, line_number)
                if rest:
                    rest.take(name, stream, whole)
    except CutOffError as error:
        notes.append(f"{name}: {error}; what comes before that was read.")
    readers = {stream: r for stream, r in readers.items() if r.starts or r.sleep.wake_calls}
    if readers:
        _refuse_newest_first(head, near)
    for reader in readers.values():
        for start in reader.starts:
            start.conclude()
    return readers


def _refuse_newest_first(lines: Iterable[str], near: float) -> None:
    """As log viewers export it. Its starts would all seem to have failed."""
    times = [stamp.at for line in lines if (stamp := stamp_of(line, near))]
    falls = [later < earlier for earlier, later in itertools.pairwise(times) if later != earlier]
    if sum(falls) > 3 * (len(falls) - sum(falls) + 1):
        raise UnreadableError("its newest line comes first; turn it over, as `tac` does")


def _join_log(starts: list[ColdStart], reader: LogReader, target: str) -> None:
    for logged in reader.starts:
        if not logged.is_ready:
            continue
        until = answered_at(logged)
        index = None if until is None else _same_start(starts, until, zoned=reader.clock.zoned)
        if index is not None:
            starts[index] = with_log(starts[index], logged, until)
        elif start := from_log(logged, logged.ready_at, zoned=reader.clock.zoned):
            starts.append(replace(start, target=target))


def _same_start(starts: Sequence[ColdStart], ready_at: float, *, zoned: bool) -> int | None:
    apart = {}
    for index, start in enumerate(starts):
        zone = 0 if zoned else zone_between(start.ready_at, ready_at)
        seconds = abs(start.ready_at - ready_at - zone)
        is_free = start.since is not Since.LOG and start.timings.since_loading is None
        if is_free and seconds < SAME_START_SECONDS and abs(zone) < WIDEST_ZONE_SECONDS:
            apart[index] = (bool(zone), seconds)
    return min(apart, key=apart.__getitem__, default=None)


def _join_spans(starts: list[ColdStart], attempts: list[list[Interval]]) -> list[str]:
    for index, start in enumerate(starts):
        zones = [0.0]
        if start.on_log_clock:
            zones += [zone_between(spans.extent(a)[1], start.ready_at) for a in attempts]
        for zone in zones:
            moved = replace(start, ready_at=start.ready_at + zone, on_log_clock=False)
            if abs(zone) < WIDEST_ZONE_SECONDS and (own := spans.spans_of(moved, attempts)):
                attempts.remove(own)
                starts[index] = explained(moved, spans.timings_of(own, moved.ready_at))
                break
    for attempt in filter(spans.is_whole, attempts):
        began_at, ended_at = spans.extent(attempt)
        start = ColdStart(ended_at - began_at, ended_at, estimated=True, since=Since.SPANS)
        starts.append(explained(start, spans.timings_of(attempt, ended_at)))
    partial = sum(not spans.is_whole(attempt) for attempt in attempts)
    return [f"The spans of {counted(partial, 'start')} stop before its end."] if partial else []


def _unfinished(reader: LogReader, name: str) -> list[str]:
    starts = list(reader.starts)
    unfinished = [start for start in starts if not start.is_ready]
    notes = []
    failed = [not s.is_ready and bool(s is not starts[-1] or s.failed_on_line) for s in starts]
    in_a_row = max((sum(run) for _, run in itertools.groupby(failed)), default=0)
    if in_a_row > 1:
        notes.append(
            f"{name}: {in_a_row:,} starts failed in a row: a crash loop, not a slow start."
        )
    for start in unfinished[-MOST_FAILURES_SHOWN:]:
        notes.append(f"{name}: {_fate(start, is_last=start is starts[-1])}")
    for start in starts:
        if start.is_ready and start.ready_at is None:
            steps = timed_steps(start.timings(None))
            known = "".join(f"; {step} took {duration(s)}" for step, s in steps.items())
            notes.append(
                f"{name}: a start finished, but the log has no times{known}. "
                f"To time it, {_ADD_TIMES}."
            )
        elif start.is_cut:
            notes.append(
                f"{name}: the log begins in the midst of a start, which took longer than shown."
            )
        elif start.ends_without_a_server:
            notes.append(
                f"{name}: no HTTP server says that it is ready, so the start is timed until the "
                "engine was initialised."
            )
        elif start.engine == "tensorrt-llm" and start.is_ready and not reader.clock.zoned:
            notes.append(
                f"{name}: TensorRT-LLM stamps neither its imports nor its last lines; {_ADD_TIMES}."
            )
    return list(dict.fromkeys(notes))


def _fate(logged: LogStart, *, is_last: bool) -> str:
    if logged.failed_on_line:
        how = f"it failed (line {logged.failed_on_line:,})"
    else:
        how = "the log ends" if is_last else "another began"
    so_far = from_log(logged, logged.last_at, zoned=False)
    after = f" after {duration(so_far.seconds)}" if so_far else ""
    cause = f", and {logged.cause}" if logged.cause else ""
    text = f"the start on line {logged.line_number:,} never finished: {how}{after}"
    done = so_far.steps if so_far else {}
    steps = [f"{step} {duration(s)}" for step, s in done.items() if step is not StartStep.OTHER]
    until_then = f" Until then: {', '.join(steps)}." if steps else ""
    return f"{text} in step {logged.step}{cause}.{until_then}"


def _wakes(reader: LogReader) -> list[str]:
    wakes = Wakes()
    wakes.start_over()
    # The log may begin while the engine sleeps.
    wakes.observe(reader.sleep._replace(sleeps=max(reader.sleep.sleeps, 1)), asleep=False)
    return wake_notes(wakes.count, wakes.seconds)
