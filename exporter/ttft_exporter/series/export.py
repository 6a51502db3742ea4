"""One model's tally as Prometheus series."""

from collections.abc import Iterable
from functools import cache

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.steps import Blocker, Discard
from ttft_exporter.accounting.tally import (
    LADDERS,
    PHASE_LADDER,
    PROMPT_SIZES,
    TAIL_THRESHOLDS,
    Judged,
    Ladder,
    Prefills,
    Split,
    Tally,
    Total,
)
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import Phase, in_order
from ttft_exporter.model.readings import OUTCOMES, TOKEN_SOURCES, Count, Timer
from ttft_exporter.model.status import Gauges
from ttft_exporter.series.families import Families as Families
from ttft_exporter.series.families import Labels as Labels

TIMERS = {
    Timer.FIRST_TOKEN: c.FIRST_TOKEN,
    Timer.INTER_TOKEN: c.INTER_TOKEN,
    Timer.DURATION: c.REQUEST_DURATION,
}
COUNTS = {
    Count.ARRIVALS: c.ARRIVALS,
    Count.OUTPUT_TOKENS: c.OUTPUT_TOKENS,
    Count.PREEMPTIONS: c.PREEMPTIONS,
    Count.FINISHED_PROMPT_TOKENS: c.FINISHED_PROMPT_TOKENS,
    Count.FINISHED_COMPUTED_TOKENS: c.FINISHED_COMPUTED_TOKENS,
    Count.FINISHED_OUTPUT_TOKENS: c.FINISHED_OUTPUT_TOKENS,
    Count.STEPS: c.STEPS,
    Count.RENDER_SECONDS: c.RENDER_SECONDS,
}
GPU_TOTALS = {Total.GPU_WATCHED_SECONDS: c.GPU_WATCHED, Total.GPU_THROTTLED_SECONDS: c.GPU_SLOWED}
TOTALS = {
    Total.DECODE_SECONDS: c.DECODE_SECONDS,
    Total.WAITING_SECONDS: c.WAITING_SECONDS,
    Total.DEFERRED_SECONDS: c.DEFERRED_SECONDS,
}


@cache
def bound_label(bound: float) -> str:
    return f"{bound:g}".replace("inf", "+Inf")


def add_budgets(out: Families, budgets: Iterable[Budget]) -> None:
    for budget in budgets:
        out.add(c.BUDGET, [budget.name], budget.ttft)
        out.add(c.BUDGET_TARGET, [budget.name], budget.target)
        out.add(c.BUDGET_PAGE_AT, [budget.name], budget.paging_share)
        out.add(c.BUDGET_PER_TOKEN, [budget.name], budget.per_token)
        for phase, seconds in budget.phases.items():
            out.add(c.BUDGET_PHASE, [budget.name, phase], seconds)


def add_totals(out: Families, labels: Labels, tally: Tally) -> None:
    for timer, ladder in tally.timers.items():
        out.add_histogram(TIMERS[timer], labels, LADDERS[timer], ladder)
    for count, metric in COUNTS.items():
        out.add(metric, labels, tally.counts.get(count))
    for total, metric in TOTALS.items():
        out.add(metric, labels, tally.totals.get(total))
    for outcome in OUTCOMES:
        out.add(c.REQUESTS, [*labels, outcome], tally.counts.get(outcome))
    for source in TOKEN_SOURCES:
        out.add(c.PROMPT_TOKENS, [*labels, source], tally.counts.get(source))
    for blocker in Blocker if tally.blocked else ():
        out.add(c.BLOCKED_SECONDS, [*labels, blocker], tally.blocked.get(blocker, 0))
    if tally.split.phases:
        _add_split(out, labels, tally)


def add_judged(
    out: Families,
    labels: Labels,
    budget: Budget,
    judged: Judged,
    phases: Iterable[Phase],
    vantage: str = "engine",
) -> None:
    labels = [*labels, budget.name, vantage]
    out.add(c.BUDGET_REQUESTS, labels, judged.requests)
    out.add(c.BREACHES, labels, judged.breaches)
    out.add(c.CERTAIN_BREACHES, labels, judged.certain)
    out.add(c.POSSIBLE_BREACHES, labels, judged.possible)
    out.add(c.SLOW_REQUESTS, labels, judged.slow.requests)
    for phase in phases:
        out.add(c.OVERRUN, [*labels, phase], judged.overruns.get(phase, 0))
        if vantage == "engine":  # a probe's times are exact
            out.add(c.OVERRUN_MARGIN, [*labels, phase], judged.margins.get(phase, 0))
        out.add(c.SLOW_PHASE_SECONDS, [*labels, phase], judged.slow.phases.get(phase, 0))


def add_details(out: Families, labels: Labels, tally: Tally) -> None:
    """What records give. It starts at zero as soon as records are expected."""
    for phase in in_order({**tally.split.phases, **dict.fromkeys(tally.phase_times, 0.0)}):
        ladder = tally.phase_times.get(phase, Ladder())
        out.add_histogram(c.PHASE_DURATION, [*labels, phase], PHASE_LADDER, ladder)
    for size in PROMPT_SIZES:
        sized, row = [*labels, bound_label(size)], tally.by_prompt.get(size, Prefills())
        out.add(c.SIZED_SECONDS, sized, row.seconds)
        out.add(c.SIZED_REQUESTS, sized, row.requests)
        out.add(c.SIZED_TOKENS, sized, row.tokens)


def add_gauges(out: Families, labels: Labels, gauges: Gauges) -> None:
    out.add(c.WAITING, labels, gauges.waiting)
    out.add(c.DEFERRED, labels, gauges.deferred)
    out.add(c.RUNNING, labels, gauges.running)
    out.add(c.KV_USAGE, labels, gauges.kv_usage)
    out.add(c.LONGEST_WAIT, labels, None if gauges.waiting is None else gauges.longest_wait)
    if gauges.bucket_advice:
        out.add(c.BUCKET_ADVICE, [*labels, gauges.bucket_advice.as_label()], 1)


def _add_split(out: Families, labels: Labels, tally: Tally) -> None:
    phases = in_order(tally.split.phases)
    out.add(c.ATTRIBUTED, labels, tally.split.requests)
    out.add(c.EXACT, labels, tally.totals.get(Total.EXACT_REQUESTS, 0))
    for phase, seconds in phases.items():
        out.add(c.PHASE_SECONDS, [*labels, phase], seconds)
    for reason in Discard:
        out.add(c.DISCARDED, [*labels, reason], tally.discarded.get(reason, 0))
    tail = Split()
    for threshold in reversed(TAIL_THRESHOLDS):
        tail.merge(tally.bands.get(threshold, Split()))
        over = [*labels, bound_label(threshold)]
        out.add(c.TAIL_REQUESTS, over, tail.requests)
        for phase in phases:
            out.add(c.TAIL_PHASE_SECONDS, [*over, phase], tail.phases.get(phase, 0))
