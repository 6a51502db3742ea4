"""A pool's work over some slices of time: as a whole, by replica and by rank."""

import itertools
import math
import statistics
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ttft_exporter.accounting.workload import Work, Workload
from ttft_exporter.model.sums import Table


@dataclass(frozen=True, slots=True)
class Slice:
    """One pool in one slice of time."""

    start: float
    end: float
    whole: Workload
    replicas: Mapping[str, Workload]  # those that were serving
    starting: Collection[str] = ()
    ranks: Mapping[str, Workload] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Stretch:
    whole: Workload
    times: tuple[float, float] | None = None
    replicas: Mapping[str, Workload] = field(default_factory=dict)
    serving: float | None = None  # replicas, on average when requests missed the budget
    ranks: Mapping[str, Workload] = field(default_factory=dict)
    slices: Sequence[Slice] = ()

    @classmethod
    def of(cls, slices: Sequence[Slice]) -> "Stretch":
        start, end = slices[0].start, slices[-1].end
        whole = Workload.sum(s.whole for s in slices)
        # A poll that comes less often than a slice counts for the time since the last.
        whole[Work.SECONDS] = max(end - start, sum(map(_watched, slices)))
        replicas, ranks = Table[str, Workload](Workload), Table[str, Workload](Workload)
        for piece in slices:
            replicas.merge(piece.replicas)
            ranks.merge(piece.ranks)
        # One that was starting, or has gone, got less traffic for that reason, so it is no peer.
        starting = {name for piece in slices for name in piece.starting}
        for name in starting | (replicas.keys() - slices[-1].replicas.keys()):
            replicas.pop(name, None)
        breaches = [max(piece.whole.get(Work.BREACHES, 0), 0) for piece in slices]
        counts = [len(piece.replicas) for piece in slices]
        serving = statistics.fmean(counts, breaches if any(breaches) else None)
        peer_ranks: Mapping[str, Workload] = {} if starting else ranks
        return cls(whole, (start, end), replicas, serving or None, peer_ranks, slices)

    def scheduler_slices(self) -> dict[str, list[Workload]]:
        """By rank, where ranks time their own requests; or else by replica."""
        by_rank = any(work.get(Work.TTFT_SECONDS) for work in self.ranks.values())
        return _by_name(self.slices, lambda piece: piece.ranks if by_rank else piece.replicas)

    def while_requests_came(self) -> "Stretch":
        """Without the end, where a backlog may drain while those that have none are idle."""
        arrived = itertools.accumulate(piece.whole[Work.ARRIVALS] for piece in self.slices)
        nearly_all = 0.95 * self.whole[Work.ARRIVALS]
        last = next((index for index, n in enumerate(arrived) if n >= nearly_all), None)
        return self if last is None else Stretch.of(self.slices[: last + 1])

    def spread(self, of: Work, per: Work) -> float:
        """The standard deviation of `of` for one of `per`, from how the slices' means differ."""
        mean = self.whole.ratio(of, per) or 0
        parts = [(s.whole.get(of, 0), count) for s in self.slices if (count := s.whole.get(per))]
        squares = sum((amount - mean * count) ** 2 / count for amount, count in parts)
        return math.sqrt(squares / (len(parts) - 1)) if parts[1:] else mean


def _watched(piece: Slice) -> float:
    return max((work[Work.SECONDS] for work in piece.replicas.values()), default=0.0)


def estimate_arrivals(slices: Sequence[Slice]) -> None:
    """Adds them to each workload that lacks them. An overloaded engine serves fewer than come."""
    for piece in slices:
        # Arrivals and clients that leave are counted for a whole engine, not by rank.
        waited = sum(work.get(Work.WAITING_SECONDS, 0) for work in piece.ranks.values())
        for work in piece.ranks.values():
            share = work.get(Work.WAITING_SECONDS, 0) / waited if waited else 0.0
            work[Work.ABANDONED] = share * piece.whole.get(Work.ABANDONED, 0)
            work.pop(Work.ARRIVALS, None)
    for parts in (_by_name(slices, lambda s: s.replicas), _by_name(slices, lambda s: s.ranks)):
        for series in parts.values():
            _add_arrivals(series)
    for piece in slices:
        counted = [work[Work.ARRIVALS] for work in piece.replicas.values()]
        piece.whole[Work.ARRIVALS] = sum(counted) if counted else piece.whole[Work.REQUESTS]


def _add_arrivals(series: Sequence[Workload]) -> None:
    """Those that left the queue, and those by which it grew."""
    is_counted = any(work.get(Work.ARRIVALS) for work in series)
    queue = [work.ratio(Work.WAITING_SECONDS, Work.SECONDS) for work in series]
    for work, *around in zip(series, [None, *queue], queue, [*queue[1:], None], strict=False):
        known = [waiting for waiting in around if waiting is not None]
        growth = (known[-1] - known[0]) / 2 if known and around[1] is not None else 0.0
        left = work.setdefault(Work.REQUESTS, 0) + work.get(Work.ABANDONED, 0)
        work[Work.ARRIVALS] = work.get(Work.ARRIVALS, 0) if is_counted else left + growth


def _by_name(
    slices: Sequence[Slice], parts_of: Callable[[Slice], Mapping[str, Workload]]
) -> dict[str, list[Workload]]:
    by_name: dict[str, list[Workload]] = {}
    for piece in slices:
        for name, work in parts_of(piece).items():
            by_name.setdefault(name, []).append(work)
    return by_name
