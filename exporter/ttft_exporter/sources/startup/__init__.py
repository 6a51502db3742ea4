"""What an engine says of its own start: in its log, its spans and its endpoints."""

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
class Evidence:
    """What one or more sources know of one start."""

    parts: Mapping[Part, float] = field(default_factory=dict)
    # Seconds from the source's first sign of life until loading began, and from then to the end.
    before_loading: float | None = None
    since_loading: float | None = None
    compile_cached: bool = False

    def with_(self, better: "Evidence") -> "Evidence":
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
        return Evidence(parts, before, since, self.compile_cached or better.compile_cached)
