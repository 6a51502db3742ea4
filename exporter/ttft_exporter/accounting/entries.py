"""How steps and estimated requests are entered in a tally."""

from ttft_exporter.accounting.estimates.placement import (
    count_over,
    envelope,
    likely_over,
    place,
    recount,
)
from ttft_exporter.accounting.steps import Load, Step
from ttft_exporter.accounting.tally import LADDERS, Caveat, Tally, Total
from ttft_exporter.accounting.workload import Work
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import Phases
from ttft_exporter.model.readings import Histogram, Timer
from ttft_exporter.model.sums import known

# Without buckets, the mean of more requests than this says nothing of their spread.
MAX_UNBUCKETED = 10


def enter_step(tally: Tally, step: Step) -> None:
    """All of a step that no record could improve on."""
    tally.counts.merge(step.counts)
    tally.discarded.merge(step.discarded)
    if step.first_tokens is not None:
        _enter_timer(tally, Timer.FIRST_TOKEN, step.first_tokens)
        if len(step.first_tokens.bounds) == 1 and step.first_tokens.count > MAX_UNBUCKETED:
            tally.caveats.add(Caveat.NO_BUCKETS)
    if step.inter_token is not None:
        _enter_timer(tally, Timer.INTER_TOKEN, step.inter_token)
    if step.durations is not None:
        _enter_timer(tally, Timer.DURATION, step.durations)
    if step.decode_seconds is not None:
        tally.totals.add(Total.DECODE_SECONDS, step.decode_seconds)
        tally.totals.add(Total.DECODED_REQUESTS, step.finished.requests if step.finished else 0)
    caveats = {
        Caveat.APPROXIMATE_SPLIT: step.finished and step.finished.approximate,
        Caveat.DECODE_ESTIMATED: step.finished and step.finished.durations is None,
        Caveat.CACHE_ESTIMATED: step.cache_estimated,
        Caveat.LACKS_A_TIMER: step.lacks_a_timer,
        Caveat.CACHE_OFF: step.prefix_caching is False,
    }
    tally.caveats |= {caveat for caveat, holds in caveats.items() if holds}
    _enter_load(tally, step.load)


def enter_quantiles(tally: Tally, first_tokens: Histogram, sign: int = 1) -> None:
    """A sign of -1 takes the same estimate back."""
    for value, requests in place(first_tokens):
        tally.first_tokens.add(value, sign * requests)
    for least, most, requests in envelope(first_tokens):
        tally.first_tokens.add_range(least, most, sign * requests)


def enter_breaches(
    tally: Tally, first_tokens: Histogram, budget: Budget, sign: int = 1, likely: int | None = None
) -> None:
    """`likely` is how many were over, from a caller that knows more than this one histogram."""
    if likely is None:
        likely = likely_over(first_tokens, budget.ttft)
    counts = (first_tokens.count, likely, *count_over(first_tokens, budget.ttft))
    tally.budgets[budget.name].count(*(sign * count for count in counts))


def enter_finished(
    tally: Tally, phases: Phases, requests: float, budget: Budget, ttft: float | None = None
) -> None:
    """Requests that each had these phases: their place in the tail, and their overruns."""
    ttft = sum(phases.values()) if ttft is None else ttft
    tally.add_finished(ttft, phases, requests)
    if ttft > budget.ttft:
        judged = tally.budgets[budget.name]
        judged.slow.add(phases, requests)
        judged.overruns.merge(budget.overruns(phases), requests)


def enter_gauges(tally: Tally, load: Load) -> None:
    """Only a wait for this engine says what this engine is short of."""
    if load.running and load.kv_usage and load.seconds:
        tally.totals.add(Total.BUSY_SECONDS, load.seconds)
        tally.totals.add(Total.RUNNING_SECONDS, load.seconds * load.running)
        tally.totals.add(Total.KV_SECONDS, load.seconds * load.kv_usage)
    waited = load.capacity_seconds
    if not (load.waiting and load.waiting_seconds and waited):
        return
    depth = load.waiting * waited / load.waiting_seconds
    tally.totals.add(Total.CAPACITY_WAIT_SECONDS, waited)
    tally.totals.add(Total.CAPACITY_WAIT_BY_DEPTH, waited * depth)
    if load.running is not None:
        tally.waiting_by_running.add(int(load.ceiling or load.running), waited)
    if load.kv_usage is not None:
        tally.totals.add(Total.WAIT_WITH_KV_SECONDS, waited)
        tally.totals.add(Total.WAIT_BY_KV_USAGE, waited * load.kv_usage)


def _enter_timer(tally: Tally, timer: Timer, histogram: Histogram) -> None:
    ladder = tally.timers[timer]
    ladder.counts.merge(recount(histogram, LADDERS[timer], finely=timer is Timer.FIRST_TOKEN))
    ladder.total += max(histogram.total, 0.0)


def _enter_load(tally: Tally, load: Load) -> None:
    if load.stalled_seconds is not None:
        tally.totals.add(Total.STALLED_SECONDS, load.stalled_seconds)
    if load.waiting_seconds is None:
        return
    tally.totals.add(Total.WAITING_SECONDS, load.waiting_seconds)
    if load.deferred_seconds is not None:
        tally.totals.add(Total.DEFERRED_SECONDS, load.deferred_seconds)
    tally.blocked.merge(load.blocked)
    for rank, (waited, started) in load.ranks.items():
        own = known({Work.WAITING_SECONDS: waited, Work.REQUESTS: started})
        tally.ranks[f"rank {rank}"].merge(own)
    enter_gauges(tally, load)
