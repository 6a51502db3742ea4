"""The guilty phase, and a queue's cause where the evidence singles one out, as `explain` judges."""

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.entries import KV_FULL, KV_ROOMY
from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.diagnosis.causes import FEW_SLOTS, LONG_STEP_SECONDS
from ttft_exporter.diagnosis.changes import PREEMPTIONS_PER_REQUEST
from ttft_exporter.diagnosis.pressure import MOSTLY
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.promql import (
    HELD_FOR,
    Grouping,
    Rule,
    block,
    by,
    either,
    labelled,
    lately,
    on,
    over_time,
    per,
    record,
)
from ttft_exporter.model.phases import Phase

LONG_PROMPT_TOKENS = 512  # computed, on average
MIN_BACKLOG = 2


def split(s: Grouping) -> list[Rule]:
    return [
        record(n.ATTRIBUTED_RATE, s.rate(c.ATTRIBUTED, s.pool)),
        record(n.PHASE_RATE, s.rate(c.PHASE_SECONDS, (*s.pool, "phase"))),
        record(n.PHASE_MEAN, per(n.PHASE_RATE, n.ATTRIBUTED_RATE, "phase")),
        record(n.PREEMPTION_RATE, s.rate(c.PREEMPTIONS, s.pool)),
    ]


def overrun(s: Grouping) -> list[Rule]:
    whole = f"sum without (phase) ({n.OVERRUN})"
    return [
        record(n.SLOW_RATE, s.rate(c.SLOW_REQUESTS, s.judged)),
        record(n.OVERRUN, s.rate(c.OVERRUN, (*s.judged, "phase"))),
        record(n.OVERRUN_SHARE, per(n.OVERRUN, whole, "phase")),
    ]


def guilty_phase(s: Grouping) -> list[Rule]:
    """`basis` says what the phase rests on."""
    # The split comes at the finish, so it can trail an incident by a whole decode.
    # Both sides are a rate(), which is too low alike while the series are under 5 minutes old.
    finished = f"2 * {n.SLOW_RATE} > {s.rate(c.CERTAIN_BREACHES, s.judged)} and {n.JUDGED_RATE} > 0"
    # Too few to break the budget are not the incident: those who queue may all be giving up.
    until_split = f"unless ({finished} and {n.certain_ratio('5m')} > {n.ALLOWED})"
    early = f"{long_queue(s)}\n{until_split}"
    largest = f"topk {by(*s.judged)} (1, {n.OVERRUN_SHARE} > 0)"
    # A failed scrape hides the backlog but not these rates, which alone could name another phase.
    in_doubt = f"{lately(n.LONG_QUEUE, HELD_FOR)}\n{until_split}"
    seen = f"and {on(*s.judged)} {block(f'{n.BUDGET} unless {block(in_doubt)}')}"
    unsplit = labelled(n.BUDGET, phase=Phase.UNATTRIBUTED)
    sources = [
        labelled(block(early), phase=Phase.QUEUE, basis="backlog"),
        labelled(f"{largest} {seen} unless {unsplit}", basis="overrun"),
    ]
    if s.monitoring.gateways:
        # A gateway has no tail of its own, so only a phase that is most of the mean is named.
        mostly = (
            f"{n.GATEWAY_PHASE_MEAN} >= ignoring (phase) group_left () {MOSTLY} * {n.GATEWAY_MEAN}"
        )
        slow = f'avg_over_time({n.CERTAIN_RATE}[5m]) > 0 and {n.BUDGET}{{vantage="gateway"}}'
        joined = f"({slow})\n* {on(*s.model)} group_left (phase)\n({mostly})"
        sources.append(labelled(joined, basis="mean"))
    first = f"\nor {on(*s.judged)}\n".join(sources)
    return [
        record(n.LONG_QUEUE, f"group {by(*s.judged)} {block(long_queue(s, MIN_BACKLOG))}"),
        record(n.GUILTY, f"group {by(*s.judged, 'phase', 'basis')} {block(first)}"),
    ]


def long_queue(s: Grouping, least: int = 1) -> str:
    """The budgets that the queue alone breaks."""
    # A budget for short prompts says nothing of a queue that only long ones use.
    in_use = (
        f"{over_time(n.JUDGED_RATE, '1h')} > 0\n"
        f"or {n.BUDGET} == {on(*s.pool, 'vantage')} group_left () "
        f"max {by(*s.pool, 'vantage')} ({n.BUDGET})"
    )
    return (
        f'{n.BUDGET}{{vantage="engine"}} < {on(*s.pool)} group_left () {n.QUEUE_WAIT}\n'
        f"and {on(*s.pool)} {n.BACKLOG} >= {least}\nand {block(in_use)}"
    )


def preempting() -> str:
    served = f"avg_over_time({n.FIRST_TOKEN_RATE}[5m])"
    return f"({n.PREEMPTION_RATE} > 0) >= {PREEMPTIONS_PER_REQUEST} * {served}"


def queue_cause(s: Grouping) -> list[Rule]:
    kv, running = s.raw(c.KV_USAGE), s.raw(c.RUNNING)
    ceiling = f"max_over_time({running}[5m])"
    # The gauge is read after a step's finishes and before their slots are filled again, so
    # it may be one short of the ceiling, or a tenth.
    at_ceiling = f"({running} > 0) + clamp_min({running} / 9, 1) >= {ceiling}"
    # With a replica idling meanwhile it is the routing, or a slow replica, rather than the slots.
    idle_peer = (
        f"min {by(*s.pool)} ({running} and {n.REPLICA_BACKLOG} == 0)"
        f" < max {by(*s.pool)} ({running}) / 2"
    )
    signs = {
        "kv_known": kv,
        "kv_full": f"{kv} >= {KV_FULL}",
        "kv_roomy": f"{kv} <= {KV_ROOMY}",
        "slots_full": f"{at_ceiling}\nunless {on(*s.pool)} {idle_peer}",
    }
    by_sign = either(
        *(
            labelled(f"sum {by(*s.pool)} ({n.REPLICA_BACKLOG} and {block(where)})", sign=sign)
            for sign, where in signs.items()
        )
    )

    def mostly(sign: str) -> str:
        part, whole = (
            over_time(f'{n.BACKLOG_BY_SIGN}{{sign="{x}"}}', "5m") for x in (sign, "kv_known")
        )
        return f"{part} / ignoring (sign) ({whole} > 0) >= {MOSTLY}"

    stalled = f'present_over_time({n.REPLICAS}{{state="stalled"}}[5m])'
    clear = f"\nunless {on(*s.pool)} ({preempting()} or {stalled})"
    waited = over_time(f'{n.BACKLOG_BY_SIGN}{{sign="kv_known"}}', "5m")
    overhead, prefill = (f'{{phase="{phase}"}}' for phase in (Phase.OVERHEAD, Phase.PREFILL))
    computed = s.rate(c.PROMPT_TOKENS, s.pool, 'source="computed"')
    # No step is much longer than a prefill. And a starved host has long steps with short prompts.
    long_steps = (
        f"{n.PHASE_MEAN}{overhead} >= {LONG_STEP_SECONDS}\n"
        f"<= ignoring (phase) 4 * {n.PHASE_MEAN}{prefill}\n"
        f"and {on(*s.pool)} {computed} >= {LONG_PROMPT_TOKENS} * {n.ATTRIBUTED_RATE}"
    )
    # A running count this low can look like a limit when it is only a few long prompts.
    only_prefilling = (
        f"{n.PHASE_RATE}{prefill} >= {on(*s.pool)} {MOSTLY} * count {by(*s.pool)} ({running})\n"
        f"and {on(*s.pool)} max {by(*s.pool)} ({ceiling}) < {FEW_SLOTS}"
    )
    slots = f"{mostly('slots_full')}\nand {mostly('kv_roomy')}\nand {on(*s.pool)} {running}{clear}"
    causes = {
        Cause.KV_CACHE_FULL: either(
            mostly("kv_full"), f"{preempting()} unless {mostly('kv_roomy')}"
        ),
        Cause.LONG_STEPS: f"{long_steps}\nand {on(*s.pool)} {waited} > 0{clear}",
        Cause.SLOTS_FULL: f"{slots}\nunless {on(*s.pool)} {block(only_prefilling)}",
    }
    first = f"\nor {on(*s.pool)}\n".join(labelled(block(q), cause=x) for x, q in causes.items())
    return [
        record(n.BACKLOG_BY_SIGN, by_sign),
        record(n.QUEUE_CAUSE, f"group {by(*s.pool, 'cause')} {block(first)}"),
    ]
