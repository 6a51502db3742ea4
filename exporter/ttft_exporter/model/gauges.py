"""What is true of a pool at the end of a window, as opposed to over it."""

from dataclasses import dataclass

from ttft_exporter.model.readings import Role
from ttft_exporter.model.status import State


@dataclass(frozen=True, slots=True)
class Gauges:
    """One model's gauges at the end of the window."""

    waiting: float | None = None
    running: float | None = None
    kv_usage: float | None = None
    longest_wait: float = 0.0
    stalled: bool = False
    absent: State | None = None  # why none of its engines is serving
    deferred: float | None = None
    role: Role = Role.BOTH
    engine: str | None = None  # the kind, if all of its engines are of one
