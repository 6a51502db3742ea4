"""What happened in a window besides incidents: stalls, outages, starts and changes in traffic."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from ttft_exporter.accounting.tally import Split
from ttft_exporter.diagnosis.changes import MARKEDLY
from ttft_exporter.diagnosis.marks.shifts import Portion, find_shifts
from ttft_exporter.diagnosis.moments import Moment
from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.model.cold_start import ColdStart
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.status import State

# One or two polls that failed are no outage.
LEAST_OUTAGE_SECONDS = 3.0
# The load that an outage met is that of this long before it.
BEFORE_SECONDS = 60.0
MARKED_HIT_POINTS = 0.2
# A stall's first seconds are booked together, when it is recognised.
LUMP_SECONDS = 10.0


class MarkKind(StrEnum):
    STALL = auto()
    OUTAGE = auto()  # no replica served
    ABSENCE = auto()  # one did not, while others did
    START = auto()
    TRAFFIC = auto()
    CACHE_HITS = auto()


@dataclass(frozen=True, slots=True)
class TimeMark:
    """Its times are as fine as the window's slices."""

    kind: MarkKind
    start: float
    end: float
    seconds: float = 0.0  # less than from start to end, if it came and went
    is_ongoing: bool = False
    replica: str = ""
    before: float | None = None  # requests a second, or the share of prompt tokens cached
    after: float | None = None
    mean_ttfts: tuple[float, float] | None = None  # before and after


def find_marks(report: ModelReport, starts: Sequence[ColdStart]) -> list[TimeMark]:
    """In order. `starts` are those of its replicas."""
    if not report.timeline:
        return []
    started = [
        TimeMark(MarkKind.START, s.ready_at - s.seconds, s.ready_at, s.seconds, replica=s.target)
        for s in starts
        if not s.on_log_clock and s.ready_at > report.timeline[0].start
    ]
    outages = list(_outages(report))
    gaps = [*outages, *(gap for gap in _absences(report) if not _is_within(gap, outages))]
    # A start that no traffic was waiting for is no outage.
    gaps = [
        g for g in gaps if g.seconds >= LEAST_OUTAGE_SECONDS and not _is_first_start(g, started)
    ]
    stalls = list(_stalls(report))
    marks = [*stalls, *gaps, *started, *_shifts(report, stalls)]
    return sorted(marks, key=lambda mark: mark.start)


def arrival_rate(moments: Sequence[Moment]) -> float | None:
    """A second, while some replica served: at other times they are not seen."""
    seconds = sum(moment.seconds - moment.outage_seconds for moment in moments)
    arrivals = max(sum(moment.arrivals for moment in moments), 0)
    return arrivals / seconds if seconds > 1e-6 else None


def _stalls(report: ModelReport) -> Iterator[TimeMark]:
    amounts = [moment.stalled_seconds for moment in report.timeline]
    for start, end, seconds, is_last in _runs(report.timeline, amounts):
        yield TimeMark(MarkKind.STALL, start, end, seconds, is_last and report.gauges.stalled)


def _outages(report: ModelReport) -> Iterator[TimeMark]:
    amounts = [moment.outage_seconds for moment in report.timeline]
    for start, end, seconds, is_last in _runs(report.timeline, amounts):
        load = arrival_rate([m for m in report.timeline if 0 < start - m.start < _reach(m)])
        is_ongoing = is_last and report.gauges.absent is not None
        yield TimeMark(MarkKind.OUTAGE, start, end, seconds, is_ongoing, before=load)


def _reach(moment: Moment) -> float:
    return BEFORE_SECONDS + moment.end - moment.start


def _absences(report: ModelReport) -> Iterator[TimeMark]:
    away = {name for backdrop in report.backdrops for name in backdrop.absent}
    for row in (row for row in report.replicas if row.name in away):
        amounts = [backdrop.absent.get(row.name, 0.0) for backdrop in report.backdrops]
        is_out = row.state not in (None, State.READY, State.STALLED)
        for start, end, seconds, is_last in _runs(report.timeline, amounts):
            yield TimeMark(MarkKind.ABSENCE, start, end, seconds, is_last and is_out, row.name)


def _runs(
    timeline: Sequence[Moment], amounts: Sequence[float]
) -> Iterator[tuple[float, float, float, bool]]:
    """From when to when seconds were booked, how many, and whether that reached the end."""
    pairs = zip(timeline, amounts, strict=True)
    for is_booked, group in itertools.groupby(pairs, key=lambda pair: pair[1] > 1e-6):
        if is_booked:
            run = list(group)
            (first, head), (last, tail) = run[0], run[-1]
            is_last, filled = last is timeline[-1], min(first.start + first.seconds, first.end)
            start = (first.end if run[1:] else filled) - min(head, max(first.seconds, LUMP_SECONDS))
            end = min(last.start + tail, last.end) if run[1:] else filled
            yield start, end, min(sum(seconds for _, seconds in run), end - start), is_last


def _is_within(gap: TimeMark, others: Sequence[TimeMark]) -> bool:
    shared = sum(max(min(gap.end, o.end) - max(gap.start, o.start), 0) for o in others)
    return shared >= 0.8 * gap.seconds


def _is_first_start(gap: TimeMark, starts: Sequence[TimeMark]) -> bool:
    own = [start for start in starts if gap.replica in ("", start.replica)]
    return not gap.before and _is_within(gap, own)


def _shifts(report: ModelReport, stalls: Sequence[TimeMark]) -> Iterator[TimeMark]:
    # Over days, traffic rises and falls with each.
    if not report.review and report.vantage == "engine":
        blind = [*((mark.start, mark.end) for mark in stalls), *_held_back(report)]
        counted = [
            Portion(m.start, m.end, m.arrivals, m.seconds)
            for m in report.timeline
            if not (m.outage_seconds or any(a < m.end and m.start <= b for a, b in blind))
        ]
        for at, before, after in find_shifts(counted, _is_other_rate, is_count=True):
            yield TimeMark(MarkKind.TRAFFIC, at, at, before=before, after=after)
    cached = [
        Portion(moment.start, moment.end, backdrop.cached_tokens, backdrop.prompt_tokens)
        for moment, backdrop in zip(report.timeline, report.backdrops, strict=False)
    ]
    shifts = find_shifts(cached, _is_other_share, is_count=False)
    edges = [-math.inf, *(shift.at for shift in shifts), math.inf]
    for (at, before, after), since, until in zip(shifts, edges, edges[2:], strict=False):
        then, now = _mean_ttft(report, since, at), _mean_ttft(report, at, until)
        means = (then, now) if then and now else None
        yield TimeMark(MarkKind.CACHE_HITS, at, at, before=before, after=after, mean_ttfts=means)


def _held_back(report: ModelReport) -> Iterator[tuple[float, float]]:
    """Requests that wait outside the queue show late and together, unless arrivals are counted."""
    if not any(backdrop.counts_arrivals for backdrop in report.backdrops):
        for moment in report.timeline:
            means = moment.split.means()
            if means.get(Phase.OVERHEAD, 0) > moment.seconds:
                yield moment.start - sum(means.values()), moment.end


def _mean_ttft(report: ModelReport, since: float, until: float) -> float:
    split = Split()
    for moment in report.timeline:
        if since <= moment.start < until:
            split.merge(moment.split)
    return sum(split.means().values())


def _is_other_rate(one: float, other: float) -> bool:
    return max(one, other) >= MARKEDLY * min(one, other)


def _is_other_share(one: float, other: float) -> bool:
    return abs(one - other) >= MARKED_HIT_POINTS
