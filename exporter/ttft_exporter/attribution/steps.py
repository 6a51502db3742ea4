"""What one scheduler did between two polls."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto

from ttft_exporter.phases import Phase
from ttft_exporter.readings import Count, Histogram, Pool, SeriesKey


@dataclass(frozen=True, slots=True)
class Finished:
    """Requests that finished after `since`. The phases add up to their TTFT."""

    since: float
    requests: int
    phases: Mapping[Phase, float]
    histograms: Mapping[Phase, Histogram]  # of the phases that the engine times itself
    durations: Histogram | None  # None: known only at their first token
    approximate: bool = False


class Discard(StrEnum):
    TORN = auto()
    POISONED = auto()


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
