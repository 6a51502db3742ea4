"""An engine's state, as of its last poll."""

from dataclasses import dataclass, field
from enum import StrEnum, auto

from ttft_exporter.model.readings import Pool, Reading


class State(StrEnum):
    STARTING = auto()
    READY = auto()
    STALLED = auto()
    SLEEPING = auto()
    DOWN = auto()
    UNREADABLE = auto()


@dataclass(frozen=True, slots=True)
class Status:
    """What is true of an engine as of its last poll."""

    state: State
    problem: str | None = None
    reading: Reading | None = None  # None unless the last poll could be used
    # Per pool: the worst of its schedulers.
    longest_wait: dict[Pool, float] = field(default_factory=dict)
    stalled_pools: frozenset[Pool] = frozenset()
