"""Draws p95 TTFT against load with characters."""

from collections.abc import Iterator
from itertools import pairwise

from ttft_exporter.diagnosis.planning import Curve, Plan
from ttft_exporter.model.text import duration
from ttft_exporter.outputs.html.axes import Axis
from ttft_exporter.outputs.plan import TALLEST, curves, loads

ROWS, MARGIN = 12, 10
_GLYPHS = {True: "•○┄┊│└─", False: "*o-:|+-"}


def chart(plan: Plan, columns: int, *, unicode: bool) -> Iterator[str]:
    *dots, dashes, dotted, upright, corner, flat = list(_GLYPHS[unicode])
    width, budget = max(min(columns, 100) - MARGIN - 10, 24), plan.after.budget.ttft
    x = Axis.up_to(
        max(*(c[-1][0] for _, c in curves(plan)), *(at for _, at in loads(plan))), steps=6
    )
    top, budget_row = TALLEST * budget, round(ROWS / TALLEST)

    def column(load: float) -> int:
        return round(x.at(load) / 100 * width)

    grid = [[dashes if row == budget_row else " "] * (width + 1) for row in range(ROWS + 1)]
    heads = [" "] * (width + 10)
    for name, load in loads(plan):
        for row in grid:
            row[column(load)] = dotted
        is_left = load < max(at for _, at in loads(plan))  # so that two labels do not meet
        first = max(column(load) - len(name) * is_left + is_left, 0)
        heads[first : first + len(name)] = name
    for dot, (_, curve) in zip(dots, curves(plan), strict=False):
        for at in range(width + 1):
            p95 = _between(curve, at / width * x.high)
            if p95 is not None and p95 <= top:
                grid[round(p95 / top * ROWS)][at] = dot

    yield "p95 TTFT against requests a second (estimate)"
    yield f"{'':{MARGIN}}{''.join(heads)}".rstrip()
    for number, row in reversed(list(enumerate(grid))):
        label = duration(top * number / ROWS) if number and number % 3 == 0 else ""
        line = "".join(row) + (" budget" if number == budget_row else "")
        yield f"{label:>{MARGIN - 2}} {upright}{line}".rstrip()
    yield f"{0:>{MARGIN - 2}} {corner}{flat * (width + 1)}"
    labels = [" "] * (width + 10)
    for value, label in x.ticks:
        labels[column(value) : column(value) + len(label)] = label
    yield f"{'':{MARGIN}}{''.join(labels)}".rstrip()
    if plan.changed_curve:
        keys = (f"{dot} {name}" for dot, (name, _) in zip(dots, curves(plan), strict=True))
        yield f"{'':{MARGIN}}{'   '.join(keys)}"


def _between(curve: Curve, load: float) -> float | None:
    for (left, low), (right, high) in pairwise(curve):
        if left <= load <= right:
            return float(low * (high / low) ** ((load - left) / (right - left)))
    return None
