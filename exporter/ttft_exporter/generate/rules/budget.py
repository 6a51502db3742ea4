"""Breaches, burn and the error budget.

Only one-minute rates read the replicas' counters. Longer windows add those rates up, which
weights them by traffic, costs the same for any fleet, and works from a Prometheus's first minute.
"""

from ttft_exporter import catalogue as c
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.promql import (
    Grouping,
    Rule,
    block,
    by,
    count_of,
    either,
    over_time,
    per,
    record,
)

PAGING_WINDOWS = ("5m", "30m", "1h", "6h")
TICKET_WINDOWS = ("2h", "1d", "3d")


def rates(s: Grouping) -> list[Rule]:
    # During a rollout each sidecar judges by its own budget, and the looser one is shown.
    loosest = f"max {by(*s.judged)}"
    return [
        record(n.BUDGET, f"{loosest} {block(s.of_budget(s.raw(c.BUDGET)))}"),
        record(n.ALLOWED, f"{loosest} {block(s.of_budget(f'(1 - {s.raw(c.BUDGET_TARGET)})'))}"),
        record(n.JUDGED_RATE, s.recent_rate(c.BUDGET_REQUESTS, s.judged)),
        record(n.BREACH_RATE, s.recent_rate(c.BREACHES, s.judged)),
        record(n.CERTAIN_RATE, s.recent_rate(c.CERTAIN_BREACHES, s.judged)),
    ]


def burn() -> list[Rule]:
    return [
        record(n.certain_ratio("1m"), per(n.CERTAIN_RATE, n.JUDGED_RATE)),
        *(
            record(n.certain_ratio(window), _ratio(n.CERTAIN_RATE, n.JUDGED_RATE, window))
            for window in PAGING_WINDOWS
        ),
    ]


def counts() -> list[Rule]:
    """Recorded once for each five minutes, so that weeks of them are quick to add up."""
    return [
        record(n.JUDGED_COUNT, count_of(n.JUDGED_RATE, "5m")),
        record(n.BREACH_COUNT, count_of(n.BREACH_RATE, "5m")),
        record(n.CERTAIN_COUNT, count_of(n.CERTAIN_RATE, "5m")),
    ]


def error_budget(s: Grouping) -> list[Rule]:
    spent = either(
        _ratio(n.BREACH_COUNT, n.JUDGED_COUNT, f"{s.monitoring.period_days}d"),
        _ratio(n.BREACH_RATE, n.JUDGED_RATE, "5m"),  # until the first count
    )
    return [
        *(
            record(n.certain_ratio(window), _ratio(n.CERTAIN_COUNT, n.JUDGED_COUNT, window))
            for window in TICKET_WINDOWS
        ),
        # A model that has scaled to zero for the night keeps its figure.
        record(n.ERROR_BUDGET_LEFT, f"1 - {block(spent)} / last_over_time({n.ALLOWED}[1d])"),
    ]


def burning(window: str, factor: float) -> str:
    """At a low target the factor alone would ask for over 100%, so halfway there also counts."""
    ratio = n.certain_ratio(window)
    return f"({ratio} > {factor:g} * {n.ALLOWED} or {over_half(ratio)})"


def over_half(ratio: str) -> str:
    return f"{ratio} > (1 + {n.ALLOWED}) / 2"


def _ratio(part: str, whole: str, window: str) -> str:
    return per(over_time(part, window), over_time(whole, window))
