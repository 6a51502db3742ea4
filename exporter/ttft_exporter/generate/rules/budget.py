"""Budgets, the shares of requests that miss them, and the error budget.

Only short rates read the replicas' counters. Longer windows add those rates up, which weights
them by traffic, costs the same for any fleet, and works from a Prometheus's first minute.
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
from ttft_exporter.model.budgets import PAGE_FACTOR

DAY_WINDOWS = ("2h", "1d", "3d")
SLOW_BURNS = (("1d", "2h", 3), ("3d", "6h", 1))
MIN_BREACHES = 10  # so that a few slow requests on a quiet night alert nobody


def limits(s: Grouping) -> list[Rule]:
    def loosest(gauge: str) -> str:
        return f"max {by(*s.judged)} {block(s.of_budget(gauge))}"

    allowed = n.ALLOWED + '{vantage!="gateway"}'  # the gateway's rules record its page_at
    halfway = f"(1 + {allowed}) / 2"
    return [
        record(
            n.BUDGET,
            loosest(s.raw(c.BUDGET)),
            "The budget, from the sidecars' config. In a rollout each judges by its own, and the "
            "loosest is shown.",
        ),
        record(
            n.ALLOWED,
            loosest(f"(1 - {s.raw(c.BUDGET_TARGET)})"),
            "The share of requests that the target allows over it.",
        ),
        record(
            n.PAGE_AT,
            f"{loosest(s.raw(c.BUDGET_PAGE_AT))}\n"
            f"or {PAGE_FACTOR} * {allowed} < {halfway}\nor {halfway}",
            "The share that pages when it lasts: page_at, or its default for an older sidecar.",
        ),
    ]


def shares(s: Grouping) -> list[Rule]:
    return [
        record(n.JUDGED_RATE, s.recent_rate(c.BUDGET_REQUESTS, s.judged)),
        record(
            n.BREACH_RATE,
            s.recent_rate(c.BREACHES, s.judged),
            "Requests over budget, by the sidecars' best estimate. Alerts rest on this.",
        ),
        record(n.RECENT_BREACHES, count_of(n.BREACH_RATE, "5m")),
        record(n.breach_ratio("1m"), per(n.BREACH_RATE, n.JUDGED_RATE)),
        record(
            n.breach_ratio("5m"),
            either(
                per(s.rate(c.BREACHES, s.judged), s.rate(c.BUDGET_REQUESTS, s.judged)),
                _ratio(n.BREACH_RATE, n.JUDGED_RATE, "5m"),
            ),
            "The alert quotes this one, and a sum of rates would lag. A gateway has only those.",
        ),
        *(
            record(n.breach_ratio(window), _ratio(n.BREACH_RATE, n.JUDGED_RATE, window))
            for window in ("10m", "30m")
        ),
    ]


def bounds(s: Grouping) -> list[Rule]:
    return [
        record(
            n.CERTAIN_RATE,
            s.recent_rate(c.CERTAIN_BREACHES, s.judged),
            "The fewest and the most requests that can have been over budget.",
        ),
        record(n.POSSIBLE_RATE, s.recent_rate(c.POSSIBLE_BREACHES, s.judged)),
        record(n.certain_ratio("1m"), per(n.CERTAIN_RATE, n.JUDGED_RATE)),
        *(
            record(n.certain_ratio(window), _ratio(n.CERTAIN_RATE, n.JUDGED_RATE, window))
            for window in ("5m", "30m", "1h", "6h")
        ),
        record(n.possible_ratio("1h"), _ratio(n.POSSIBLE_RATE, n.JUDGED_RATE, "1h")),
    ]


def counts() -> list[Rule]:
    return [
        record(
            n.JUDGED_COUNT,
            count_of(n.JUDGED_RATE, "5m"),
            "One sample for each five minutes, so that weeks of them are quick to add up.",
        ),
        record(n.BREACH_COUNT, count_of(n.BREACH_RATE, "5m")),
        record(n.CERTAIN_COUNT, count_of(n.CERTAIN_RATE, "5m")),
    ]


def error_budget(s: Grouping) -> list[Rule]:
    spent = either(
        _ratio(n.BREACH_COUNT, n.JUDGED_COUNT, f"{s.monitoring.period_days}d"),
        n.breach_ratio("5m"),
    )
    return [
        *(
            record(n.breach_ratio(window), _ratio(n.BREACH_COUNT, n.JUDGED_COUNT, window))
            for window in ("6h", *DAY_WINDOWS)
        ),
        *(
            record(n.certain_ratio(window), _ratio(n.CERTAIN_COUNT, n.JUDGED_COUNT, window))
            for window in DAY_WINDOWS
        ),
        _slow_spending(),
        record(
            n.ERROR_BUDGET_LEFT,
            f"1 - {block(spent)} / last_over_time({n.ALLOWED}[1d])",
            "Over the period, or over five minutes until the first count is recorded. A model "
            "that has scaled to zero for the night keeps its figure.",
        ),
    ]


def _slow_spending() -> Rule:
    burns = (
        f"{n.breach_ratio(long)} > {factor} * {n.ALLOWED}\n"
        f"and {n.breach_ratio(short)} > {factor} * {n.ALLOWED}\n"
        f"and {over_time(n.BREACH_COUNT, long)} >= {MIN_BREACHES - 0.5}"
        for long, short, factor in SLOW_BURNS
    )
    return record(
        n.SLOW_SPENDING,
        f"{block(either(*burns))}\nand present_over_time({n.JUDGED_COUNT}[1d] offset 1h)",
        "The share, where it has been 3 times the allowed for a day, or over it for three. It "
        "takes an hour of history.",
    )


def _ratio(part: str, whole: str, window: str) -> str:
    return per(over_time(part, window), over_time(whole, window))
