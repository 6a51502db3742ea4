"""A pool with other traffic, replicas or settings, and its p95 TTFT at each load."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

from ttft_exporter.capacity.prediction import Replica

CURVE_POINTS = 10


@dataclass(frozen=True, slots=True)
class Variant:
    """What is None stays as it is."""

    traffic: float | None = None
    replicas: int | None = None
    slots: int | None = None
    kv_scale: float | None = None
    cache_hits: float | None = None
    gpu_speed: float | None = None

    @property
    def given(self) -> dict[str, float]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    def of(self, replica: Replica, replicas: int) -> Replica:
        """`replica` is one of so many today. The result has as much traffic as it does."""
        if self.slots:
            replica = replica.with_slots(self.slots)
        demand, more = replica.demand, (self.replicas or replicas) / replicas
        if self.cache_hits is not None:
            demand = demand.with_cache_hits(self.cache_hits)
        if more > 1:
            demand = demand.shared_among(more).times(more)
        changed = replica.with_kv_scale(self.kv_scale or 1).with_gpu_speed(self.gpu_speed or 1)
        return changed.with_demand(demand)


def curve(replica: Replica, schedulers: float, up_to: float) -> Sequence[tuple[float, float]]:
    """The pool's requests a second and its p95 TTFT. It ends once that is far over the budget."""
    points, far_over = [], 3 * max(budget.ttft for budget in replica.budgets)
    for number in range(1, CURVE_POINTS + 1):
        rate = up_to * math.sqrt(number / CURVE_POINTS) if number > 1 else up_to / CURVE_POINTS
        p95 = replica.predict(rate / schedulers / replica.demand.rate).p95
        points.append((rate, p95))
        if p95 > far_over:
            break
    return points
