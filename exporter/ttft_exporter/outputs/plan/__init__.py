"""What `ttft plan` says, in the words that its terminal and HTML forms share, and as JSON."""

from collections.abc import Sequence
from typing import Any

from ttft_exporter.capacity.variants import Variant
from ttft_exporter.diagnosis.planning import Curve, NoPlan, Plan
from ttft_exporter.diagnosis.report import ModelReport, Report
from ttft_exporter.model.text import counted, duration, percent
from ttft_exporter.outputs.as_json import report_json

# The chart's height, in budgets. What lies above is cut off.
TALLEST = 2.0


def question(variant: Variant) -> str:
    parts = [
        variant.traffic and f"{variant.traffic:g} times the traffic",
        variant.replicas and counted(variant.replicas, "replica"),
        variant.slots and counted(variant.slots, "slot"),
        variant.kv_scale and f"{variant.kv_scale:g} times the KV cache",
        variant.cache_hits is not None and f"{percent(variant.cache_hits)} cache hits",
        variant.gpu_speed and f"GPUs {variant.gpu_speed:g} times as fast",
    ]
    *others, last = [part for part in parts if isinstance(part, str)] or ["nothing changed"]
    return f"With {', '.join(others)}{' and ' if others else ''}{last}"


def answer(plan: Plan) -> list[str]:
    (low, high), after = plan.p95_bounds, plan.after
    likely, fewest, most = (
        f"{share:.0%}" for share in (_over(after) or 0, *plan.over_budget_bounds)
    )
    between = "" if fewest == most else f" ({fewest} to {most})"
    sentences = [
        f"{question(plan.variant)}, p95 TTFT would be about {duration(after.quantiles['p95'])} "
        f"({duration(low)} to {duration(high)}), and about {likely}{between} of requests would "
        f"take over {duration(after.budget.ttft)}."
    ]
    over, p95 = _over(plan.before), plan.before.quantiles.get("p95")
    if over is not None and p95 is not None:
        sentences.append(f"As it was, p95 was about {duration(p95)}, and {over:.0%} did.")
    return [*sentences, "All that follows is an estimate for the changed case."]


def curves(plan: Plan) -> list[tuple[str, Curve]]:
    both = [("as it is", plan.curve), ("with the change", plan.changed_curve)]
    return [(name, curve) for name, curve in both if curve]


def loads(plan: Plan) -> list[tuple[str, float]]:
    """Those to mark."""
    planned = [("planned", plan.offered * plan.variant.traffic)] if plan.variant.traffic else []
    return [("today", plan.offered), *planned]


def plans_json(plans: Sequence[Plan | NoPlan], watched: Report) -> dict[str, Any]:
    made = [plan for plan in plans if isinstance(plan, Plan)]
    notes = [*watched.notes, *(refusal(plan) for plan in plans if isinstance(plan, NoPlan))]
    document = report_json(Report([plan.after for plan in made], notes=notes))
    for model, plan in zip(document["models"], made, strict=True):
        model["ttft_bounds"] = {"p95": list(plan.p95_bounds)}
        for key in ("certain_breaches", "possible_breaches"):  # nothing here is certain
            model["budget"].pop(key, None)
        model["plan"] = {
            "changes": plan.variant.given,
            "over_budget_bounds": list(plan.over_budget_bounds),
            "curve": [{"per_second": x, "p95": y} for x, y in plan.changed_curve or plan.curve],
        }
    span = {"from": watched.start, "to": watched.end}
    return document | ({"window": span} if None not in span.values() else {})


def refusal(plan: NoPlan) -> str:
    return f"{plan.before.title}: no estimate. {plan.reason}"


def _over(report: ModelReport) -> float | None:
    judged = report.judged
    return judged.breaches / judged.requests if judged and judged.requests else None
