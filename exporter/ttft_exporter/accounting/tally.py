"""Totals for one model over some stretch of time. Tallies add, across time and across replicas."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import NamedTuple, Self

from ttft_exporter.accounting.estimates.quantiles import Quantiles, fine_bin
from ttft_exporter.accounting.steps import Blocker, Discard
from ttft_exporter.accounting.workload import Work, Workload
from ttft_exporter.model.phases import Phase, Phases
from ttft_exporter.model.readings import Count, Record, Timer
from ttft_exporter.model.sums import Sums, Table, known

# fmt: off
# Public, and the same for every engine. Within their range they include vLLM's usual bounds.
LADDERS: Mapping[Timer, tuple[float, ...]] = {
    Timer.FIRST_TOKEN: (
        0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08, 0.1, 0.125, 0.15, 0.2, 0.25, 0.3,
        0.4, 0.5, 0.6, 0.75, 1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 7.5, 10, 12.5, 15, 20, 25, 30, 40,
        60, 80, 160, 640, math.inf,
    ),
    Timer.INTER_TOKEN: (
        0.005, 0.01, 0.015, 0.02, 0.025, 0.03, 0.04, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 1,
        2.5, 10, math.inf,
    ),
    Timer.DURATION: (
        0.1, 0.3, 0.5, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 60, 120, 240, 480, 960, math.inf,
    ),
}
PHASE_LADDER = (
    0.0005, 0.001, 0.002, 0.004, 0.006, 0.008, 0.01, 0.015, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15,
    0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 30, 120, math.inf,
)
# fmt: on
TAIL_THRESHOLDS = (0.25, 0.5, 1, 2, 5, 10, 30)
PROMPT_SIZES = (256, 1024, 4096, 16384, 65536, math.inf)
SLOWEST_KEPT = 10
_MERGED_APART = frozenset(("caveats", "notes", "slowest"))


class Total(StrEnum):
    DECODE_SECONDS = auto()
    DECODED_REQUESTS = auto()
    WAITING_SECONDS = auto()
    DEFERRED_SECONDS = auto()
    # Waiting less deferred; and the same with each second weighted by the queue's length.
    CAPACITY_WAIT_SECONDS = auto()
    CAPACITY_WAIT_BY_DEPTH = auto()
    # Of that, while KV usage was known; and the same weighted by it.
    WAIT_WITH_KV_SECONDS = auto()
    WAIT_BY_KV_USAGE = auto()
    # While requests ran and KV usage was known; and the same weighted by each of the two gauges.
    BUSY_SECONDS = auto()
    RUNNING_SECONDS = auto()
    KV_SECONDS = auto()
    STALLED_SECONDS = auto()
    # While the engine was busy and its GPUs were read; and of that, while any was throttled.
    GPU_WATCHED_SECONDS = auto()
    GPU_THROTTLED_SECONDS = auto()
    EXACT_REQUESTS = auto()
    EXACT_FIRST_TOKENS = auto()
    BUFFERED_PROBES = auto()


_WORK_OF_TOTAL = {total: Work[total.name] for total in Total if total.name in Work.__members__}
_WORK_OF_COUNT = {count: Work[count.name] for count in Count if count.name in Work.__members__}
_WORK_OF_COUNT[Count.COMPUTED] = Work.COMPUTED_TOKENS


class Caveat(StrEnum):
    APPROXIMATE_SPLIT = auto()
    SPLIT_ESTIMATED = auto()  # the total is known, but not exactly how it divides
    NO_BUCKETS = auto()
    CACHE_ESTIMATED = auto()
    CACHE_OFF = auto()
    DECODE_ESTIMATED = auto()
    FROM_SIDECAR = auto()
    BREACHES_UNBOUNDED = auto()
    LACKS_A_TIMER = auto()


@dataclass(slots=True)
class Split:
    """Some requests, and the total seconds that they spent in each phase."""

    requests: float = 0
    phases: Sums[Phase] = field(default_factory=Sums)

    def add(self, phases: Phases, requests: float) -> None:
        """Adds requests that each spent this long."""
        self.requests += requests
        self.phases.merge(phases, requests)

    def merge(self, other: Self) -> None:
        self.requests += other.requests
        self.phases.merge(other.phases)

    def means(self) -> dict[Phase, float]:
        if not self.requests:
            return {}
        return {p: max(self.phases[p], 0.0) / self.requests for p in Phase if p in self.phases}


class Exemplar(NamedTuple):
    at: float
    value: float
    trace_id: str


@dataclass(slots=True)
class Ladder:
    """A histogram, by bucket index."""

    counts: Sums[int] = field(default_factory=Sums)
    total: float = 0.0
    exemplars: dict[int, Exemplar] = field(default_factory=dict)

    @property
    def count(self) -> float:
        return sum(self.counts.values())

    def merge(self, other: Self) -> None:
        self.counts.merge(other.counts)
        self.total += other.total
        self.exemplars |= other.exemplars


@dataclass(slots=True)
class Judged:
    """One budget's account. Breaches come at the first token, the rest at the finish."""

    requests: float = 0
    breaches: float = 0
    certain: float = 0
    possible: float = 0
    slow: Split = field(default_factory=Split)
    overruns: Sums[Phase] = field(default_factory=Sums)
    margins: Sums[Phase] = field(default_factory=Sums)  # how much more each overrun can have been

    def count(self, requests: float, breaches: float, certain: float, possible: float) -> None:
        self.requests += requests
        self.breaches += breaches
        self.certain += certain
        self.possible += possible

    def capped(self) -> "Judged":
        """Counters that Prometheus extrapolated can give more breaches than requests."""
        over = (min(n, self.requests) for n in (self.breaches, self.certain, self.possible))
        breaches, certain, possible = over
        return replace(self, breaches=breaches, certain=certain, possible=possible)

    def merge(self, other: Self) -> None:
        self.count(other.requests, other.breaches, other.certain, other.possible)
        self.slow.merge(other.slow)
        self.overruns.merge(other.overruns)
        self.margins.merge(other.margins)


@dataclass(slots=True)
class Prefills:
    requests: float = 0
    tokens: float = 0
    seconds: float = 0.0

    def merge(self, other: Self) -> None:
        self.requests += other.requests
        self.tokens += other.tokens
        self.seconds += other.seconds


class Tally:
    def __init__(self) -> None:
        self.counts: Sums[Count] = Sums()
        self.totals: Sums[Total] = Sums()
        self.discarded: Sums[Discard] = Sums()
        self.probes: Sums[str] = Sums()  # by outcome
        self.caveats: set[Caveat] = set()
        self.notes: set[str] = set()  # whole sentences
        self.timers: Table[Timer, Ladder] = Table(Ladder)
        self.budgets: Table[str, Judged] = Table(Judged)
        self.waiting_by_running: Sums[int] = Sums()
        self.blocked: Sums[Blocker] = Sums()  # seconds waited
        self.replicas: Table[str, Workload] = Table(Workload)
        self.ranks: Table[str, Workload] = Table(Workload)  # of replicas that have several
        self.first_tokens = Quantiles()
        # Finished requests: all, by fine bin of TTFT, and by the highest threshold they passed.
        self.split = Split()
        self.by_ttft: Table[int, Split] = Table(Split)
        self.bands: Table[float, Split] = Table(Split)
        # From records alone.
        self.phase_times: Table[Phase, Ladder] = Table(Ladder)
        self.by_prompt: Table[float, Prefills] = Table(Prefills)
        self.slowest: list[Record] = []

    def add_finished(self, ttft: float, phases: Phases, requests: float) -> None:
        self.by_ttft[fine_bin(ttft)].add(phases, requests)
        if passed := bisect_left(TAIL_THRESHOLDS, ttft):
            self.bands[TAIL_THRESHOLDS[passed - 1]].add(phases, requests)

    def keep_if_slow(self, record: Record) -> None:
        if len(self.slowest) < SLOWEST_KEPT or record.ttft > self.slowest[-1].ttft:
            self.slowest.append(record)
            self.slowest.sort(key=lambda kept: -kept.ttft)
            del self.slowest[SLOWEST_KEPT:]

    def merge(self, other: "Tally", *, but: Set[str] = frozenset()) -> None:
        # This runs several times a poll, mostly with few parts filled.
        for name, part in vars(other).items():
            if part and name not in _MERGED_APART and name not in but:
                getattr(self, name).merge(part)
        self.caveats |= other.caveats
        self.notes |= other.notes
        for record in other.slowest:
            self.keep_if_slow(record)

    def workload(self) -> Workload:
        first_tokens = self.timers.get(Timer.FIRST_TOKEN, Ladder())
        gaps = self.timers.get(Timer.INTER_TOKEN)
        hits = [
            self.counts[c] for c in (Count.LOCAL_CACHE, Count.EXTERNAL_CACHE) if c in self.counts
        ]
        amounts = {
            Work.JUDGED: sum(judged.requests for judged in self.budgets.values()),
            Work.BREACHES: sum(judged.breaches for judged in self.budgets.values()),
            Work.REQUESTS: first_tokens.count,
            Work.TTFT_SECONDS: first_tokens.total,
            Work.TOKEN_GAPS: gaps.count if gaps else None,
            Work.TOKEN_GAP_SECONDS: gaps.total if gaps else None,
            Work.CACHED_TOKENS: sum(hits) if hits else None,
            Work.FINISHED: self.split.requests,
            Work.PREFILL_SECONDS: self.split.phases.get(Phase.PREFILL),
        }
        work = Workload(known(amounts))
        work.update((_WORK_OF_COUNT[c], n) for c, n in self.counts.items() if c in _WORK_OF_COUNT)
        work.update((_WORK_OF_TOTAL[t], n) for t, n in self.totals.items() if t in _WORK_OF_TOTAL)
        return work

    def slowest_share(self, share: float) -> Split:
        """The split of the slowest finished requests: this share of them, and at least one."""
        tail, wanted = Split(), math.ceil(share * self.split.requests - 1e-9)
        recorded = max((ladder.count for ladder in self.phase_times.values()), default=0)
        all_exact = recorded == self.totals.get(Total.EXACT_REQUESTS) == self.split.requests
        if all_exact and wanted <= len(self.slowest):  # finer than the bins
            for record in self.slowest[:wanted]:
                tail.add(record.phases, 1)
            return tail
        for index in sorted(self.by_ttft, reverse=True):
            row = self.by_ttft[index]
            if row.requests > 0 and tail.requests < wanted:
                tail.add(row.means(), min(row.requests, wanted - tail.requests))
        return tail
