"""A chart's axes: round ticks, and where a value lies. `plot` in charts.html draws them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

MINUTE, HOUR, DAY = 60, 3600, 86400
_TIME_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(n * MINUTE for n in (1, 2, 5, 10, 15, 30)),
    *(n * HOUR for n in (1, 2, 3, 6, 12)),
)
_MOST_TIME_STEPS = 8


@dataclass(frozen=True, slots=True)
class Axis:
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]  # each value with its label

    def at(self, value: float) -> float:
        """Percent from the left, or from the bottom. What lies outside is put on the edge."""
        return 100 * min(max((value - self.low) / (self.high - self.low), 0.0), 1.0)

    def between(self, first: float, last: float) -> float:
        return self.at(last) - self.at(first)

    @classmethod
    def up_to(
        cls, largest: float, label: Callable[[float], str] = "{:,g}".format, steps: int = 4
    ) -> "Axis":
        """From zero to a round number, in at most so many steps."""
        step = _round_step(largest / steps if largest > 0 else 1)
        values = [n * step for n in range(max(math.ceil(largest / step - 1e-9), 1) + 1)]
        return cls(0.0, values[-1], tuple((v, label(v) if v else "0") for v in values))

    @classmethod
    def of_time(cls, start: float, end: float) -> "Axis":
        """In UTC."""
        end = max(end, start + 1)
        least = (end - start) / _MOST_TIME_STEPS
        step = next((s for s in _TIME_STEPS if s >= least), DAY * math.ceil(least / DAY))
        values = range(math.ceil(start / step) * step, math.floor(end) + 1, step)
        return cls(start, end, tuple((at, _time_label(at, step)) for at in values))


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(n * power for n in (1, 2, 5, 10) if n * power >= least * (1 - 1e-9))


def _time_label(at: float, step: float) -> str:
    time = datetime.fromtimestamp(at, UTC)
    if step >= HOUR and not at % DAY:
        return f"{time:%b} {time.day}"
    return f"{time:%H:%M}" if step >= MINUTE else f"{time:%H:%M:%S}"
