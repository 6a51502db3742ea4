"""Finds the poll that counted a record's request, so that no request is counted twice.

A poll's increase says how many requests fell in each bucket between two times. A record takes one
such vacancy. A span does not say which rank served it, so a model's ranks pool theirs.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from ttft_exporter.accounting.estimates.placement import Point
from ttft_exporter.accounting.steps import Finished
from ttft_exporter.accounting.tally import Split, Tally
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import NO_BUCKETS, Histogram, Record
from ttft_exporter.model.sums import Sums

# Polls are ordered by their end; a torn scrape can make a later one start this much earlier.
_OVERLAP_SECONDS = 10.0
# A scrape shows the engine as it was up to this long after the poll was sent.
SCRAPE_SECONDS = 0.03
# A span and a histogram may be stamped at slightly different places in the engine.
SUM_SLACK_SECONDS, SUM_SLACK_SHARE = 0.05, 0.05


class Vacancies:
    """The part of some histograms that no record has taken."""

    def __init__(self, histograms: Sequence[Histogram]) -> None:
        self._total = sum(histogram.total for histogram in histograms)
        self._bounds = histograms[0].bounds
        if all(histogram.bounds == self._bounds for histogram in histograms):
            self._counts = [sum(c) for c in zip(*(h.counts for h in histograms), strict=True)]
        else:
            self._bounds, self._counts = NO_BUCKETS, [sum(h.count for h in histograms)]

    def has(self, values: Sequence[float]) -> bool:
        """In their buckets, and in the sum: what they leave of it must fit the other requests."""
        counts = list(self._counts)
        for index, count in self._buckets(values).items():
            counts[index] -= count
        if min(counts) < 0:
            return False
        taken = sum(values)
        least, most = Histogram(self._bounds, tuple(counts), 0.0).total_range()
        slack = SUM_SLACK_SHARE * taken + SUM_SLACK_SECONDS * len(values)
        return least - slack <= self._total - taken <= most + slack

    def take(self, values: Sequence[float]) -> None:
        for index, count in self._buckets(values).items():
            self._counts[index] -= count
        self._total -= sum(values)

    def _buckets(self, values: Sequence[float]) -> Mapping[int, int]:
        if len(values) == 1:
            return {bisect_left(self._bounds, values[0]): 1}
        return Counter(map(bisect_left, repeat(self._bounds), values))

    def left(self) -> Histogram:
        return Histogram(self._bounds, tuple(self._counts), max(self._total, 0.0))


class Open:
    """Requests of one poll that wait for their records."""

    def __init__(self, since: float, end: float, requests: int) -> None:
        self.since, self.end = since, end
        self.requests = self.vacant = requests
        self.exact = Tally()
        self.claimants: list[Record] = []  # not yet entered in `exact`

    def has_room(self, records: Sequence[Record]) -> bool:
        return all(vacancies.has(values) for vacancies, values in self._needs(records))

    def take(self, records: Sequence[Record]) -> None:
        for vacancies, values in self._needs(records):
            vacancies.take(values)
        self.vacant -= len(records)
        self.claimants += records

    def _needs(self, records: Sequence[Record]) -> Iterator[tuple[Vacancies, list[float]]]:
        raise NotImplementedError


class RankFirstTokens(NamedTuple):
    histogram: Histogram
    expected: float  # over the budget that holds for any size of prompt
    likely: int  # the same in whole requests, as it is booked


class OpenFirstTokens(Open):
    def __init__(self, since: float, end: float, ranks: Sequence[RankFirstTokens]) -> None:
        super().__init__(since, end, sum(rank.histogram.count for rank in ranks))
        self.ranks, self._vacancies = ranks, Vacancies([rank.histogram for rank in ranks])

    def _needs(self, records: Sequence[Record]) -> Iterator[tuple[Vacancies, list[float]]]:
        yield self._vacancies, [record.ttft - record.unpolled_seconds for record in records]

    def unclaimed(self) -> Histogram:
        return self._vacancies.left()


class RankFinishes(NamedTuple):
    finished: Finished
    ttfts: list[Point]  # what their first tokens probably were


class OpenFinishes(Open):
    """Or, where the engine is split at the first token, requests that had theirs in this poll."""

    def __init__(self, end: float, ranks: Sequence[RankFinishes]) -> None:
        parts = [rank.finished for rank in ranks]
        super().__init__(min(p.since for p in parts), end, sum(p.requests for p in parts))
        self.ranks = ranks
        self.phases: Sums[Phase] = Sums()
        for part in parts:
            self.phases.merge(part.phases)
        self._claimed: Sums[Phase] = Sums()  # as the engine's histograms have them
        self._are_finished = all(part.durations for part in parts)
        known_by = [part.durations if self._are_finished else part.ttfts for part in parts]
        self._totals = Vacancies([histogram for histogram in known_by if histogram])
        self._timed = [
            (phase, Vacancies([part.histograms[phase] for part in parts]))
            for phase in self.phases
            if self._are_finished and all(phase in part.histograms for part in parts)
        ]
        self._records_know_more = not self._are_finished

    def has_room(self, records: Sequence[Record]) -> bool:
        are_split = (Phase.QUEUE in (r.polled or r.phases) for r in records)
        return (not self._are_finished or all(are_split)) and super().has_room(records)

    def _needs(self, records: Sequence[Record]) -> Iterator[tuple[Vacancies, list[float]]]:
        if not self._are_finished:
            yield self._totals, [record.ttft for record in records]
            return
        durations = [r.duration - r.unpolled_seconds if r.polled else r.duration for r in records]
        yield self._totals, durations
        for phase, vacancies in self._timed:
            yield vacancies, [(r.polled or r.phases)[phase] for r in records]

    def pop_claimants(self) -> list[Record]:
        """With the wait for KV taken out of the queue, if they do not tell it themselves."""
        records, self.claimants = self.claimants, []
        for phase in self.phases:
            self._claimed.add(phase, sum([(r.polled or r.phases).get(phase, 0) for r in records]))
        self._records_know_more |= any(record.polled for record in records)
        if recast := self.ranks[0].finished.recast:
            return [
                r if r.role else r._replace(phases=recast.of_request(r.phases)) for r in records
            ]
        return records

    def unclaimed(self) -> Sequence[RankFinishes]:
        if self.vacant == self.requests:
            return self.ranks
        if not self.vacant:
            return []
        first = self.ranks[0].finished
        if not self._are_finished:  # the poll's split was an estimate, so only its shares are kept
            ttfts, whole = self._totals.left(), sum(self.phases.values()) or 1.0
            phases = {p: seconds * ttfts.total / whole for p, seconds in self.phases.items()}
            return [
                RankFinishes(replace(first, requests=self.vacant, phases=phases, ttfts=ttfts), [])
            ]
        phases = {
            p: max(total - self._claimed.get(p, 0.0), 0.0) for p, total in self.phases.items()
        }
        recast = first.recast and replace(
            first.recast, seconds=min(first.recast.most * self.vacant, phases[Phase.QUEUE])
        )
        histograms = {phase: vacancies.left() for phase, vacancies in self._timed}
        left = replace(
            first,
            requests=self.vacant,
            phases=phases,
            histograms=histograms,
            ttfts=None,
            recast=recast,
        )
        return [RankFinishes(left, [])]

    def split(self) -> Split:
        """The poll's own sums, unless its records are surely all of its requests or know more."""
        is_whole = not self.vacant and all(
            math.isclose(self._claimed[phase], self.phases[phase], abs_tol=1e-4)
            for phase, _ in self._timed
        )
        by_records = is_whole or self._records_know_more
        split = Split()
        if by_records:
            split.merge(self.exact.split)
        for finished, _ in self.unclaimed() if by_records else self.ranks:
            split.merge(Split(finished.requests, Sums(finished.shown)))
        return split


T = TypeVar("T", bound=Open)
_END = attrgetter("end")


class OpenPolls(Generic[T]):
    def __init__(self) -> None:
        self._polls: list[T] = []

    def __iter__(self) -> Iterator[T]:
        return iter(self._polls)

    def __len__(self) -> int:
        return len(self._polls)

    def ends_after(self, at: float) -> bool:
        return bool(self._polls) and self._polls[-1].end > at

    def add(self, poll: T) -> None:
        self._polls.insert(bisect_left(self._polls, poll.end + 1e-6, key=_END), poll)

    def find(self, record: Record, at: float, slack: float) -> T | None:
        """The oldest around that time with room for the record."""
        for index in range(bisect_left(self._polls, at - slack, key=_END), len(self._polls)):
            poll = self._polls[index]
            if poll.since > at + slack + _OVERLAP_SECONDS:
                break
            if poll.vacant and poll.since <= at + slack and poll.has_room([record]):
                return poll
        return None

    def take_clear_cases(
        self, records: Iterable[Record], time_of: Callable[[Record], float]
    ) -> tuple[list[Record], list[Record]]:
        """Gives each poll, all at once, the records from within it. Returns them, and the rest."""
        rest, taken = sorted(records, key=time_of), []
        for poll in self._polls:
            start = bisect_right(rest, poll.since + SCRAPE_SECONDS, key=time_of)
            end = bisect_right(rest, poll.end, key=time_of)
            if start < end and poll.has_room(within := rest[start:end]):
                poll.take(within)
                taken += within
                del rest[start:end]
        return taken, rest

    def remove(self, polls: Iterable[T]) -> None:
        if gone := set(polls):
            self._polls = [poll for poll in self._polls if poll not in gone]
