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

_BLAMED, _PEERS = (
    f"ignoring (budget, vantage, measure) {name}" for name in (n.BLAMED_REPLICAS, n.REPLICA_JUDGED)
)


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


def work(s: Grouping) -> list[Rule]:
    def rate(name: c.Metric | str, *matchers: str) -> str:
        return f"rate({s.raw(name, *matchers)}[2m])"

    served, gaps = rate(f"{c.FIRST_TOKEN}_count"), rate(f"{c.INTER_TOKEN}_count")
    gave_up = "sum without (outcome) " + block(rate(c.REQUESTS, 'outcome="abandoned"'))
    computed = "sum without (source) " + block(rate(c.PROMPT_TOKENS, 'source="computed"'))
    mean = f"avg {by(*s.pool, 'measure')}"
    return [
        record(
            n.REPLICA_WORK,
            f"({served} + deriv({s.raw(c.WAITING)}[2m]) or {served})\n"
            f"+ ({gave_up} or 0 * {served})",
            "Those that it served, those by which its queue grew, and those that gave up.",
            measure="arrivals",
        ),
        record(n.REPLICA_WORK, rate(c.OUTPUT_TOKENS), measure="output_tokens"),
        record(n.REPLICA_WORK, computed, measure="computed_tokens"),
        record(n.REPLICA_WORK, f"{rate(f'{c.INTER_TOKEN}_sum')}\n/ ({gaps} > 0)", measure="step"),
        record(
            n.BLAMED_WORK,
            f"{mean} ({n.REPLICA_WORK} and {_BLAMED})\n/ {mean} "
            + block(f"{n.REPLICA_WORK} and {_PEERS}\nunless {_BLAMED}"),
            "The replicas that are to blame, against the others.",
        ),
    ]


def fleet_causes(s: Grouping) -> list[Rule]:
    def cause(name: Cause, comment: str, query: str) -> Rule:
        said = {"cause": name, "advice": advise(Phase.QUEUE, name, None)}
        return record(n.FLEET_CAUSE, f"group {by(*s.pool)} {block(query)}", comment, **said)

    mean, pool = f"avg {by(*s.pool)}", on(*s.pool)
    first_tokens = s.raw(f"{c.FIRST_TOKEN}_count")
    served = f"(rate({first_tokens}[1m]) or rate({first_tokens}[2m]))"
    is_uneven = f'{n.BLAMED_WORK}{{measure="arrivals"}} >= {MARKEDLY}'
    ready = f'{n.REPLICAS}{{state="ready"}}'
    starting = f'present_over_time({n.REPLICAS}{{state="starting"}}[2m])'
    return [
        cause(
            Cause.UNEVEN_ROUTING,
            "No replica can see these causes by itself. Those to blame get far more requests, and "
            "could serve an even share.",
            f"{is_uneven}\n"
            f'and {pool} {mean} ({n.REPLICA_WORK}{{measure="arrivals"}} and {_PEERS})\n'
            f"<= {ROOM_TO_SHARE} * {mean} ({served} and {_BLAMED})",
        ),
        cause(
            Cause.SLOW_REPLICA,
            "Their steps take longer, for no more work.",
            f'{n.BLAMED_WORK}{{measure="step"}} >= {MARKEDLY}\n'
            f'unless {pool} {n.BLAMED_WORK}{{measure=~".*_tokens"}} > {ALIKE}\n'
            f"unless {pool} {is_uneven}",
        ),
        cause(
            Cause.COLD_START,
            "A sixth fewer replicas serve than before, and one is starting.",
            f"avg_over_time({ready}[30m] offset 5m)\n>= {NOTICEABLY} * avg_over_time({ready}[2m])\n"
            f"and {pool} {starting}",
        ),
    ]
