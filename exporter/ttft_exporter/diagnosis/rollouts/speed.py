"""Compares what a prompt token and a decode step cost, with each side's traffic taken out."""

import math

from ttft_exporter.accounting.tally import Caveat
from ttft_exporter.accounting.workload import Work
from ttft_exporter.diagnosis.rollouts.findings import DECODE, PartResult, Ruling, Yardstick, judge
from ttft_exporter.diagnosis.rollouts.from_means import changes_of_means
from ttft_exporter.diagnosis.rollouts.intervals import Effect, log_ratio, measured, pooled
from ttft_exporter.diagnosis.rollouts.side import Block, Side
from ttft_exporter.diagnosis.rollouts.step_fit import (
    fit_steps,
    fitted_step_change,
    fitted_token_change,
)
from ttft_exporter.diagnosis.rollouts.traffic import TrafficRatio
from ttft_exporter.model.phases import Phase

# Attention doubles a prompt token's cost at no less than about this much context.
SHORTEST_DOUBLING = 16_000
# A prefill of fewer steps' time than this is mostly not its tokens' cost.
FEW_STEPS = 2.5
HINT_OF_BURSTS = 2.0  # less than is told of, as a few scrapes measure bursts only roughly
SEEMS_FASTER = 0.9  # times a step's cost before


def compare_speeds(before: Side, after: Side, tolerance: float) -> list[PartResult]:
    """Of prefill and of decode, where both sides have them."""
    old, new = before.whole, after.whole
    token, step = _cost_changes(before, after)
    found = []
    if (was := old.mean(Phase.PREFILL)) and (now := new.mean(Phase.PREFILL)):
        basis, result = Yardstick.PER_TOKEN, judge(token, tolerance)
        if result is Ruling.UNDECIDED and (whole := _whole_prefill(before, after, tolerance)):
            token, basis, result = whole, Yardstick.PER_REQUEST, judge(whole, tolerance)
        is_open = result is Ruling.UNDECIDED
        found.append(PartResult(Phase.PREFILL, result, was, now, token, basis, is_open))
    if old.gap and new.gap:
        is_open = (result := judge(step, tolerance)) is Ruling.UNDECIDED
        found.append(
            PartResult(DECODE, result, old.gap, new.gap, step, Yardstick.PER_STEP, is_open)
        )
    return found


def _whole_prefill(before: Side, after: Side, tolerance: float) -> Effect | None:
    """Stands in for the cost of a token where tokens are not counted, or hardly matter."""
    old, new = before.whole, after.whole
    if not TrafficRatio.of(old, new).is_alike:
        return None
    means = ([block.mean(Phase.PREFILL) for block in side.samples] for side in (before, after))
    whole = (logged := measured(log_ratio, next(means), next(means))) and logged.mapped(math.expm1)
    if not (old.computed and new.computed):
        return whole
    # A slower step or a preemption lengthens a short prefill too, so it can only be cleared.
    is_short = (old.mean(Phase.PREFILL) or 0) < FEW_STEPS * (old.gap or 0)
    return whole if is_short and judge(whole, tolerance) is Ruling.SAME else None


def is_swamped(before: Side, after: Side) -> bool:
    """An overloaded engine's steps are all full, so they say nothing of other traffic."""
    demand = TrafficRatio.of(before.whole, after.whole)
    return (demand.is_heavier and after.whole.is_overloaded) or (
        demand.is_lighter and before.whole.is_overloaded
    )


def _cost_changes(before: Side, after: Side) -> tuple[Effect | None, Effect | None]:
    """Means are sharp where the traffic is alike and smooth, and fits where it is not."""
    if is_swamped(before, after):
        return None, None
    fits = fit_steps(before), fit_steps(after)
    token, step = changes_of_means(before, after, fits)
    token = pooled([token, fitted := fitted_token_change(*fits)])
    step = pooled([step, fitted_step_change(*fits)])
    # A fit of the time between tokens does not depend on how prompts crowd each other.
    if token and _may_be_bursts(before, after, step) and not (fitted and fitted.low > 0):
        token = token._replace(low=min(token.low, 0.0))
    has_preempted = any(side.whole.work.get(Work.PREEMPTIONS) for side in (before, after))
    if not (step or has_preempted) and TrafficRatio.of(before.whole, after.whole).is_alike:
        step = measured(lambda a, b: log_ratio(a.gap, b.gap), before.samples, after.samples)
    if token:
        dearer = _attention(after.whole) - _attention(before.whole)
        token = Effect(token.estimate, token.low - max(dearer, 0), token.high - min(dearer, 0))
        token = token.mapped((_lost_hits(before, after) - _lost_hits(after, before)).__add__)
    return token and token.mapped(math.expm1), step and step.mapped(math.expm1)


def _may_be_bursts(before: Side, after: Side, step: Effect | None) -> bool:
    """Scrapes cannot show how tight bursts are, so bursts can explain any rise in prefill.

    They may not show at all. But dearer prompts hold up other requests' tokens for longer, and
    crowded ones do not, so then the steps seem to have become faster.
    """
    if before.has_fine_gauges and after.has_fine_gauges:
        return False
    seems_faster = step is not None and step.estimate < math.log(SEEMS_FASTER)
    return seems_faster or TrafficRatio.of(before.whole, after.whole).bursts > HINT_OF_BURSTS


def _attention(block: Block) -> float:
    """The most that it adds to a computed token's cost, as a logarithm."""
    prompt = block.work.prompt_tokens or 0.0
    return math.log1p(max(prompt - (block.computed or 0.0) / 2, 0.0) / SHORTEST_DOUBLING)


def _lost_hits(caching: Side, other: Side) -> float:
    """A cold cache is the traffic's doing, but one that is switched off is the engine's."""
    is_off = Caveat.CACHE_OFF in other.tally.caveats - caching.tally.caveats
    return -math.log1p(-(caching.whole.work.hit_ratio or 0.0)) if is_off else 0.0
