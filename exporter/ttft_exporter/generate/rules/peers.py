"""What takes several replicas to see: which are to blame, and two causes of a queue."""

from ttft_exporter import catalogue as c
from ttft_exporter.diagnosis.advice import Cause, advise
from ttft_exporter.diagnosis.changes import MARKEDLY, NOTICEABLY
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

    served = f"rate({s.raw(f'{c.FIRST_TOKEN}_count')}[2m])"
    blamed, peers = (
        f"ignoring (budget, vantage) {x}" for x in (n.BLAMED_REPLICAS, n.REPLICA_JUDGED)
    )
    by_the_others = block(f"{served} and {peers}\nunless {blamed}")
    ready = f'{n.REPLICAS}{{state="ready"}}'
    starting = f'present_over_time({n.REPLICAS}{{state="starting"}}[2m])'
    return [
        cause(
            Cause.UNEVEN_ROUTING,
            "No replica can see these two causes by itself. Those to blame get far more requests.",
            f"avg {by(*s.pool)} ({served} and {blamed})\n>= {MARKEDLY} *\n"
            f"avg {by(*s.pool)} {by_the_others}",
        ),
        cause(
            Cause.COLD_START,
            "A sixth fewer replicas serve than before, and one is starting.",
            f"avg_over_time({ready}[30m] offset 5m)\n>= {NOTICEABLY} * avg_over_time({ready}[2m])\n"
            f"and {on(*s.pool)} {starting}",
        ),
    ]
