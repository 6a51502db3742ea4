"""Finds what a token and a step cost from mean prefill time and the mean time between tokens.

The two means give the two costs once it is known how much requests hold each other up, which no
engine says. So every plausible account of that is tried, and weighed by how well it fits, and the
interval covers their answers. The more alike the two sides' traffic is, the less they disagree.
"""

import itertools
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from ttft_exporter.accounting.tally import LADDERS, Ladder
from ttft_exporter.accounting.workload import Work, Workload
from ttft_exporter.diagnosis.rollouts.intervals import (
    CONFIDENCE,
    Effect,
    jackknife_variance,
    measured,
)
from ttft_exporter.diagnosis.rollouts.side import Block, Side, decoding, is_queueing
from ttft_exporter.diagnosis.rollouts.step_fit import StepFit
from ttft_exporter.diagnosis.rollouts.traffic import TrafficRatio
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Timer

FULLEST_LOAD = 0.97
# An account that leaves a prompt's tokens less of its prefill than this is all noise.
LEAST_OWN_SHARE = 0.1
# Where no time between tokens is given, a step is taken to cost at most this many prompt tokens.
STEP_TOKENS = 400
# Bursts crowd prompts more than any account allows: by up to this much of a rise in their load.
UNACCOUNTED = 0.4


class Crowding(NamedTuple):
    """How much other prompts add to a prefill, as a multiple of the prompt's own cost."""

    strength: float
    power: int  # 0: they come in clumps; 1: it waits for a step under way; 2: they share its step

    def at(self, load: float) -> float:
        return self.strength * load**self.power / (1 - load**self.power if self.power else 1)


class Account(NamedTuple):
    steps: float  # that a prefill takes besides its tokens; more than 1 with async scheduling
    crowding_before: Crowding
    crowding_after: Crowding
    felt: float  # the share of the prompts' time that holds up other requests' tokens
    context: float  # the share of the first side's decode step that grows with the batch


class _Means(NamedTuple):
    prefill: float
    gap: float  # 0 if unknown
    tokens: float  # computed for each request
    rate: float  # computed each second
    batch: float


class _Seen(NamedTuple):
    """A share as a side's own fit gave it."""

    value: float
    variance: float

    def misfit(self, supposed: float) -> float:
        return (self.value - supposed) ** 2 / self.variance


_CROWDINGS = (
    *(Crowding(strength, 0) for strength in (0, 0.25, 0.5, 1, 2)),
    *(Crowding(strength, 1) for strength in (0.25, 0.5, 1)),
    *(Crowding(strength, 2) for strength in (0.5, 1, 2, 3)),
)
_TAIL = (1 - CONFIDENCE) / 2
_STEPS = (1.0, 1.5, 2.0)
_CONTEXTS = tuple(share / 20 for share in range(15))


def changes_of_means(
    before: Side, after: Side, fits: Sequence[Sequence[StepFit]]
) -> tuple[Effect | None, Effect | None]:
    """In a prompt token's cost and in a step's, as logarithms of ratios. `fits` is by side."""
    old, new = ([_means(block) for block in side.samples] for side in (before, after))
    if not (old[0] and new[0]):
        return None, None
    seen = [_seen(own) for own in fits]
    scored = [
        (misfit, account)
        for account in _accounts(before, after)
        if (misfit := _misfit(account, old[0], new[0], seen)) is not None
    ]
    best = min((misfit for misfit, _ in scored), default=0.0)
    weights = {account: math.exp((best - misfit) / 2) for misfit, account in scored}
    token = _over(weights, _token_change, old, new)
    heavier = UNACCOUNTED * math.log(new[0].rate / old[0].rate)
    token = token and token.widened(max(heavier, 0), max(-heavier, 0))
    return token, _over(weights, _step_change, old, new)


def _means(block: Block) -> _Means | None:
    # What is computed again after a preemption is in no count.
    work = block.work
    if work.get(Work.PREEMPTIONS):
        work = Workload.sum(span for span in block.spans if not span.get(Work.PREEMPTIONS))
    calm = Block(work)
    prefill = work.ratio(Work.PREFILL_SECONDS, Work.FINISHED)
    rate = work.ratio(Work.COMPUTED_TOKENS, Work.SECONDS)
    if not (prefill and calm.computed and rate):
        return None
    return _Means(prefill, calm.gap or 0.0, calm.computed, rate, calm.batch)


def _seen(fits: Sequence[StepFit]) -> tuple[_Seen, _Seen] | None:
    if not fits:
        return None
    prompts, *other_prompts = (fit.prompts_share for fit in fits)
    context, *other_contexts = (fit.context_share for fit in fits)
    # Both are rougher than chance alone would make them, most of all in a small batch.
    unfelt = 1 / (1 + decoding(fits[0].block.work)) ** 2
    return (
        _Seen(prompts, jackknife_variance(other_prompts) + (0.01 + 0.1 * prompts + unfelt) ** 2),
        _Seen(context, jackknife_variance(other_contexts) + (0.05 + unfelt) ** 2),
    )


def _accounts(before: Side, after: Side) -> Iterator[Account]:
    sides, ratio = (before, after), TrafficRatio.of(before.whole, after.whole)
    works = [side.whole.work for side in sides]
    pairs = [(crowding, crowding) for crowding in _CROWDINGS]
    felt: Sequence[float] = (1.0,) if min(map(decoding, works)) >= 1 else (0.0, 0.5, 1.0)
    # With a queue, the scheduler decides which prompts share a step.
    if any(map(is_queueing, works)) or ratio.is_burstier or ratio.is_smoother:
        pairs = [(old, new) for old in _CROWDINGS for new in _CROWDINGS]
    elif all(map(_served_singly, sides)):
        pairs, felt = pairs[:1], (0.0,)
    for steps, pair, share, context in itertools.product(_STEPS, pairs, felt, _CONTEXTS):
        yield Account(steps, *pair, share, context)


def _served_singly(side: Side) -> bool:
    """No time between two tokens was long enough to have held part of another's prompt."""
    gaps = side.tally.timers.get(Timer.INTER_TOKEN, Ladder()).counts
    bounds = (LADDERS[Timer.INTER_TOKEN][index] for index, count in gaps.items() if count)
    is_short = max(bounds, default=math.inf) < (side.whole.mean(Phase.PREFILL) or 0) / 8
    return is_short and decoding(side.whole.work) < 1


def _misfit(
    account: Account, before: _Means, after: _Means, seen: Sequence[tuple[_Seen, _Seen] | None]
) -> float | None:
    """None if this account cannot give both sides' means."""
    if not (loads := _loads(account, before, after)):
        return None
    later = 1 - (1 - account.context) / _batch_cost(account, before, after)
    return sum(
        own[0].misfit(load) + own[1].misfit(context)
        for own, load, context in zip(seen, loads, (account.context, later), strict=True)
        if own
    )


def _over(
    weights: Mapping[Account, float],
    change: Callable[[Account, _Means, _Means], float | None],
    before: Sequence[_Means | None],
    after: Sequence[_Means | None],
) -> Effect | None:
    def figure(account: Account, old: _Means | None, new: _Means | None) -> float | None:
        return change(account, old, new) if old and new else None

    found = ((figure(account, before[0], after[0]), account) for account in weights)
    if not (known := sorted((value, account) for value, account in found if value is not None)):
        return None
    below = list(itertools.accumulate(weights[account] for _, account in known))
    low, middle, high = (
        known[bisect_left(below, share * below[-1])] for share in (_TAIL, 0.5, 1 - _TAIL)
    )
    chance = measured(partial(figure, middle[1]), before, after)
    return chance and chance.widened(middle[0] - low[0], high[0] - middle[0])


def _token_change(account: Account, before: _Means, after: _Means) -> float | None:
    loads = _loads(account, before, after)
    return math.log(loads[1] / after.rate / (loads[0] / before.rate)) if loads else None


def _step_change(account: Account, before: _Means, after: _Means) -> float | None:
    if not (before.gap and after.gap and (loads := _loads(account, before, after))):
        return None
    prompts = (1 - account.felt * loads[1]) / (1 - account.felt * loads[0])
    return math.log(after.gap / before.gap * prompts / _batch_cost(account, before, after))


def _batch_cost(account: Account, before: _Means, after: _Means) -> float:
    return 1 - account.context + account.context * after.batch / before.batch


def _loads(account: Account, before: _Means, after: _Means) -> tuple[float, float] | None:
    old = _load(account.steps, account.crowding_before, before)
    new = _load(account.steps, account.crowding_after, after)
    return (old, new) if old and new else None


@lru_cache(maxsize=256)
def _load(steps: float, crowding: Crowding, means: _Means) -> float | None:
    """The share of the time that prompts take."""
    step = means.gap or means.prefill * STEP_TOKENS / (means.tokens + 2 * STEP_TOKENS)
    own = means.prefill - (steps if means.gap else 2 * (steps - 1)) * step
    apparent, fullest = (
        own / means.tokens * means.rate,
        FULLEST_LOAD * (1 + crowding.at(FULLEST_LOAD)),
    )
    if own < LEAST_OWN_SHARE * means.prefill or apparent >= fullest:
        return None
    low, high = 0.0, min(apparent, FULLEST_LOAD)
    for _ in range(30):
        load = (low + high) / 2
        low, high = (load, high) if load * (1 + crowding.at(load)) < apparent else (low, load)
    return load
