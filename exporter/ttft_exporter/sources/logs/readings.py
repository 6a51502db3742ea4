"""Turns one replica's status lines into the readings that polls of its metrics would have given."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ttft_exporter.model.readings import Count, Rank, Reading, Series
from ttft_exporter.model.sums import Sums
from ttft_exporter.sources.logs.load import LoggedLoad, Writer
from ttft_exporter.sources.logs.status import StatusLine, fullest

Timed = tuple[float, LoggedLoad]

# SGLang writes many lines a second, and stamps them in whole seconds.
SHORTEST_PERIOD = 1.0
# After this long, a rank's last line no longer says what is in it.
LONGEST_SILENCE = 60.0
# vLLM's last gauges can outlast aborted requests, so one line with no tokens proves no stall.
STALL_PERIODS = 1.5


def in_time_order(loads: Sequence[LoggedLoad]) -> list[Timed]:
    """A line with no stamp among stamped ones was cut. If none has one, they are evenly spaced."""
    if stamped := [(load.at, load) for load in loads if load.at is not None]:
        return sorted(stamped, key=lambda timed: timed[0])
    clocks, spaced = defaultdict[tuple[Writer, str], float](float), []
    for load in loads:
        clocks[load.writer, load.line.rank] += load.line.period or SHORTEST_PERIOD
        spaced.append((clocks[load.writer, load.line.rank], load))
    return sorted(spaced, key=lambda timed: timed[0])


def readings(lines: Sequence[Timed]) -> Iterator[tuple[float, Reading]]:
    """At most one a second. The first is a baseline, since a line tells of the time before it."""
    began_at, first = lines[0]
    blank = Series(first.settings.model, role=first.line.role)
    ranks = {number: _Rank() for number in sorted({load.line.rank for _, load in lines})}

    def reading(series: Series) -> Reading:
        return Reading(first.line.engine, {(("model_name", series.model),): series})

    yield began_at - (first.line.period or SHORTEST_PERIOD), reading(blank)
    for _, together in itertools.groupby(_rated(lines), lambda t: t[0] // SHORTEST_PERIOD):
        for at, load in together:
            ranks[load.line.rank].take(at, load.line)
        yield at, reading(_series(blank, ranks, at, load))


def _rated(lines: Sequence[Timed]) -> Iterator[Timed]:
    """SGLang's decode line gives the throughput since the last, so also that of those between."""
    later, rated = dict[str, Timed](), []
    for at, load in reversed(lines):
        if load.line.rates:
            later[load.line.rank] = at, load
        until, source = later.get(load.line.rank, (math.inf, load))
        rates = source.line.rates if until - at <= LONGEST_SILENCE else {}
        rated.append((at, load._replace(line=load.line._replace(rates=rates))))
    return reversed(rated)


class _Rank:
    def __init__(self) -> None:
        self.totals = Sums[Count]()
        self._line: StatusLine | None = None
        self._at = self._rated_at = -math.inf

    def take(self, at: float, line: StatusLine) -> None:
        self.totals.merge(line.counts)
        if line.rates:
            self.totals.merge(line.rates, self._seconds_rated(at, line.period or SHORTEST_PERIOD))
            self._rated_at = at
        self._line, self._at = line, at

    def line(self, at: float) -> StatusLine | None:
        """Its last, if that still holds. An idle rank writes nothing until it has work again."""
        return None if self._is_busy and at - self._at > LONGEST_SILENCE else self._line

    @property
    def _is_busy(self) -> bool:
        return bool(self._line and (self._line.running or self._line.waiting))

    def _seconds_rated(self, at: float, period: float) -> float:
        since = at - self._rated_at
        return since if self._is_busy and since <= LONGEST_SILENCE else min(since, period)


def _series(blank: Series, ranks: Mapping[str, _Rank], at: float, last: LoggedLoad) -> Series:
    """Over several ranks, requests add up and the fullest pool counts."""
    totals = Sums[Count]()
    for rank in ranks.values():
        totals.merge(rank.totals)
    lines = [line for rank in ranks.values() if (line := rank.line(at))]
    deferred = sum(line.deferred or 0 for line in lines)
    gauges = {
        line.rank or "0": Rank(
            line.waiting - (line.deferred or 0), line.running, line.kv_usage, line.state_usage
        )
        for line in lines
    }
    settings, period = last.settings, last.line.period
    # A line that adds up several ranks is not bound by the limits of one.
    has_limits = bool(last.line.rank) or not settings.has_ranks
    return replace(
        blank,
        counts=totals,
        waiting=sum(line.waiting for line in lines),
        deferred=deferred or None,
        running=sum(line.running for line in lines),
        kv_usage=fullest(*(line.kv_usage for line in lines)),
        state_usage=fullest(*(line.state_usage for line in lines)),
        ranks=gauges if len(ranks) > 1 else {},
        slots=settings.slots if has_limits else None,
        kv_tokens=settings.kv_tokens if has_limits else None,
        # A line that comes with a step shows no stall, and one with no time cannot time one.
        busy=None if period and last.at is not None else False,
        quiet_for=STALL_PERIODS * (period or 0),
    )
