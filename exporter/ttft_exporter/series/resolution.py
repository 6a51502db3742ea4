"""Chooses the instants at which a long window is read: close together where something happened.

Counters are exact between any two instants, so calm time loses nothing by being read coarsely.
"""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ttft_exporter.diagnosis.review.days import DAY, NEARLY, PEAK_SECONDS
from ttft_exporter.sources.prometheus import Grid, Prometheus

MINUTE_MS, DAY_MS = 60_000, DAY * 1000
SURVEY_POINTS = 200
MINUTES_PER_QUERY = 1440
# Each end of a trouble is read every minute for this long on either side, and the rest this often.
MARGIN_MINUTES, INSIDE_POINTS = 4, 16
POINTS_PER_TROUBLE = 4 * MARGIN_MINUTES + INSIDE_POINTS
# Fewer slow requests, or fewer missing from a silence, are not worth a closer look.
LEAST_SLOW, LEAST_MISSING = 4, 20
FEWEST_TROUBLES, MOST_TROUBLES = 12, 40
MOST_PEAKS = 4
# The headroom at the end of a window is learnt from at least 16 polls in a row.
END_POINTS = 20
LEAST_RISE = 0.02  # in the share of slow requests

_Key = frozenset[tuple[str, str]]


class Span(NamedTuple):
    """The window that was asked for."""

    start_ms: int
    end_ms: int

    @property
    def seconds(self) -> float:
        return (self.end_ms - self.start_ms) / 1000

    @property
    def earlier_ms(self) -> int:
        """How much before it is read, for comparison. From a day up that is a whole period."""
        length = self.end_ms - self.start_ms
        return length if length >= NEARLY * DAY_MS else max(length // 2, 30 * MINUTE_MS)

    @property
    def survey(self) -> Grid:
        """For finding out what there is, in the window and before it."""
        length = self.end_ms - self.start_ms + self.earlier_ms
        step_ms = max(length // SURVEY_POINTS, MINUTE_MS)
        return Grid(self.end_ms, step_ms, length // step_ms + 1)


class Signal(NamedTuple):
    """Two queries for recent requests. `slow` may have a series for each of several `le`."""

    slow: str
    every: str


class Trouble(NamedTuple):
    requests: float  # that were slow or missing
    first: int  # minutes before the end of the window, so first > last
    last: int


def in_steps(start_ms: int, end_ms: int, step_ms: int) -> list[Grid]:
    """Exactly this step, but for what is left over at the start."""
    points, rest = divmod(end_ms - start_ms, step_ms)
    grids = Grid(start_ms + rest, rest, 1), Grid(end_ms, step_ms, points)
    return [grid for grid in grids if grid.points and grid.step_ms]


def in_parts(start_ms: int, end_ms: int, longest_ms: float) -> Grid:
    points = math.ceil((end_ms - start_ms) / longest_ms)
    return Grid(end_ms, (end_ms - start_ms) // points, points)


def find_troubles(
    prometheus: Prometheus, signals: Iterable[Signal], span: Span, points: float
) -> tuple[list[Trouble], list[str]]:
    """The largest, as many as there are `points` to read them at; and a note on the rest.

    The busiest minutes count too, as a long slice would average them away.
    """
    peaks = list[Trouble]()
    start_ms, end_ms = span
    minutes, found = Grid(end_ms, MINUTE_MS, (end_ms - start_ms) // MINUTE_MS), list[Trouble]()
    for signal in signals:
        every, slow = (_by_minute(prometheus, q, minutes) for q in (signal.every, signal.slow))
        for counts in every.values():
            found += _silences(counts)
            peaks += _busiest(counts)
        for key, counts in slow.items():
            if of_all := every.get(frozenset(pair for pair in key if pair[0] != "le")):
                found += _slow_runs(counts, of_all)
    found = _joined(found)
    most = min(max(int(points / POINTS_PER_TROUBLE), FEWEST_TROUBLES), MOST_TROUBLES)
    note = (
        f"Only the {most} largest of {len(found):,} slow or silent stretches were read by the "
        "minute, so smaller incidents may be missing or roughly timed. A shorter window shows them."
    )
    return [*found[:most], *_joined(peaks)[:MOST_PEAKS]], [note] if found[most:] else []


def around(
    troubles: Sequence[Trouble],
    span: Span,
    calm_ms: float,
    interval_ms: int = MINUTE_MS,
    points: float = 0,
) -> list[Grid]:
    """Grids that follow one another over the window. Its end is read finely too.

    Finely is every minute, or down to every `interval_ms` while that takes at most `points`.
    """
    start_ms, end_ms = span
    whole = (end_ms - start_ms) // MINUTE_MS
    ends = [minute for trouble in troubles for minute in trouble[1:]]
    fine = {m for end in ends for m in range(end - MARGIN_MINUTES, end + MARGIN_MINUTES)}

    def step_at(minute: int) -> float:
        if minute in fine:
            return MINUTE_MS
        lengths = (t.first - t.last for t in troubles if t.last <= minute < t.first)
        inside = min(lengths, default=math.inf) * MINUTE_MS / INSIDE_POINTS
        return max(min(inside, calm_ms), MINUTE_MS)

    def kind(minute: int) -> tuple[float, int]:
        """A report gives each day's figures, so no long slice lies across a midnight."""
        return step_at(minute), (end_ms - minute * MINUTE_MS - MINUTE_MS // 2) // DAY_MS

    minutes = sum(step_at(minute) == MINUTE_MS for minute in range(whole))
    fine_ms = affordable_step(minutes * MINUTE_MS, interval_ms, points)
    fine.update(range(math.ceil(END_POINTS * fine_ms / MINUTE_MS)))
    grids, at = list[Grid](), start_ms
    for (step, _), run in itertools.groupby(range(whole - 1, -1, -1), kind):
        until = end_ms - min(run) * MINUTE_MS
        grids += in_steps(at, until, fine_ms) if step == MINUTE_MS else [in_parts(at, until, step)]
        at = until
    return grids


def affordable_step(length_ms: int, interval_ms: int, points: float) -> int:
    """Every scrape, or as few apart as takes at most `points`; but at least one a minute."""
    scrapes = max(math.ceil(length_ms / interval_ms / max(points, 1)), 1)
    return min(scrapes * interval_ms, MINUTE_MS)


def edges_of(grids: Sequence[Grid]) -> list[float]:
    """Of the slices that end at the grids' instants."""
    return [grids[0].time(-1), *(grid.time(i) for grid in grids for i in range(grid.points))]


def _by_minute(prometheus: Prometheus, query: str, minutes: Grid) -> Mapping[_Key, list[float]]:
    found = defaultdict[_Key, list[float]](lambda: [0.0] * minutes.points)
    for first in range(0, minutes.points, MINUTES_PER_QUERY):
        for labels, values in prometheus.series(query, minutes.part(first, MINUTES_PER_QUERY)):
            own = found[frozenset(labels.items())]
            for index, value in values:
                own[first + index] = number if 0 < (number := float(value)) < math.inf else 0.0
    return found


def _slow_runs(slow: Sequence[float], every: Sequence[float]) -> Iterator[Trouble]:
    """Where the share of slow requests stayed well above its usual level."""
    shares = [min(s / n, 1) for s, n in zip(slow, every, strict=True) if n]
    usual = statistics.median(shares or [0])
    limit = usual + max(LEAST_RISE, usual * (1 - usual))
    first, length = 0, len(slow)
    while first < length:
        excess = peak = 0.0
        last = first
        for minute in range(first, length):
            excess += slow[minute] - limit * every[minute]
            if excess <= 0 or minute - last > MARGIN_MINUTES:
                break
            if excess > peak:
                peak, last = excess, minute
        requests = sum(every[first : last + 1])
        if peak >= LEAST_SLOW + 2 * math.sqrt(limit * requests):
            yield Trouble(peak, length - first, length - last - 1)
        first = last + 1


def _busiest(every: Sequence[float]) -> Iterator[Trouble]:
    width, length = round(PEAK_SECONDS / 60), len(every)
    requests, first = max((sum(every[at : at + width]), at) for at in range(length))
    if requests:
        yield Trouble(requests, length - first, length - first - width)


def _silences(every: Sequence[float]) -> Iterator[Trouble]:
    """A stall or an outage has no slow requests until it ends."""
    first = 0
    for is_busy, run in itertools.groupby(every, bool):
        minutes, before = len(list(run)), every[max(first - MARGIN_MINUTES, 0) : first]
        missing = sum(before) / MARGIN_MINUTES * min(minutes, MARGIN_MINUTES)
        if not is_busy and missing >= LEAST_MISSING:
            yield Trouble(missing, len(every) - first, len(every) - first - minutes)
        first += minutes


def _joined(troubles: Iterable[Trouble]) -> list[Trouble]:
    """Several signals show the same trouble."""
    kept: list[Trouble] = []
    for trouble in sorted(troubles, reverse=True):
        apart = (max(abs(trouble.first - k.first), abs(trouble.last - k.last)) for k in kept)
        if min(apart, default=math.inf) > MARGIN_MINUTES / 2:
            kept.append(trouble)
    return kept
