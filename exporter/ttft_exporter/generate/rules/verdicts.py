"""Which verdict stands for a model. Sidecars decide; these rules add up, compare and pick."""

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.entries import KV_FULL
from ttft_exporter.diagnosis.advice import Cause, advise
from ttft_exporter.diagnosis.changes import MARKEDLY, NOTICEABLY
from ttft_exporter.diagnosis.incidents import MIN_BLAMED_BREACHES, WELL_BESIDE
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

_SAID = ("phase", "cause", "advice", "basis", "doubt")
# What a replica sees of a fault that only the fleet shows: the limit that it met, or nothing.
_LIMITS = "|".join(("", Cause.SLOTS_FULL, Cause.KV_CACHE_FULL, Cause.LONG_STEPS))


def replicas(s: Grouping) -> list[Rule]:
    judged = on(*s.judged)

    def pooled(rate: str, which: str = "") -> str:
        return f"sum {by(*s.judged)} ({rate}{which})"

    def share(which: str = "") -> str:
        return f"{pooled(n.REPLICA_BREACHES, which)}\n/ {pooled(n.REPLICA_JUDGED, which)}"

    def of_engines(metric: c.Metric) -> str:
        engines = s.raw(metric, 'vantage="engine"')
        return f"rate({engines}[5m]) and {engines}"

    away = f'present_over_time({n.REPLICA_STATE}{{state!~"ready|stalled"}}[5m])'
    worse, rest = f" and {n.WORSE_REPLICAS}", f" unless {n.WORSE_REPLICAS}"
    return [
        record(
            n.REPLICA_JUDGED,
            f"{of_engines(c.BUDGET_REQUESTS)}\nunless on (job, instance, target) {away}",
            "One that was starting or down got less traffic for that reason, so it is no peer.",
        ),
        record(n.REPLICA_BREACHES, f"{of_engines(c.BREACHES)}\nand {n.REPLICA_JUDGED}"),
        record(
            n.WORSE_REPLICAS,
            f"({n.REPLICA_BREACHES} > 0) / {n.REPLICA_JUDGED}\n"
            f">= {judged} group_left ()\n{block(share())}",
            "Replicas that miss the budget at least as often as their pool.",
        ),
        record(n.WORSE_SHARE, share(worse)),
        record(n.PEER_SHARE, f"{block(share(rest))} >= 0"),
        record(
            n.BLAMED_REPLICAS,
            f"{n.WORSE_REPLICAS}\n"
            f"and {judged} 300 * {pooled(n.REPLICA_BREACHES, worse)} >= {MIN_BLAMED_BREACHES}\n"
            f"and {judged} ({n.REPLICA_JUDGED}{rest})\n"
            f"unless {judged} {n.PEER_SHARE} > {WELL_BESIDE} * {n.WORSE_SHARE}",
            "They are to blame if there are others, and those miss it a fifth as often or less.",
        ),
    ]


def fleet_causes(s: Grouping) -> list[Rule]:
    def cause(name: Cause, comment: str, query: str) -> Rule:
        said = {"cause": name, "advice": advise(Phase.QUEUE, name, None)}
        return record(n.FLEET_CAUSE, f"group {by(*s.pool)} {block(query)}", comment, **said)

    served = f"rate({s.raw(f'{c.FIRST_TOKEN}_count')}[2m])"
    blamed, peers = (
        f"ignoring (budget, vantage) {x}" for x in (n.BLAMED_REPLICAS, n.REPLICA_JUDGED)
    )
    ready = f'{n.REPLICAS}{{state="ready"}}'
    starting = f'present_over_time({n.REPLICAS}{{state="starting"}}[2m])'
    return [
        cause(
            Cause.UNEVEN_ROUTING,
            "No replica can see these two causes by itself. Those to blame get far more requests.",
            f"avg {by(*s.pool)} ({served} and {blamed})\n>= {MARKEDLY} *\n"
            f"avg {by(*s.pool)} {block(f'{served} and {peers}' + chr(10) + f'unless {blamed}')}",
        ),
        cause(
            Cause.COLD_START,
            "A sixth fewer replicas serve than before, and one is starting.",
            f"avg_over_time({ready}[30m] offset 5m)\n>= {NOTICEABLY} * avg_over_time({ready}[2m])\n"
            f"and {on(*s.pool)} {starting}",
        ),
    ]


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
    at_a_limit = f'{n.LEADING_VERDICT}{{vantage="engine", phase="queue", cause=~"{_LIMITS}"}}'
    of_fleet = f"{n.FLEET_CAUSE} and {on(*s.pool)} count {by(*s.pool)} ({n.FLEET_CAUSE}) == 1"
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
        record(
            n.LEADING_VERDICT,
            largest(block(f"{n.VERDICTS}\nand {on(*s.judged, 'phase')} {phase}")),
            "The phase that lost the most, and of its causes the one that lost the most.",
        ),
        record(
            n.FLEET_VERDICT,
            f"{at_a_limit}\n* {on(*s.pool)} group_left (cause, advice)\n({of_fleet})",
            "What used up the capacity comes before the limit that was met.",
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
