"""Warnings about how a model is serving."""

from ttft_exporter import catalogue as c
from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.alert import DURATION, MODEL, PERCENT, REPLICA, Alert
from ttft_exporter.generate.rules.budget import burning
from ttft_exporter.generate.rules.guilt import preempting
from ttft_exporter.generate.rules.paging import MIN_BREACHES, MIN_SLOW_PROBES
from ttft_exporter.generate.rules.promql import (
    Grouping,
    block,
    by,
    either,
    labelled,
    on,
    over_time,
    per,
)
from ttft_exporter.model.phases import Phase

SLOW_BURNS = (("1d", "2h", 3), ("3d", "6h", 1))
MIN_REQUESTS = 10  # in five minutes; a mean of fewer says little
PEER_FACTOR = 3
FAILING_SHARE, ABANDONED_SHARE = 0.05, 0.25
USEFUL_HIT_RATIO = 0.2


def service_warnings(s: Grouping) -> list[Alert]:
    made = (_slow_burn, _phase, _cache, _kv, _slow_replica, _decode, _failing, _probe)
    return [make(s) for make in made]


def _busy(rate: str) -> str:
    return f"300 * {rate} >= {MIN_REQUESTS}"


def _slow_burn(_: Grouping) -> Alert:
    return Alert(
        "TTFTBudgetSlowBurn",
        either(
            *(
                f"{burning(long, factor)}\nand {burning(short, factor)}\n"
                f"and {over_time(n.CERTAIN_COUNT, long)} >= {MIN_BREACHES - 0.5}"
                for long, short, factor in SLOW_BURNS
            )
        ),
        "1h",
        "The TTFT error budget is being spent faster than it lasts.",
        f"{MODEL}: at least {PERCENT} of requests have been over the {{{{ $labels.budget }}}} TTFT "
        "budget for hours, as seen from the {{ $labels.vantage }}.",
    )


def _phase(s: Grouping) -> Alert:
    labels = (*s.pool, "vantage", "phase")
    own = f"max {by(*s.judged, 'phase')} {block(s.of_budget(s.raw(c.BUDGET_PHASE), c.OVERRUN))}"
    # A mean covers prompts of every size, so each of the model's budgets must limit the phase.
    limited = (
        f"count {by(*labels)} {block(own)}\n"
        f"== ignoring (phase) group_left () count {by(*s.pool, 'vantage')} ({n.BUDGET})"
    )
    limits = f"max {by(*labels)} {block(own)}\nand {block(limited)}"
    outside = f'phase=~"{Phase.NETWORK}|{Phase.GATEWAY}|{Phase.COLD_START}|{Phase.DELIVERY}"'
    probed = per(
        s.rate(c.PROBE_PHASE_SECONDS, (*s.model, "phase"), outside),
        s.rate(f"{c.PROBE_FIRST_TOKEN}_count", s.model),
        "phase",
    )
    engine = f"{n.PHASE_MEAN} and {on(*s.pool)} {_busy(n.ATTRIBUTED_RATE)}"
    means = either(labelled(engine, vantage="engine"), labelled(block(probed), vantage="client"))
    over = [
        f"{block(means)}\n> {on(*s.model, 'vantage', 'phase')} group_left ()\n"
        f"max {by(*s.model, 'vantage', 'phase')} {block(limits)}"
    ]
    if s.monitoring.gateways:
        of_gateway = s.of_budget(f"max without (phase) ({s.raw(c.BUDGET_PHASE, _GATEWAY)})")
        slow = f"{n.GATEWAY_PHASE_MEAN}{{{_GATEWAY}}}\n> {on(*s.model)} group_left ()"
        over.append(
            labelled(block(f"{slow}\nmax {by(*s.model)} {block(of_gateway)}"), vantage="gateway")
        )
    return Alert(
        "TTFTPhaseOverBudget",
        either(*over),
        "15m",
        "A phase of TTFT is over its own budget on average.",
        f"{MODEL}: {{{{ $labels.phase }}}} takes {DURATION} on average, which is over its budget.",
    )


_GATEWAY = f'phase="{Phase.GATEWAY}"'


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
        "The prefix cache's hit ratio is under half its usual.",
        f"{MODEL}: {PERCENT} of prompt tokens come from a cache, under half the last day's share.",
    )


def _kv(s: Grouping) -> Alert:
    full = f'{n.QUEUE_CAUSE}{{cause="{Cause.KV_CACHE_FULL}"}}'
    queued = f"avg_over_time({n.BACKLOG}[5m]) >= 1 and {on(*s.pool)} {full}"
    return Alert(
        "TTFTKVCachePressure",
        f"group {by(*s.pool)} {block(either(preempting(), queued))}",
        "10m",
        "The KV cache is too small for the load.",
        f"{MODEL}: requests are being preempted, or are waiting while the KV cache is full.",
    )


def _slow_replica(s: Grouping) -> Alert:
    seconds, count = (f"rate({s.raw(f'{c.FIRST_TOKEN}_{x}')}[5m])" for x in ("sum", "count"))

    def of_peers(rate: str) -> str:
        return f"(sum {by(*s.pool)} ({rate}) - {on(*s.pool)} group_right () {rate})"

    mean = f"{seconds} / {count}"
    # Three times a few milliseconds hurts nobody.
    budget = f'min {by(*s.pool)} ({n.BUDGET}{{vantage="engine"}})'
    matters = f"{mean} > {on(*s.pool)} group_left () {budget} / 4"
    return Alert(
        "TTFTReplicaSlow",
        f"{mean}\n> {PEER_FACTOR} * {of_peers(seconds)} / {of_peers(count)}\n"
        f"and {matters}\nand {_busy(count)}\nand {_busy(of_peers(count))}",
        "15m",
        "One replica is much slower to the first token than its peers.",
        f"{MODEL}: {REPLICA} has a mean TTFT of {DURATION}, over {PEER_FACTOR} times its peers'.",
        dashboard="ttft-replica",
    )


def _decode(s: Grouping) -> Alert:
    limit = f"max {by(*s.pool)} {block(s.of_budget(s.raw(c.BUDGET_PER_TOKEN)))}"
    return Alert(
        "TTFTDecodeSlow",
        f"{n.INTER_TOKEN_MEAN} > {limit}",
        "15m",
        "Tokens after the first come more slowly than their budget allows.",
        f"{MODEL}: the mean time between tokens is {DURATION}, which is over its budget.",
    )


def _failing(s: Grouping) -> Alert:
    def over(outcomes: str, limit: float) -> str:
        ended = f'{n.OUTCOME_RATE}{{outcome=~"{outcomes}"}}'
        share = per(ended, f"sum {by(*s.pool)} ({n.OUTCOME_RATE})", "outcome")
        return f"{share} > {limit}\nand {_busy(ended)}"

    return Alert(
        "TTFTRequestsFailing",
        either(over("error|rejected|timeout", FAILING_SHARE), over("aborted", ABANDONED_SHARE)),
        "10m",
        "Requests end in errors, are rejected, or are given up by their clients.",
        f"{MODEL}: {PERCENT} of requests end as {{{{ $labels.outcome }}}}. TTFT does not count "
        "those that had no first token.",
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
        f"{MODEL}: {PERCENT} of the probe {{{{ $labels.target }}}}'s requests failed in 15 minutes"
        "{{ with $labels.location }}, from {{ . }}{{ end }}.",
    )
