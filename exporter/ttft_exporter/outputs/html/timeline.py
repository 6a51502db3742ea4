"""One model's charts over time, on a shared axis."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from ttft_exporter.accounting.tally import Split
from ttft_exporter.diagnosis.marks import arrival_rate
from ttft_exporter.diagnosis.moments import Moment, Score
from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.diagnosis.review.backdrop import Backdrop
from ttft_exporter.model.phases import COLOURS, Phase
from ttft_exporter.model.text import duration, percent
from ttft_exporter.outputs import layout
from ttft_exporter.outputs.html.axes import Axis
from ttft_exporter.outputs.html.terms import named, rate
from ttft_exporter.outputs.review.times import span

FEWEST_COLUMNS, MOST_COLUMNS = 20, 170
# With fewer requests to a column, the picture shows chance.
LEAST_REQUESTS = 4
# A capacity further above the traffic would flatten its chart.
_MOST_ROOM_SHOWN = 3


@dataclass(frozen=True, slots=True)
class ChartColumn:
    """Some slices as one. None means unknown."""

    start: float
    end: float
    means: Mapping[Phase, float]
    over_budget: float | None
    arrivals: float | None  # a second
    waiting: float | None
    hit_ratio: float | None

    @classmethod
    def of(cls, start: float, end: float, parts: Sequence[tuple[Moment, Backdrop]]) -> Self:
        moments, split = [moment for moment, _ in parts], Split()
        for moment in moments:
            split.merge(moment.split)
        gauged = [moment for moment in moments if moment.waiting_seconds is not None]
        waited = sum(moment.waiting_seconds or 0 for moment in gauged)
        # The newest slice is still being filled, so each counts for the time that was watched.
        seconds = sum(moment.seconds - moment.outage_seconds for moment in gauged)
        tokens = sum(backdrop.prompt_tokens for _, backdrop in parts)
        return cls(
            start,
            end,
            split.means(),
            Score.sum(moment.score for moment in moments).over_budget,
            arrival_rate(moments),
            waited / seconds if seconds > 1e-6 else None,
            sum(backdrop.cached_tokens for _, backdrop in parts) / tokens if tokens else None,
        )

    @property
    def in_words(self) -> Iterator[str]:
        yield span(self.start, self.end, dated=self.end - self.start >= 600)
        if self.means:
            phases = ", ".join(f"{named(p)} {duration(s)}" for p, s in self.means.items())
            yield f"Mean TTFT {duration(sum(self.means.values()))}: {phases}"
        if self.over_budget:
            yield f"{percent(self.over_budget)} missed the budget"
        if self.arrivals is not None:
            yield f"{rate(self.arrivals)} requests a second"
        if self.waiting:
            yield f"{rate(self.waiting)} waiting"
        if self.hit_ratio:
            yield f"{percent(self.hit_ratio)} of prompt tokens cached"


class Chart(NamedTuple):
    title: str
    caption: str
    y: Axis
    shapes: Sequence[tuple[str, str]]  # a colour and a path
    largest: str
    limit: tuple[float, str] | None = None
    phases: Sequence[Phase] = ()


@dataclass(frozen=True, slots=True)
class Timeline:
    x: Axis
    columns: Sequence[ChartColumn]
    charts: Sequence[Chart]

    @classmethod
    def of(cls, report: ModelReport, start: float | None, end: float | None) -> Self | None:
        """None if there is nothing to draw."""
        if start is None or end is None or not report.timeline:
            return None
        x = Axis.of_time(start, end)
        columns = list(_columns(report, x))
        charts = [*_phases(report, columns, x), *_plain_charts(report, columns, x)]
        return cls(x, columns, charts) if charts else None


def _columns(report: ModelReport, x: Axis) -> Iterator[ChartColumn]:
    """On a grid that does not move, so that a live picture only slides along."""
    moments, seconds = report.timeline, x.high - x.low
    # Slices can be finer around an incident, and polls can be further apart than a slice is wide.
    width = min(moment.end - moment.start for moment in moments)
    origin, per_second = moments[0].start % width, max(arrival_rate(moments) or 0, 1e-9)
    fitting = min(LEAST_REQUESTS / per_second, seconds / FEWEST_COLUMNS / 2)
    while width < max(seconds / MOST_COLUMNS, fitting):
        width *= 2
    backdrops, drawn_until = report.backdrops or [Backdrop()] * len(moments), x.low
    for _, group in itertools.groupby(
        zip(moments, backdrops, strict=True),
        key=lambda part: ((part[0].start + part[0].end) / 2 - origin) // width,
    ):
        parts = list(group)
        first, last = parts[0][0], parts[-1][0]
        is_sparse = first.watched_seconds > 1.1 * (first.end - first.start)
        start = max(first.start - is_sparse * first.watched_seconds, drawn_until)
        if (end := min(last.end, x.high)) > start:
            yield ChartColumn.of(start, end, parts)
            drawn_until = end


def _phases(report: ModelReport, columns: Sequence[ChartColumn], x: Axis) -> Iterator[Chart]:
    if not (totals := [sum(column.means.values()) for column in columns if column.means]):
        return
    budget = report.budget.ttft
    y = Axis.up_to(layout.scale(totals, report.budget), duration)
    phases = [phase for phase in Phase if any(phase in column.means for column in columns)]
    tops, shapes = [0.0] * len(columns), []
    for phase in phases:
        bases, tops = tops, [t + c.means.get(phase, 0) for t, c in zip(tops, columns, strict=True)]
        shapes.append((COLOURS[phase], _boxes(columns, bases, tops, x, y)))
    line = "The dashed line is" if budget <= y.high else "All are far below"
    yield Chart(
        "Mean TTFT by phase",
        f"Requests are drawn when they finish. {line} the {duration(budget)} budget.",
        y,
        shapes,
        duration(max(totals)),
        (budget, f"Budget {duration(budget)}"),
        phases,
    )


def _plain_charts(report: ModelReport, columns: Sequence[ChartColumn], x: Axis) -> Iterator[Chart]:
    def chart(
        title: str,
        caption: str,
        values: Sequence[float | None],
        label: Callable[[float], str],
        least: float = 0.0,
        limit: tuple[float, str] | None = None,
        colour: str = "var(--plain)",
    ) -> Iterator[Chart]:
        tops = [value or 0.0 for value in values]
        if max(tops, default=0) >= 0.005:
            y = Axis.up_to(max(*tops, least), label, steps=2)
            path = _boxes(columns, [0.0] * len(tops), tops, x, y)
            yield Chart(title, caption, y, [(colour, path)], label(max(tops)), limit)

    allowed = 1 - report.budget.target
    estimate = " (estimate)" if "budget.breaches" in report.estimated else ""
    yield from chart(
        f"Requests that missed the budget{estimate}",
        "The dashed line is the share that the target allows.",
        [column.over_budget for column in columns] if report.judged else [],
        percent,
        allowed,
        (allowed, f"Allowed {percent(allowed)}"),
        "var(--bad)",
    )
    if report.vantage == "engine":
        title = (
            "Traffic" if any(b.counts_arrivals for b in report.backdrops) else "Traffic (estimate)"
        )
        rates, caption = [c.arrivals for c in columns], "Requests arriving a second."
        most = report.outlook.headroom.most if report.outlook.headroom else math.inf
        if most <= _MOST_ROOM_SHOWN * max(filter(None, rates), default=0):
            caption += " The dashed line is the most that would meet the budget."
            yield from chart(title, caption, rates, rate, most, (most, f"Capacity {rate(most)}"))
        else:
            yield from chart(title, caption, rates, rate)
    waiting, hits = [c.waiting for c in columns], [c.hit_ratio for c in columns]
    yield from chart("Queue", "Requests waiting to start, on average.", waiting, rate, 2)
    yield from chart("Prefix cache hits", "Prompt tokens that were cached.", hits, percent, 1)


def _boxes(
    columns: Sequence[ChartColumn], bases: Sequence[float], tops: Sequence[float], x: Axis, y: Axis
) -> str:
    return "".join(
        f"M{x.at(c.start):.4g} {y.at(base):.3g}H{x.at(c.end):.4g}"
        f"V{y.at(top):.3g}H{x.at(c.start):.4g}z"
        for c, base, top in zip(columns, bases, tops, strict=True)
        if y.between(base, top) >= 0.1
    )
