"""What sources hand to attribution: immutable values in seconds and tokens, for any engine."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

from ttft_exporter.phases import Phases

NO_BUCKETS = (math.inf,)
LATEST_TIME = 2e10  # the year 2603; a Unix time in milliseconds is larger


@dataclass(frozen=True, slots=True)
class Poll:
    """One attempt to read an engine's metrics page, live or from a recording."""

    at: float  # when it was sent
    status: int | None  # None: no whole answer came
    body: str = ""
    error: str = ""
    refused: bool = False
    took: float = 0.0
    clock_offset: float = 0.0  # the engine's clock less ours


@dataclass(frozen=True, slots=True)
class Histogram:
    bounds: tuple[float, ...]  # upper bounds; the last is infinite
    counts: tuple[int, ...]  # per bucket, not cumulative
    total: float

    @property
    def count(self) -> int:
        return sum(self.counts)

    def edges(self, index: int) -> tuple[float, float]:
        return (self.bounds[index - 1] if index else 0.0), self.bounds[index]

    def highest_edges(self) -> tuple[float, float]:
        """Of the bucket that holds the largest value. There must be one."""
        return self.edges(max(index for index, count in enumerate(self.counts) if count))

    def since(self, earlier: "Histogram | None") -> "Histogram":
        if earlier is None:
            return self
        total = self.total - earlier.total
        if self.bounds != earlier.bounds:
            return Histogram(NO_BUCKETS, (self.count - earlier.count,), total)
        counts = tuple(now - then for now, then in zip(self.counts, earlier.counts, strict=True))
        return Histogram(self.bounds, counts, total)

    def total_range(self) -> tuple[float, float]:
        """The least and the most that values in these buckets can add up to."""
        filled = [(count, *self.edges(i)) for i, count in enumerate(self.counts) if count]
        return sum(n * low for n, low, _ in filled), sum(n * high for n, _, high in filled)


class Timer(StrEnum):
    FIRST_TOKEN = auto()
    INTER_TOKEN = auto()
    # These four are observed together, when a request finishes.
    DURATION = auto()
    QUEUE = auto()
    PREFILL = auto()
    DECODE = auto()


FINISH_TIMERS = (Timer.DURATION, Timer.QUEUE, Timer.PREFILL, Timer.DECODE)


class Count(StrEnum):
    OK = auto()
    ABORTED = auto()
    ERROR = auto()
    REJECTED = auto()
    ARRIVALS = auto()
    PREEMPTIONS = auto()
    OUTPUT_TOKENS = auto()
    PROMPT_TOKENS = auto()
    # Prompt tokens by where their KV came from.
    COMPUTED = auto()
    LOCAL_CACHE = auto()
    EXTERNAL_CACHE = auto()
    # Cache look-ups, in tokens or blocks; only their ratios can be trusted.
    LOOKUPS = auto()
    LOCAL_HITS = auto()
    EXTERNAL_HITS = auto()
    # Of finished requests, so they compare with prefill time.
    FINISHED_PROMPT_TOKENS = auto()
    FINISHED_COMPUTED_TOKENS = auto()


OUTCOMES = (Count.OK, Count.ABORTED, Count.ERROR, Count.REJECTED)
TOKEN_SOURCES = (Count.COMPUTED, Count.LOCAL_CACHE, Count.EXTERNAL_CACHE)


class Role(StrEnum):
    BOTH = auto()
    PREFILL = auto()
    DECODE = auto()


class Pool(NamedTuple):
    """Engines whose requests may be added up."""

    model: str
    role: Role = Role.BOTH


@dataclass(frozen=True, slots=True)
class Series:
    """One scheduler's totals since it started: one model, one data-parallel rank."""

    model: str
    timers: Mapping[Timer, Histogram] = field(default_factory=dict)
    counts: Mapping[Count, float] = field(default_factory=dict)
    waiting: float | None = None
    deferred: float | None = None  # of those waiting: for something other than capacity
    running: float | None = None
    role: Role = Role.BOTH
    kv_usage: float | None = None
    asleep: bool = False
    prefix_caching: bool | None = None
    lifetime_hit_ratio: float | None = None
    splits: bool = False  # it times queue and prefill, even if it has none to show yet
    hides_aborts: bool = False  # a client that hangs up is in no finish count
    broken: frozenset[Timer] = frozenset()  # on the page, but not as numbers

    @property
    def pool(self) -> Pool:
        return Pool(self.model, self.role)

    def observed(self, timer: Timer) -> int:
        return self.timers[timer].count if timer in self.timers else 0


SeriesKey = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Reading:
    """One metrics page. Times are on the engine's clock."""

    engine: str
    series: Mapping[SeriesKey, Series]
    started_at: float | None = None
    loaded_at: float | None = None
    responses: float = 0  # HTTP replies ended, whatever their outcome
    flaws: tuple[str, ...] = ()


class Interval(NamedTuple):
    """A span that is not a whole request's: a step of a start, or a stage of a request."""

    name: str
    start: float
    end: float
    trace_id: str = ""


class Record(NamedTuple):  # several times cheaper to make than a frozen dataclass
    """One finished request, as the engine timed it. It holds no text but ids."""

    arrived_at: float
    ttft: float
    duration: float
    phases: Phases  # add up to ttft
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    model: str | None = None
    trace_id: str = ""
    span_id: str = ""

    @property
    def first_token_at(self) -> float:
        return self.arrived_at + self.ttft

    @property
    def finished_at(self) -> float:
        return self.arrived_at + self.duration
