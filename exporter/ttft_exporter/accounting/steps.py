"""What one scheduler did between two polls."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto

from ttft_exporter.model.phases import Phase, Phases
from ttft_exporter.model.readings import Count, Histogram, Pool, SeriesKey


@dataclass(frozen=True, slots=True)
class Recast:
    """Takes the wait for KV out of the queue, where the engine's histograms book it."""

    into: Phase  # unattributed when there is no telling how much of the queue that is
    seconds: float  # of all the step's requests
    most: float  # of any one
    only_decodes: bool  # what the engine times as prefill is a decode step

    def of_step(self, phases: Phases) -> Phases:
        return self._moved(phases, self.seconds)

    def of_request(self, phases: Phases) -> Phases:
        return self._moved(phases, self.most)

    def _moved(self, phases: Phases, seconds: float) -> Phases:
        recast = dict(phases)
        queue = recast.pop(Phase.QUEUE, 0.0)
        recast[self.into] = recast.get(self.into, 0.0) + min(queue, seconds)
        if self.into is not Phase.UNATTRIBUTED:
            recast[Phase.QUEUE] = max(queue - seconds, 0.0)
        if self.only_decodes and Phase.PREFILL in recast:
            recast[Phase.OVERHEAD] = recast.get(Phase.OVERHEAD, 0.0) + recast.pop(Phase.PREFILL)
        return recast


@dataclass(frozen=True, slots=True)
class Finished:
    """Requests that finished after `since`. The phases add up to their TTFT."""

    since: float
    requests: int
    phases: Mapping[Phase, float]
    histograms: Mapping[Phase, Histogram]  # of the phases that the engine times itself
    durations: Histogram | None  # None: known only at their first token
    approximate: bool = False
    remainder: Phase = Phase.OVERHEAD  # has no histogram, and takes what the others leave
    ttfts: Histogram | None = None  # if the engine observed them for these very requests
    estimated: bool = False  # their TTFT is exact, but not how it divides
    recast: Recast | None = None

    @property
    def shown(self) -> Phases:
        return self.recast.of_step(self.phases) if self.recast else self.phases


class Discard(StrEnum):
    TORN = auto()
    POISONED = auto()
    CONTRADICTORY = auto()


class Blocker(StrEnum):
    """What stopped the next request from starting."""

    SLOTS = auto()
    KV_CACHE = auto()
    STATE_POOL = auto()
    OTHER = auto()  # steps that are full of prompts, or a request too large for what is free


RankLoads = Mapping[str, tuple[float, float | None]]  # seconds waited, and requests started


@dataclass(frozen=True, slots=True)
class Load:
    """The scheduler's gauges at the end of a step, and their integrals over it."""

    waiting: float | None = None
    running: float | None = None
    kv_usage: float | None = None
    waiting_seconds: float | None = None
    longest_wait: float = 0.0  # estimated, of those still waiting
    stalled_seconds: float | None = None
    deferred_seconds: float | None = None  # the part of waiting_seconds not spent on capacity
    transferring_seconds: float | None = None
    seconds: float = 0.0  # that the integrals cover
    blocked: Mapping[Blocker, float] = field(default_factory=dict)  # the wait for capacity
    ceiling: float | None = None  # the running count of one rank, where that is not `running`
    ranks: RankLoads = field(default_factory=dict)  # where one series has several

    @property
    def capacity_seconds(self) -> float:
        """The part of the wait that was for this engine."""
        return max((self.waiting_seconds or 0) - (self.deferred_seconds or 0), 0.0)


@dataclass(frozen=True, slots=True)
class Abandoned:
    """Clients that left before a first token."""

    requests: float
    wait: float  # of each, estimated
    typical_wait: float  # of those who stayed
    share: float  # of recent clients, those who left
    phase: Phase | None  # None: the engine was stalled, so its gauges do not say where they were
    is_counted: bool  # or else estimated from time spent waiting
    timed: float = 0  # of them, those that are among the step's first tokens all the same
    passed_over: float = 0  # the part of `wait` that is sure, however quickly others were served


@dataclass(frozen=True, slots=True)
class Step:
    pool: Pool
    scheduler: SeriesKey
    start: float
    end: float
    first_tokens: Histogram | None = None
    inter_token: Histogram | None = None
    durations: Histogram | None = None
    finished: Finished | None = None
    decode_seconds: float | None = None
    discarded: Mapping[Discard, int] = field(default_factory=dict)
    counts: Mapping[Count, float] = field(default_factory=dict)
    load: Load = Load()
    prefix_caching: bool | None = None
    cache_estimated: bool = False
    lacks_a_timer: bool = False  # one that the engine has, and that the split needs
    notes: frozenset[str] = frozenset()
    abandoned: Abandoned | None = None
