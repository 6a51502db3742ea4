"""The plan as one HTML file."""

from collections.abc import Sequence

from ttft_exporter.diagnosis.planning import Curve, NoPlan, Plan
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.model.text import duration
from ttft_exporter.outputs import layout
from ttft_exporter.outputs import plan as words
from ttft_exporter.outputs.html.axes import Axis
from ttft_exporter.outputs.html.templating import render


def render_plans(plans: Sequence[Plan | NoPlan], watched: Report) -> str:
    return render(
        "plan.html",
        plans=[(plan, *_axes(plan)) for plan in plans if isinstance(plan, Plan)],
        refusals=[words.refusal(plan) for plan in plans if isinstance(plan, NoPlan)],
        watched=watched,
        words=words,
        layout=layout,
        points=_points,
    )


def _axes(plan: Plan) -> tuple[Axis, Axis]:
    rates = [*(curve[-1][0] for _, curve in words.curves(plan)), *dict(words.loads(plan)).values()]
    return Axis.up_to(max(rates), steps=6), Axis.up_to(
        words.TALLEST * plan.after.budget.ttft, duration
    )


def _points(curve: Curve, x: Axis, y: Axis) -> str:
    """The line ends where it leaves the chart."""
    inside: list[tuple[float, float]] = []
    for rate, p95 in curve:
        if p95 > y.high:
            left, low = inside[-1] if inside else (rate, 0.0)
            inside.append((left + (rate - left) * (y.high - low) / (p95 - low), y.high))
            break
        inside.append((rate, p95))
    return " ".join(f"{x.at(rate):.2f},{y.at(p95):.2f}" for rate, p95 in inside)
