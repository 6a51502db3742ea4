"""What sources hand to attribution: immutable values in seconds and tokens, for any engine."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from operator import add, mul, sub
from typing import NamedTuple

from ttft_exporter.model.phases import Phase, Phases

NO_BUCKETS = (math.inf,)
LATEST_TIME = 2e10  # the year 2603; a Unix time in milliseconds is larger


class Iteration(NamedTuple):
    """A scheduler's last step, from an engine that reports its steps apart from its metrics."""

    number: float
    running: float | None = None
    waiting: float | None = None
    kv_usage: float | None = None
    reused_tokens: float | None = None  # these two since its start
    missed_tokens: float | None = None
    slots: float | None = None  # these two of each rank
    kv_tokens: float | None = None
    preemptions: float | None = None  # in the steps that were read so far
    more_may_wait: bool | None = None  # `waiting` is only those that the engine counts
    ranks: tuple["Rank", ...] | None = None  # in order, if there are several


@dataclass(frozen=True, slots=True)
class Poll:
    """One attempt to read an engine's metrics, live or from a recording."""

    at: float  # when it was sent
    status: int | None  # None: no whole answer came
    body: str = ""
    error: str = ""
    refused: bool = False
    took: float = 0.0
    clock_offset: float = 0.0  # the engine's clock less ours
    # What the engine's other endpoints and files gave.
    kind: str = ""
    model: str = ""
    iteration: Iteration | None = None
    records: tuple["Record", ...] = ()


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
        if earlier is None or not (earlier.total or any(earlier.counts)):
            return self
        total = self.total - earlier.total
        if self.bounds != earlier.bounds:
            return Histogram(NO_BUCKETS, (self.count - earlier.count,), total)
        return Histogram(self.bounds, tuple(map(sub, self.counts, earlier.counts)), total)

    def plus(self, other: "Histogram") -> "Histogram":
        total = self.total + other.total
        if self.bounds != other.bounds:
            return Histogram(NO_BUCKETS, (self.count + other.count,), total)
        return Histogram(self.bounds, tuple(map(add, self.counts, other.counts)), total)

    def total_range(self) -> tuple[float, float]:
        """The least and the most that values in these buckets can add up to."""
        counts, bounds = self.counts, self.bounds
        most = math.inf if counts[-1] else sum(map(mul, counts[:-1], bounds))
        return sum(map(mul, counts[1:], bounds)), most


NOTHING = Histogram(NO_BUCKETS, (0,), 0.0)


class Timer(StrEnum):
    FIRST_TOKEN = auto()
    INTER_TOKEN = auto()
    DURATION = auto()
    QUEUE = auto()
    PREFILL = auto()
    DECODE = auto()
    FINISHED_TTFT = auto()  # FIRST_TOKEN again, where that is observed at the finish
    FRONT_QUEUE = auto()  # in a server that stands in front of the engine
    KV_ROOM = auto()  # a decode worker waits for room for the KV that is to come
    KV_IN = auto()  # and then for that KV
    HANDSHAKE = auto()  # a prefill worker waits for a decode worker
    KV_OUT = auto()  # and then sends it the KV


class Method(Enum):
    """How an engine's timers give its phases. The first two list those observed together."""

    LESS_DECODE = (Timer.DURATION, Timer.QUEUE, Timer.PREFILL, Timer.DECODE)
    LESS_QUEUE = (Timer.DURATION, Timer.QUEUE, Timer.FINISHED_TTFT)
    STAGES = ()  # each is observed when it ends; with none, TTFT is unattributed


class Count(StrEnum):
    OK = auto()
    ABORTED = auto()
    ERROR = auto()
    REJECTED = auto()
    ABANDONED = auto()  # the client left before a first token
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
    FINISHED_OUTPUT_TOKENS = auto()
    STEPS = auto()  # of the scheduler
    UNSTREAMED = auto()  # requests that SGLang times too late, and that are left out for it
    RENDER_SECONDS = auto()  # the API server's work on the arrivals: templates, tokenising, media


OUTCOMES = (Count.OK, Count.ABORTED, Count.ERROR, Count.REJECTED, Count.ABANDONED)
TOKEN_SOURCES = (Count.COMPUTED, Count.LOCAL_CACHE, Count.EXTERNAL_CACHE)


class Role(StrEnum):
    BOTH = auto()
    PREFILL = auto()
    DECODE = auto()


class Pool(NamedTuple):
    """Engines whose requests may be added up."""

    model: str
    role: Role = Role.BOTH


class Rank(NamedTuple):
    """The gauges of one data-parallel rank, from an engine that times all its ranks as one."""

    waiting: float | None = None  # for capacity
    running: float | None = None
    kv_usage: float | None = None
    state_usage: float | None = None
    started: float | None = None  # requests that have left its queue


@dataclass(frozen=True, slots=True)
class Series:
    """One scheduler's totals since it started: one model, one data-parallel rank."""

    model: str
    timers: Mapping[Timer, Histogram] = field(default_factory=dict)
    counts: Mapping[Count, float] = field(default_factory=dict)
    waiting: float | None = None
    deferred: float | None = None  # of those waiting: for something other than capacity
    transferring: float | None = None  # of those waiting: for KV that is on its way
    running: float | None = None
    role: Role = Role.BOTH
    role_is_open: bool = False  # nothing in the scrape tells it yet
    kv_usage: float | None = None
    state_usage: float | None = None  # of a hybrid model's pool of recurrent states
    ranks: Mapping[str, Rank] = field(default_factory=dict)  # by number, if there are several
    # Limits of each rank, where the engine states them.
    slots: float | None = None
    kv_tokens: float | None = None
    asleep: bool = False
    prefix_caching: bool | None = None
    settings: Mapping[str, str] = field(default_factory=dict)  # under the engine's own names
    lifetime_hit_ratio: float | None = None
    method: Method = Method.STAGES
    stages: Mapping[Timer, Phase] = field(default_factory=dict)
    remainder: Phase = Phase.UNATTRIBUTED  # what the stages leave of TTFT
    # For stalls: whether requests are surely in it, where its gauges can outlast them; how long
    # it can work without showing it; and a count that rises with each step.
    busy: bool | None = None
    quiet_for: float = 0.0
    heartbeat: float | None = None
    hides_aborts: bool = False  # a client that hangs up is in no finish count
    broken: frozenset[Timer] = frozenset()  # in the scrape, but not as numbers
    notes: frozenset[str] = frozenset()  # how to read its figures, in whole sentences

    @property
    def pool(self) -> Pool:
        return Pool(self.model, self.role)

    def observed(self, timer: Timer) -> int:
        return self.timers[timer].count if timer in self.timers else 0


SeriesKey = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Reading:
    """One scrape. Times are on the engine's clock."""

    engine: str
    series: Mapping[SeriesKey, Series]
    started_at: float | None = None
    loaded_at: float | None = None
    responses: float = 0  # HTTP replies ended, whatever their outcome
    flaws: tuple[str, ...] = ()
    # Of those, to requests for tokens: the ones that the engine took, whether or not their clients
    # stayed; and the refusals, where a client that has left gets one.
    replies: float | None = None
    refusals: float | None = None
    takes_spans: bool = True  # false for a server that exits when it is told to send spans

    def observed(self, timer: Timer) -> int:
        return sum(series.observed(timer) for series in self.series.values())

    def counted(self, count: Count) -> float:
        return sum(series.counts.get(count, 0) for series in self.series.values())

    @property
    def tokens(self) -> float:
        """It rises whenever any request gets a token."""
        return self.observed(Timer.FIRST_TOKEN) + self.counted(Count.OUTPUT_TOKENS)

    @property
    def asleep(self) -> bool:
        return any(series.asleep for series in self.series.values())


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
    # How the engine's own histograms booked it, if they know less than the record does.
    polled: Phases | None = None
    role: Role | None = None
    cache_blocks: tuple[float, float] | None = None  # reused, missed

    @property
    def unpolled_seconds(self) -> float:
        return self.ttft - sum(self.polled.values()) if self.polled else 0.0

    @property
    def first_token_at(self) -> float:
        return self.arrived_at + self.ttft

    @property
    def finished_at(self) -> float:
        return self.arrived_at + self.duration


UNKNOWN_MODEL = "unknown"
