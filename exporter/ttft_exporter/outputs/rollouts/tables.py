"""What the terminal and the page both show of a comparison, in the same words."""

from collections.abc import Iterator
from typing import NamedTuple

from ttft_exporter.accounting.workload import Work
from ttft_exporter.diagnosis.rollouts.comparison import ModelComparison, RolloutReport
from ttft_exporter.diagnosis.rollouts.findings import DECODE, PartResult, Yardstick
from ttft_exporter.diagnosis.rollouts.intervals import CONFIDENCE
from ttft_exporter.diagnosis.rollouts.side import Side
from ttft_exporter.diagnosis.rollouts.traffic import Trait
from ttft_exporter.model.readings import Role
from ttft_exporter.model.sums import known
from ttft_exporter.model.text import duration, percent
from ttft_exporter.outputs.review.times import span

FINDING_TITLES = (
    "Mean",
    "Before",
    "After",
    "Engine's change",
    f"{percent(CONFIDENCE)} interval",
    "Result",
)
_BASES = {
    Yardstick.PER_TOKEN: "per token",
    Yardstick.PER_REQUEST: "per request",
    Yardstick.PER_STEP: "per step",
    Yardstick.OF_TTFT: "of TTFT",
    Yardstick.OF_REQUESTS: "of requests",
}
_TRAITS = {
    Trait.REQUESTS_PER_SECOND: ("Requests/s per replica", "{:,.2f}".format),
    Trait.PROMPT_TOKENS: ("Prompt tokens", "{:,.0f}".format),
    Trait.PREFIX_CACHE_HIT_RATIO: ("Prefix cache hits", percent),
    Trait.OUTPUT_TOKENS: ("Answer tokens", "{:,.0f}".format),
}
_TOTALS = {
    "requests": ("Finished requests", "{:,.0f}".format),
    "replicas": ("Replicas", "{:,.0f}".format),
    "ttft_mean": ("Mean TTFT", duration),
    "ttft_p95": ("p95 TTFT (estimate)", duration),
    "over_budget": ("Over budget", percent),
}


class Pair(NamedTuple):
    name: str
    before: str
    after: str


def title(model: ModelComparison) -> str:
    details = [f"{name}={value}" for name, value in model.labels.items()]
    details += [] if model.pool.role is Role.BOTH else [f"{model.pool.role} pool"]
    return f"{model.pool.model} ({', '.join(details)})" if details else model.pool.model


def sides(comparison: RolloutReport) -> Iterator[tuple[str, str]]:
    both = zip(("Before", "After"), comparison.names, comparison.periods, strict=True)
    for side, name, (start, end) in both:
        yield side, name if start is None or end is None else f"{name}, {span(start, end)}"


def cells(finding: PartResult) -> tuple[str, ...]:
    """Under FINDING_TITLES."""
    shown = percent if finding.basis is Yardstick.OF_REQUESTS else duration
    change = interval = ""
    if finding.change:
        estimate, low, high = map(signed, finding.change)
        change, interval = f"{estimate} {_BASES[finding.basis]}", f"{low} to {high}"
    name = "decode, per token" if finding.part == DECODE else finding.part
    return name, shown(finding.before), shown(finding.after), change, interval, finding.result


def signed(share: float) -> str:
    return f"{whole:+,}%" if (whole := round(share * 100)) else "0%"


def totals(side: Side | None) -> dict[str, float]:
    """As measured, with nothing taken out."""
    if side is None:
        return {}
    work = side.whole.work
    return known(
        {
            "requests": round(work.get(Work.FINISHED, 0)),
            "replicas": len(side.tally.replicas) or None,
            "ttft_mean": side.whole.ttft or None,
            "ttft_p95": side.tally.first_tokens.estimate(0.95),
            "over_budget": work.ratio(Work.BREACHES, Work.JUDGED),
        }
    )


def pairs(model: ModelComparison) -> dict[str, list[Pair]]:
    """By their heading."""
    both = totals(model.before), totals(model.after)
    groups = {
        "As measured": [
            Pair(name, *(shown(side[key]) if key in side else "" for side in both))
            for key, (name, shown) in _TOTALS.items()
            if any(key in side for side in both)
        ],
        "Traffic": [
            Pair(name, shown(model.traffic[trait].before), shown(model.traffic[trait].after))
            for trait, (name, shown) in _TRAITS.items()
            if trait in model.traffic
        ],
        "Settings that differ": [Pair(*change) for change in model.settings],
    }
    return {heading: rows for heading, rows in groups.items() if rows}
