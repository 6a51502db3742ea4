"""What is true of an engine or a probe at one moment, as opposed to over a window."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

from ttft_exporter.model.readings import Pool, Reading, Role

MAX_LABEL = 999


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


NO_SPANS = "This front end cannot send spans."


class BucketAdvice(NamedTuple):
    """What would make the count of breaches exact."""

    words: str
    flag: str = ""  # to paste into a shell; the words lead up to it

    @property
    def rules_out_spans(self) -> bool:
        """Read from the words, since only they reach Prometheus."""
        return self.words.startswith(NO_SPANS)

    def as_label(self) -> str:
        text = f"{self.words} {self.flag}".rstrip()
        too_long = "To count breaches exactly, start the engine with the flag from `ttft check`."
        return text if len(text) <= MAX_LABEL else too_long

    @classmethod
    def of_label(cls, text: str) -> "BucketAdvice":
        words, has_flag, rest = text.partition(": --")
        return cls(f"{words}:", f"--{rest}") if has_flag else cls(text)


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
    bucket_advice: BucketAdvice | None = None  # while its budget lies between two bucket bounds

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
            bucket_advice=max((p.bucket_advice for p in parts if p.bucket_advice), default=None),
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


def ready_for(pool: Pool, statuses: Mapping[str, Status]) -> set[str]:
    return {name for name, s in statuses.items() if pool in s.pools and s.state is State.READY}


def _total(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None
