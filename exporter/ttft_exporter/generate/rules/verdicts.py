"""Which verdict stands for a model. Sidecars decide; these rules add up and pick."""

from ttft_exporter import catalogue as c
from ttft_exporter.diagnosis.advice import LIMITS, Cause
from ttft_exporter.diagnosis.changes import MARKEDLY
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.promql import (
    HELD_FOR,
    Grouping,
    Rule,
    block,
    by,
    labelled,
    lately,
    on,
    per,
    record,
)
from ttft_exporter.model.phases import Phase

# The head of the queue needs room for its whole prompt, so a full cache is rarely at 100%.
KV_FULL = 0.85
_SAID = ("phase", "cause", "advice", "basis", "doubt")
# What a replica sees of a fault that only the fleet shows: the limit that it met, or nothing.
_LIMITS = "|".join(("", *LIMITS))


def overrun(s: Grouping) -> list[Rule]:
    whole = f"sum without (phase) ({n.OVERRUN})"
    return [
        record(n.SLOW_RATE, s.rate(c.SLOW_REQUESTS, s.judged)),
        record(
            n.OVERRUN,
            s.rate(c.OVERRUN, (*s.judged, "phase")),
            "The time that requests over budget lost to each phase.",
        ),
        record(n.OVERRUN_SHARE, per(n.OVERRUN, whole, "phase")),
    ]


def verdict(s: Grouping) -> list[Rule]:
    judged = on(*s.judged)

    def largest(query: str) -> str:
        return f"topk {by(*s.judged)} (1, {query})"

    phase = largest(f"sum {by(*s.judged, 'phase')} ({n.VERDICTS})")
    found_guilty = f'{n.VERDICTS}{{advice!=""}}'
    by_cause = f"sum {by(*s.judged, 'phase', 'cause')} ({found_guilty})"
    cause = largest(block(f"{by_cause}\nand {on(*s.judged, 'phase')} {n.LEADING_PHASE}"))
    leading = (
        f"{found_guilty}\nand {on(*s.judged, 'phase', 'cause')} {cause}\n"
        f"or {judged} {n.VERDICTS} and {on(*s.judged, 'phase')} {n.LEADING_PHASE}"
    )
    at_a_limit = f'{n.LEADING_VERDICT}{{vantage="engine", phase="queue", cause=~"{_LIMITS}"}}'
    seen = lately(n.FLEET_CAUSE, "3m")  # each rests on 2 minutes, and a verdict covers 5
    of_fleet = f"{seen}\nand {on(*s.pool)} count {by(*s.pool)} ({seen}) == 1"
    more_traffic = (
        f"avg_over_time({n.FIRST_TOKEN_RATE}[2m])\n"
        f">= {MARKEDLY} * (avg_over_time({n.FIRST_TOKEN_RATE}[30m] offset 5m) > 0)"
    )
    best_known = f"\nor {judged} ".join(
        (
            n.FLEET_VERDICT,
            n.LEADING_VERDICT,
            largest(lately(n.LEADING_VERDICT, HELD_FOR)),
            f'{n.PLAIN_VERDICT}{{basis="backlog"}}',
            n.PLAIN_VERDICT,
        )
    )
    return [
        record(
            n.VERDICTS,
            f"sum {by(*s.judged, *_SAID)} ({s.raw(c.VERDICT)})",
            "What the sidecars say of the last 5 minutes, each weighted by the time lost.",
        ),
        record(n.LEADING_PHASE, phase, "The phase that lost the most."),
        record(
            n.LEADING_VERDICT,
            largest(block(leading)),
            "Of the sidecars that found that phase guilty, the verdict whose cause lost the most.",
        ),
        record(
            n.FLEET_VERDICT,
            f"{at_a_limit}\n* {on(*s.pool)} group_left (cause, advice)\n({of_fleet})\n"
            f"unless {on(*s.pool)} {block(more_traffic)}",
            "What used up the capacity comes before the limit that was met, unless traffic also "
            "rose by half.",
        ),
        *_from_counters(s),
        record(
            n.VERDICT,
            f"group {by(*s.judged, *_SAID)} {block(best_known)}",
            "The first that there is of: that verdict with the fleet's cause, that verdict, the "
            "last one before a failed scrape, and one from counters.",
        ),
        record(
            n.GUILTY,
            f"group {by(*s.judged, 'phase', 'basis')} "
            f'({n.VERDICT}{{phase!="{Phase.UNATTRIBUTED}"}})',
        ),
        _queue_cause(s),
    ]


def _from_counters(s: Grouping) -> list[Rule]:
    queueing = f"({n.LONG_QUEUE} > {n.PAGE_AT} or {n.LONG_QUEUE} and {n.MISSING_NOW} > {n.PAGE_AT})"
    # Both sides are a rate(), which is too low alike while the series are under 5 minutes old.
    are_split = (
        f"2 * {n.SLOW_RATE} > {s.rate(c.BREACHES, s.judged)}\n"
        f"and {n.breach_ratio('5m')} > {n.ALLOWED} and {n.JUDGED_RATE} > 0"
    )
    return [
        record(
            n.PLAIN_VERDICT,
            f"group {by(*s.judged, 'phase')} (topk {by(*s.judged)} (1, {n.OVERRUN} > 0))",
            "An older sidecar gives no verdict, nor does one whose budget holds. The phase is then "
            "the one with the largest overrun.",
            basis="overrun",
        ),
        record(
            n.PLAIN_VERDICT,
            f"present_over_time({queueing}[{HELD_FOR}:15s])\nunless {block(are_split)}",
            "But requests are split only when they finish, so until most have, a long queue is it.",
            phase=Phase.QUEUE,
            basis="backlog",
        ),
    ]


def _queue_cause(s: Grouping) -> Rule:
    of_queue = f'vantage="engine", phase="{Phase.QUEUE}"'
    waiting, kv = (f"avg_over_time({s.raw(m)}[2m])" for m in (c.WAITING, c.KV_USAGE))
    is_full = labelled(f"{waiting} >= 1 and {kv} >= {KV_FULL}", cause=Cause.KV_CACHE_FULL)
    causes = (
        f'{n.VERDICT}{{{of_queue}, cause!=""}}\n'
        f"or {is_full}\nunless {on(*s.pool)} {n.LEADING_VERDICT}{{{of_queue}}}"
    )
    return record(
        n.QUEUE_CAUSE,
        f"group {by(*s.pool, 'cause')} {block(causes)}",
        "With no verdict on the queue, only a full KV cache is named.",
    )
