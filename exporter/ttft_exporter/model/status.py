"""What is true of an engine or a probe at one moment, as opposed to over a window."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto

from ttft_exporter.model.readings import Pool, Reading, Role


class State(StrEnum):
    STARTING = auto()
    READY = auto()
    STALLED = auto()
    SLEEPING = auto()
    DOWN = auto()
    UNREADABLE = auto()

    @property
    def is_serving(self) -> bool:
        return self in (State.READY, State.STALLED)


@dataclass(frozen=True, slots=True)
class Gauges:
    """The load on one pool: on a scheduler, on an engine or on all of its engines."""

    waiting: float | None = None
    running: float | None = None
    kv_usage: float | None = None
    longest_wait: float = 0.0
    stalled: bool = False
    deferred: float | None = None
    absent: State | None = None  # why none of its engines is serving
    role: Role = Role.BOTH
    engine: str | None = None  # the kind, if all of its engines are of one
    stalled_replicas: Sequence[str] = ()

    @classmethod
    def sum(cls, parts: Sequence["Gauges"]) -> "Gauges":
        """Counts add up; the fullest KV cache and the longest wait stand for the rest."""
        return cls(
            _total([part.waiting for part in parts]),
            _total([part.running for part in parts]),
            max((part.kv_usage for part in parts if part.kv_usage is not None), default=None),
            max((part.longest_wait for part in parts), default=0.0),
            any(part.stalled for part in parts),
            _total([part.deferred for part in parts]),
        )


@dataclass(frozen=True, slots=True)
class Status:
    """An engine, as of its last poll."""

    state: State
    problem: str | None = None
    reading: Reading | None = None  # None unless we polled it ourselves, and could use the answer
    pools: Mapping[Pool, Gauges] = field(default_factory=dict)  # that it serves, or last served
    engine: str = ""  # its kind


@dataclass(frozen=True, slots=True)
class ProbeStatus:
    location: str = ""
    is_failing: bool = False  # the last one failed
    problem: str = ""  # of the last that failed
    notes: Sequence[str] = ()


def _total(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None
