"""What takes several replicas to see: which are to blame, and the causes that they show."""

from ttft_exporter import catalogue as c
from ttft_exporter.diagnosis.advice import Cause, advise
from ttft_exporter.diagnosis.changes import ALIKE, MARKEDLY, NOTICEABLY, ROOM_TO_SHARE
from ttft_exporter.diagnosis.incidents import MIN_BLAMED_BREACHES, WELL_BESIDE
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.promql import (
    Grouping,
    Rule,
    block,
    by,
    on,
    record,
)
from ttft_exporter.model.phases import Phase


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

    def rate(name: c.Metric | str, *matchers: str) -> str:
        return f"rate({s.raw(name, *matchers)}[2m])"

    def of_blamed(query: str) -> str:
        return f"avg {by(*s.pool)} ({query} and {blamed})"

    def of_others(query: str) -> str:
        return f"avg {by(*s.pool)} " + block(f"{query} and {peers}\nunless {blamed}")

    def compared(query: str, relation: str, factor: float) -> str:
        return f"{of_blamed(query)}\n{relation} {factor} *\n{of_others(query)}"

    blamed, peers = (
        f"ignoring (budget, vantage) {x}" for x in (n.BLAMED_REPLICAS, n.REPLICA_JUDGED)
    )
    served, step = rate(f"{c.FIRST_TOKEN}_count"), n.REPLICA_STEP
    computed = "sum without (source) " + block(rate(c.PROMPT_TOKENS, 'source="computed"'))
    gave_up = "sum without (outcome) " + block(rate(c.REQUESTS, 'outcome="abandoned"'))
    ready = f'{n.REPLICAS}{{state="ready"}}'
    starting = f'present_over_time({n.REPLICAS}{{state="starting"}}[2m])'
    return [
        record(
            n.REPLICA_ARRIVALS,
            f"({served} + deriv({s.raw(c.WAITING)}[2m]) or {served})\n"
            f"+ ({gave_up} or 0 * {served})",
            "Those that it served, those by which its queue grew, and those that gave up.",
        ),
        record(step, f"{rate(f'{c.INTER_TOKEN}_sum')}\n/ ({rate(f'{c.INTER_TOKEN}_count')} > 0)"),
        cause(
            Cause.UNEVEN_ROUTING,
            "No replica can see these causes by itself. Those to blame get far more requests, and "
            "could serve an even share.",
            f"{compared(n.REPLICA_ARRIVALS, '>=', MARKEDLY)}\n"
            f"and avg {by(*s.pool)} ({n.REPLICA_ARRIVALS} and {peers})\n"
            f"<= {ROOM_TO_SHARE} * {of_blamed(served)}",
        ),
        cause(
            Cause.SLOW_REPLICA,
            "Their steps take longer, for no more work.",
            f"{compared(step, '>=', MARKEDLY)}\n"
            f"unless {compared(rate(c.OUTPUT_TOKENS), '>', ALIKE)}\n"
            f"unless {compared(computed, '>', ALIKE)}\n"
            f"unless {compared(n.REPLICA_ARRIVALS, '>=', MARKEDLY)}",
        ),
        cause(
            Cause.COLD_START,
            "A sixth fewer replicas serve than before, and one is starting.",
            f"avg_over_time({ready}[30m] offset 5m)\n>= {NOTICEABLY} * avg_over_time({ready}[2m])\n"
            f"and {on(*s.pool)} {starting}",
        ),
    ]
