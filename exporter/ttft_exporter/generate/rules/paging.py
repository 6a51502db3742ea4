"""When a broken budget wakes someone.

Shares by request say how much was missed, but one burst can fill them. So each reason also asks
that the breach lasted, going by the share between one scrape and the next.
"""

from ttft_exporter import catalogue as c
from ttft_exporter.generate.rules import message
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.alert import BURN, NO_REPLICA, STALLED, Alert, firing
from ttft_exporter.generate.rules.budget import MIN_BREACHES
from ttft_exporter.generate.rules.promql import (
    Grouping,
    Rule,
    block,
    by,
    on,
    per,
    record,
    seconds_of,
)

MIN_SLOW_PROBES = 3  # they are few, but come evenly and never in a burst
HOLD_MINUTES = 5
_PROBES = 'vantage="client"'
_OVER_NOW = f"{n.MISSING_NOW} > {n.PAGE_AT}"


def shares_now(s: Grouping) -> list[Rule]:
    return [
        record(
            n.JUDGED_NOW,
            s.rate_now(c.BUDGET_REQUESTS, s.judged),
            "Requests and breaches a second, over the last two scrapes.",
        ),
        record(n.BREACH_NOW, s.rate_now(c.BREACHES, s.judged)),
        record(n.BREACH_SHARE_NOW, per(n.BREACH_NOW, n.JUDGED_NOW)),
        record(
            n.MISSING_NOW,
            f"{n.LONG_QUEUE} > {n.BREACH_SHARE_NOW}\nor {n.BREACH_SHARE_NOW}\nor {n.LONG_QUEUE}",
            "The share that is missing the budget now: of those served, or of those left waiting "
            "if that is larger.",
        ),
    ]


def reasons(s: Grouping) -> list[Rule]:
    def reason(name: str, comment: str, *conditions: str) -> Rule:
        query = "\nand ".join(conditions)
        return record(n.PAGING, f"group {by(*s.judged)} {block(query)}", comment, reason=name)

    def over(window: str, part: str = "") -> str:
        return f"{n.breach_ratio(window)} > {part}{n.PAGE_AT}"

    def probes(counter: c.Metric) -> str:
        return f"sum {by(*s.judged)} (increase({s.raw(counter, _PROBES)}[200s]))"

    # Rates only estimate a count, so it is rounded.
    slow_probes = f"{n.RECENT_BREACHES}{{{_PROBES}}} >= {MIN_SLOW_PROBES - 0.5}"
    enough = f"{n.RECENT_BREACHES} >= {MIN_BREACHES - 0.5}\nor {slow_probes}\nor {n.LONG_QUEUE}"
    return [
        reason(
            "sudden",
            "Over a third of requests, and over page_at, have missed the budget for 90 s of the "
            f"last 2 minutes. It takes {MIN_BREACHES} requests, {MIN_SLOW_PROBES} probes or a "
            "long queue. Counts come from rates, so 9.5 stands for 10.",
            f"{seconds_of(f'({_OVER_NOW}) > 1 / 3', '2m')} >= 90",
            block(enough),
        ),
        reason(
            "lasting",
            "The share is over page_at now, over 5 minutes and over 10, and has been over it for "
            "4 of the last 20 minutes.",
            _OVER_NOW,
            block(f"({over('5m')}\n  and {over('10m')})\nor {n.LONG_QUEUE} > {n.PAGE_AT}"),
            f"{seconds_of(_OVER_NOW, '20m')} >= 240",
        ),
        reason(
            "probes",
            f"Nearly every probe of the last 200 s was slow, and {MIN_SLOW_PROBES} or more were.",
            f"{probes(c.BREACHES)} >= {MIN_SLOW_PROBES - 0.5}",
            f"({probes(c.BREACHES)}\n  / {probes(c.BUDGET_REQUESTS)}\n  > {n.PAGE_AT}) > 0.8",
        ),
        reason(
            "not_over",
            "An alert that is firing goes on while the share is over three quarters of page_at, so "
            "that one incident is one page.",
            over("1m", "0.75 * "),
            over("5m", "0.75 * "),
            f"{on(*s.judged)} {firing(BURN)}",
        ),
    ]


def burn(s: Grouping) -> Alert:
    """All reasons are one alert and the phase is an annotation, so an incident pages only once."""
    judged = on(*s.judged)
    graver = f'ALERTS{{alertname=~"{STALLED}|{NO_REPLICA}", alertstate="firing"}}'
    from_outside, at_engine = (firing(BURN, f'vantage{op}"engine"') for op in ("!=", "="))
    held = (
        f"present_over_time({n.PAGING}[{HOLD_MINUTES}m])\nand {judged} {firing(BURN)}\n"
        f"unless {on(*s.model)} {graver}\n"
        f"unless {judged} ({from_outside} and on (model_name) {at_engine})"
    )
    either_way = f"{n.PAGING}\nor {block(held)}"
    return Alert(
        BURN,
        f"{n.RECENT_BREACHES}\nand {judged} {block(either_way)}",
        "0s",
        message.summary(s),
        message.description(s, HOLD_MINUTES),
        more=message.fields(s),
        comment=f"Fires for any of the reasons above, and for {HOLD_MINUTES} minutes more, which "
        "also spans a failed scrape. It is not held beside an alert that inhibits it, or it would "
        "outlast that one and page again. The value is the breaches of the last 5 minutes.",
    )
