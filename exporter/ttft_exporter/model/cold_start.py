"""A cold start, its steps, and what an engine itself times of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto


class StartStep(StrEnum):
    """Declared in the order in which a start meets them."""

    RUNTIME = auto()
    DOWNLOAD = auto()
    WEIGHTS = auto()
    COMPILE = auto()
    GRAPH_CAPTURE = auto()
    WARMUP = auto()
    OTHER = auto()


class Part(Enum):
    """What engines time. Unlike steps, these nest."""

    EARLY_DOWNLOAD = auto()  # before LOADING begins
    LOADING = auto()  # holds the next two
    DOWNLOAD = auto()
    READING = auto()
    PREPARING = auto()  # holds the next three
    COMPILE = auto()
    GRAPH_CAPTURE = auto()
    WARMUP = auto()
    LATE_WARMUP = auto()  # after PREPARING ends


@dataclass(frozen=True, slots=True)
class StartTimings:
    """What one or more sources know of one start."""

    parts: Mapping[Part, float] = field(default_factory=dict)
    # Seconds from the source's first sign of life until loading began, and from then to the end.
    before_loading: float | None = None
    since_loading: float | None = None
    compile_cached: bool = False

    def with_(self, better: "StartTimings") -> "StartTimings":
        """Each source may miss some of a part and none invents any, so the larger figure holds."""
        parts = {
            part: max(self.parts.get(part, 0.0), better.parts.get(part, 0.0))
            for part in {**self.parts, **better.parts}
        }
        before, since = self.before_loading, self.since_loading
        if better.since_loading is not None:
            known_for = (before or 0.0) + (since or 0.0)
            since = better.since_loading
            before = max(better.before_loading or 0.0, known_for - since)
        return StartTimings(parts, before, since, self.compile_cached or better.compile_cached)


class Since(Enum):
    """What a start is timed from."""

    PROCESS = auto()
    REFUSAL = auto()
    LOG = auto()
    SPANS = auto()
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class ColdStart:
    seconds: float
    ready_at: float
    estimated: bool
    since: Since = Since.PROCESS
    target: str = ""  # which engine or log, where there may be several
    on_log_clock: bool = False  # `ready_at` is in a zone, and perhaps a year, that we do not know
    timings: StartTimings = field(default_factory=StartTimings)
    known_steps: Mapping[StartStep, float] = field(default_factory=dict)
    penalty: float | None = None  # the first requests' extra TTFT; no part of `seconds`

    @property
    def steps(self) -> Mapping[StartStep, float]:
        """They add up to `seconds`."""
        return self.known_steps or {StartStep.OTHER: self.seconds}


@dataclass(frozen=True, slots=True)
class Starting:
    """A start that is in progress."""

    since: float
    step: StartStep | None
