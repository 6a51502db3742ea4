"""Warnings about how a model is serving."""

from ttft_exporter import catalogue as c
from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.diagnosis.changes import PREEMPTIONS_PER_REQUEST
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules import words
from ttft_exporter.generate.rules.alert import (
    AS_PERCENT,
    DURATION,
    END,
    MODEL,
    PERCENT,
    PLAIN,
    REPLICA,
    Alert,
    choice,
    lookup,
    matchers,
    plain,
)
from ttft_exporter.generate.rules.budget import MIN_BREACHES
from ttft_exporter.generate.rules.paging import MIN_SLOW_PROBES
from ttft_exporter.generate.rules.promql import (
    Grouping,
    Rule,
    block,
    by,
    count_of,
    either,
    labelled,
    on,
    over_time,
    per,
    record,
)
from ttft_exporter.model.phases import Phase

MIN_REQUESTS = 10  # in five minutes; a mean of fewer says little
PEER_FACTOR = 3
FAILING_SHARE, ABORTED_SHARE = 0.05, 0.25
USEFUL_HIT_RATIO = 0.2
_GATEWAY = f'phase="{Phase.GATEWAY}"'


def phase_limits(s: Grouping) -> list[Rule]:
    labels = (*s.pool, "vantage", "phase")
    limited = (
        f"count {by(*labels)} ({n.PHASE_BUDGETS})\n"
        f"== ignoring (phase) group_left () count {by(*s.pool, 'vantage')} ({n.BUDGET})"
    )
    limits = f"max {by(*labels)} ({n.PHASE_BUDGETS})\nand {block(limited)}"
    of_gateway = s.of_budget(f"max without (phase) ({s.raw(c.BUDGET_PHASE, _GATEWAY)})")
    outside = f'phase=~"{Phase.NETWORK}|{Phase.GATEWAY}|{Phase.COLD_START}|{Phase.DELIVERY}"'
    probed = per(
        s.rate(c.PROBE_PHASE_SECONDS, (*s.model, "phase"), outside),
        s.rate(f"{c.PROBE_FIRST_TOKEN}_count", s.model),
        "phase",
    )
    own = s.of_budget(s.raw(c.BUDGET_PHASE), c.OVERRUN)
    return [
        record(n.PHASE_BUDGETS, f"max {by(*s.judged, 'phase')} {block(own)}"),
        record(
            n.PHASE_LIMIT,
            f"max {by(*s.model, 'vantage', 'phase')} {block(limits)}",
            "A mean covers prompts of every size, so each of a model's budgets must have one.",
        ),
        record(
            n.PHASE_LIMIT,
            f"max {by(*s.model)} {block(of_gateway)}",
            vantage="gateway",
            phase=Phase.GATEWAY,
        ),
        record(n.PROBE_PHASE_MEAN, probed, vantage="client"),
    ]


def replica_means(s: Grouping) -> list[Rule]:
    def of_peers(rate: str) -> str:
        return f"(sum {by(*s.pool)} ({rate})\n- {on(*s.pool)} group_right () {rate})"

    seconds, count = n.REPLICA_TTFT_SECONDS, n.REPLICA_FIRST_TOKENS
    return [
        record(seconds, f"rate({s.raw(f'{c.FIRST_TOKEN}_sum')}[5m])"),
        record(count, f"rate({s.raw(f'{c.FIRST_TOKEN}_count')}[5m])"),
        record(
            n.PEERS_TTFT_MEAN,
            f"{of_peers(seconds)}\n/\n({of_peers(count)} >= {MIN_REQUESTS} / 300)",
            "For each replica, the mean TTFT of the rest of its pool.",
        ),
    ]


def service_warnings(s: Grouping) -> list[Alert]:
    made = (_slow_burn, _in_doubt, _phase, _cache, _kv, _slow_replica, _decode, _failing, _probe)
    return [make(s) for make in made]


def _busy(rate: str) -> str:
    return f"300 * {rate} >= {MIN_REQUESTS}"


def _slow_burn(_: Grouping) -> Alert:
    def over(window: str, limit: str) -> str:
        return f"{n.breach_ratio(window)} > {limit}"

    half = f"{n.PAGE_AT} / 2"
    lasting = (
        f"{over('30m', half)} > {n.ALLOWED}\nand {over('5m', half)}\n"
        f"and {count_of(n.BREACH_RATE, '30m')} >= {MIN_BREACHES - 0.5}"
    )
    return Alert(
        "TTFTBudgetSlowBurn",
        either(lasting, f"{n.SLOW_SPENDING} and {over('5m', n.ALLOWED)}"),
        "10m",
        "More requests miss the TTFT budget than the target allows, though too few to page.",
        f"{MODEL}: about {PERCENT} of requests missed the {plain('budget')} TTFT budget over half "
        "an hour or longer, as seen from the {{ $labels.vantage }}.",
        comment="The share is over half of page_at, or has long been over the target and still is.",
    )


def _in_doubt(s: Grouping) -> Alert:
    open_share = (
        f"{n.possible_ratio('1h')} > {n.ALLOWED}\n"
        f"unless {n.certain_ratio('1h')} > {n.ALLOWED}\n"
        f"unless {count_of(n.POSSIBLE_RATE, '30m')} < {MIN_BREACHES}"
    )
    open_phase = f'{n.possible_ratio("1h")}\nand {on(*s.judged)} {n.VERDICT}{{doubt=~".*phase"}}'
    least = lookup(n.certain_ratio("1h") + "{%s}", "$judged") + f" {{{{ value . | {AS_PERCENT} }}}}"
    flag = (
        f"{{{{- with query (printf `{c.BUCKET_ADVICE}{{%s}}` $pool) }}}} "
        f'{{{{ first . | label "advice" | {PLAIN} }}}}\n'
        "{{- else }} `ttft check` gives the flag that settles it.{{ end }}"
    )
    return Alert(
        "TTFTBudgetInDoubt",
        either(open_share, open_phase),
        "30m",
        "The engine's histogram buckets are too coarse to judge the TTFT budget.",
        matchers("pool", s.pool)
        + matchers("judged", s.judged)
        + f"{MODEL}: in the last hour between\n{least}{END} and {PERCENT} of requests missed the "
        f"{plain('budget')} TTFT budget. Alerts use an estimate, and may be wrong about that "
        f"share or about the phase.\n{flag}",
        comment="The bounds lie on both sides of the target, or leave the guilty phase open.",
    )


def _phase(s: Grouping) -> Alert:
    engine = f"{n.PHASE_MEAN} and {on(*s.pool)} {_busy(n.ATTRIBUTED_RATE)}"
    means = [labelled(engine, vantage="engine"), n.PROBE_PHASE_MEAN]
    if s.monitoring.gateways:
        means.append(labelled(f"{n.GATEWAY_PHASE_MEAN}{{{_GATEWAY}}}", vantage="gateway"))
    return Alert(
        "TTFTPhaseOverBudget",
        f"{block(either(*means))}\n> {on(*s.model, 'vantage', 'phase')} group_left ()\n"
        + n.PHASE_LIMIT,
        "15m",
        "A phase of TTFT is over its own budget on average.",
        f"{MODEL}: the {{{{ $labels.phase }}}} phase takes {DURATION} on average, which is over "
        "its budget.",
    )


def _cache(s: Grouping) -> Alert:
    cached, prompts = (
        f"sum {by(*s.pool)} ({over_time(n.PROMPT_TOKEN_RATE + source, '1d')})"
        for source in ('{source!="computed"}', "")
    )
    usual = f"{per(cached, prompts)} >= {USEFUL_HIT_RATIO}"
    return Alert(
        "TTFTCacheHitRatioFalling",
        f"{n.HIT_RATIO} < {block(usual)} / 2\nand {_busy(n.ATTRIBUTED_RATE)}",
        "15m",
        "The prefix cache's hit ratio has fallen to less than half of its usual level.",
        f"{MODEL}: {PERCENT} of prompt tokens come from a cache, which is less than half of "
        "the last day's average.",
    )


def _kv(s: Grouping) -> Alert:
    served = f"avg_over_time({n.FIRST_TOKEN_RATE}[5m])"
    preempting = f"({n.PREEMPTION_RATE} > 0) >= {PREEMPTIONS_PER_REQUEST} * {served}"
    full = f'{n.QUEUE_CAUSE}{{cause="{Cause.KV_CACHE_FULL}"}}'
    queued = f"avg_over_time({n.BACKLOG}[5m]) >= 1 and {on(*s.pool)} {full}"
    return Alert(
        "TTFTKVCachePressure",
        f"group {by(*s.pool)} {block(either(preempting, queued))}",
        "10m",
        "The KV cache is too small for the load.",
        f"{MODEL}: requests are being preempted, or are waiting while the KV cache is full.",
    )


def _slow_replica(s: Grouping) -> Alert:
    seconds, count = n.REPLICA_TTFT_SECONDS, n.REPLICA_FIRST_TOKENS
    budget = f'min {by(*s.pool)} ({n.BUDGET}{{vantage="engine"}})'
    return Alert(
        "TTFTReplicaSlow",
        f"{seconds} / {count}\n> {on(*s.pool)} group_left () {budget} / 4\n"
        f"> {PEER_FACTOR} * {n.PEERS_TTFT_MEAN}\nand {_busy(count)}",
        "15m",
        "One replica is much slower to the first token than the others.",
        f"{MODEL}: {REPLICA} has a mean TTFT of {DURATION}, more than {PEER_FACTOR} times that "
        "of the other replicas.",
        dashboard="ttft-replica",
        comment="Three times a few milliseconds hurts nobody, so it takes a quarter of the budget.",
    )


def _decode(s: Grouping) -> Alert:
    limit = f"max {by(*s.pool)} {block(s.of_budget(s.raw(c.BUDGET_PER_TOKEN)))}"
    return Alert(
        "TTFTDecodeSlow",
        f"{n.PER_TOKEN_MEAN} > {limit}",
        "15m",
        "Tokens after the first come more slowly than their budget allows.",
        f"{MODEL}: the mean time for each token is {DURATION}, which is over its budget.",
    )


def _failing(s: Grouping) -> Alert:
    def over(outcomes: str, limit: float) -> str:
        ended = f'{n.OUTCOME_RATE}{{outcome=~"{outcomes}"}}'
        share = per(ended, f"sum {by(*s.pool)} ({n.OUTCOME_RATE})", "outcome")
        return f"{share} > {limit}\nand {_busy(ended)}"

    return Alert(
        "TTFTRequestsFailing",
        either(over("error|rejected|timeout", FAILING_SHARE), over("aborted", ABORTED_SHARE)),
        "10m",
        "Requests end in errors, are rejected, or are aborted by their clients.",
        f"{MODEL}: {PERCENT} of requests {choice('$labels.outcome', words.OUTCOMES, 'fail')}.",
    )


def _probe(s: Grouping) -> Alert:
    def ended(*matchers: str) -> str:
        return f"increase({s.raw(c.PROBE_REQUESTS, *matchers)}[15m])"

    failures = ended('outcome!="ok"')
    failed, sent = (f"sum without (outcome) ({x})" for x in (failures, ended()))
    return Alert(
        "TTFTProbeFailing",
        f"{per(failed, sent)} > 0.5\nand {failed} >= {MIN_SLOW_PROBES - 0.5}",
        "2m",
        "Most probes get no first token.",
        f"{MODEL}: {PERCENT} of the probe {plain('target')}'s requests failed in 15 minutes"
        "{{ with or $labels.probe_location $labels.location }}"
        f", from {{{{ . | {PLAIN} }}}}{{{{ end }}}}.",
    )
