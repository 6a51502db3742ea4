"""The instants at which sidecars' series are read."""

from collections.abc import Sequence
from dataclasses import dataclass

from ttft_exporter.series.resolution import MINUTE_MS, Span
from ttft_exporter.series.verdicts import WINDOW_SECONDS
from ttft_exporter.sources.prometheus import Grid

MAX_SLICES = 60
EARLIER_SLICES = 30
# Gauges are sampled more finely. Prometheus refuses over 11,000 points.
MAX_INSTANTS = 5000
MIN_INSTANT_MS = 15_000


@dataclass(frozen=True, slots=True)
class Grids:
    """Each instant is the end of a slice."""

    earlier: Grid
    own: Sequence[Grid]  # they follow one another over the window

    @classmethod
    def even(cls, span: Span, most: int) -> "Grids":
        """`most`: as a live report counts them, whose slices are half as many when they widen."""
        length = span.end_ms - span.start_ms
        slices = max(min(length // MINUTE_MS, max(most - MAX_SLICES, MAX_SLICES), MAX_INSTANTS), 1)
        own = Grid(span.end_ms, length // slices, slices)
        start_ms = own.last_ms - own.step_ms * slices
        return cls(Grid(start_ms, span.earlier_ms // EARLIER_SLICES, EARLIER_SLICES), [own])

    @property
    def slices(self) -> list[Grid]:
        return [self.earlier, *self.own]

    @property
    def instants(self) -> list[Grid]:
        """Over the window alone."""
        most = max(MAX_INSTANTS // sum(grid.points for grid in self.own), 1)
        each = [max(min(grid.step_ms // MIN_INSTANT_MS, most), 1) for grid in self.own]
        pairs = zip(self.own, each, strict=True)
        return [Grid(grid.last_ms, grid.step_ms // n, grid.points * n) for grid, n in pairs]

    @property
    def verdicts(self) -> Grid:
        """The ends of verdicts whose windows follow one another, within this one."""
        length = self.own[-1].last_ms - self.earlier.last_ms
        step = max(WINDOW_SECONDS * 1000, length // MAX_INSTANTS)
        return Grid(self.own[-1].last_ms, step, round(length / 1000) * 1000 // step)
