"""The least change of each kind that brings a demand within budget, smallest change first."""

import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from enum import StrEnum, auto
from functools import cache
from typing import NamedTuple

from ttft_exporter.capacity.demand import cache_hits
from ttft_exporter.capacity.prediction import Prediction, Replica
from ttft_exporter.capacity.top_rate import doubt_at

# A remedy must hold with this much more traffic: at least, and in deviations of the estimate.
LEAST_MARGIN, DEVIATIONS = 1.1, 1.7
# More slots or KV are no remedy if they slow answers this many times.
SLOWEST_ANSWERS = 2.5
# A size that the margin alone raises this many times is too close to another limit to come first.
FRAGILE = 1.3
_MOST_REPLICAS, _MOST_SLOTS = 64, 32  # times today's
_KV_SCALES = (1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.8, 2.0, 2.25, 2.5, 2.75, 3.0, 3.5, 4.0)
_BY_A_FLAG = 2.0  # as with an 8-bit cache; more takes other GPUs
_GPU_SPEEDS = (1.1, 1.2, 1.3, 1.4, 1.5, 1.75, 2.0, 2.25, 2.5, 3.0, 3.5, 4.0)
_CACHE_HITS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95)


class Lever(StrEnum):
    """From the smallest kind of change to the largest."""

    CACHE_HITS = auto()
    SLOTS = auto()
    KV_SCALE = auto()
    REPLICAS = auto()
    GPU_SPEED = auto()


class SizedRemedy(NamedTuple):
    lever: Lever
    before: float
    after: float
    over_budget: float | None = None
    slowdown: float | None = None  # the time between tokens, over today's


class _Range(NamedTuple):
    today: float
    sizes: Sequence[float]
    changed: Callable[[float], Replica]


def size_remedies(replica: Replica, replicas: int, levers: Collection[Lever]) -> list[SizedRemedy]:
    """`replica` stands for each of so many."""
    today = replica.predict()
    if today.excess <= 0 and replica.predict(LEAST_MARGIN).excess <= 0:
        return []
    found = [
        sized
        for lever, possible in _ranges(replica, replicas).items()
        if lever in levers and (sized := _least(lever, possible, today))
    ]
    order = list(Lever)
    found.sort(
        key=lambda sized: (
            order.index(Lever.REPLICAS) + 0.5 if sized[1] else order.index(sized[0].lever)
        )
    )
    remedies = [remedy for remedy, _ in found]
    # Faster GPUs always help. They are worth naming only where no setting does.
    has_setting = any(remedy.lever in (Lever.SLOTS, Lever.KV_SCALE) for remedy in remedies)
    return [r for r in remedies if not (has_setting and r.lever is Lever.GPU_SPEED)]


def _ranges(replica: Replica, replicas: int) -> dict[Lever, _Range]:
    model, demand = replica.model, replica.demand
    hits = cache_hits(demand.requests)
    return {
        Lever.CACHE_HITS: _Range(
            hits,
            [share for share in _CACHE_HITS if share > hits + 0.05],
            lambda share: replica.with_demand(demand.with_cache_hits(share)),
        ),
        Lever.SLOTS: _Range(model.slots, _above(model.slots, _MOST_SLOTS), replica.with_slots),
        Lever.KV_SCALE: _Range(
            1, _KV_SCALES if model.kv_tokens < math.inf else (), replica.with_kv_scale
        ),
        Lever.REPLICAS: _Range(
            replicas,
            _above(replicas, _MOST_REPLICAS),
            lambda count: replica.with_demand(demand.shared_among(count / replicas)),
        ),
        Lever.GPU_SPEED: _Range(1, _GPU_SPEEDS, replica.with_gpu_speed),
    }


def _above(today: float, most_times: float) -> list[float]:
    """Whole numbers, further apart as they grow, so that advice does not change every minute."""
    sizes = [round(today)]
    while sizes[-1] < most_times * today:
        step = 2 ** max((sizes[-1] // 12).bit_length() - 1, 0)
        sizes.append((sizes[-1] // step + 1) * step)
    return [*sizes[1:]]


def _least(lever: Lever, possible: _Range, today: Prediction) -> tuple[SizedRemedy, bool] | None:
    """And whether it is a large or a fragile change for its kind."""
    sizes, changed = possible.sizes, cache(possible.changed)

    def least(margin: float, first: int) -> int:
        def holds(index: int) -> bool:
            return changed(sizes[index]).predict(margin).excess <= 0

        # Upwards in ever longer strides, as too many slots can be as bad as too few.
        stride, last = 1, first
        while last < len(sizes) and not holds(last):
            if last == len(sizes) - 1:
                return len(sizes)
            first, last, stride = last + 1, min(last + stride, len(sizes) - 1), 3 * stride
        return bisect_left(range(len(sizes)), True, first, last, key=holds)

    if (bare := least(1.0, 0)) >= len(sizes):
        return None
    candidate = changed(sizes[bare])
    margin = math.exp(DEVIATIONS * doubt_at(candidate, candidate.predict()))
    if (index := least(max(margin, LEAST_MARGIN), bare)) >= len(sizes):
        return None
    size = sizes[index]
    after, per_token = changed(size).predict(), changed(size).budgets.unsized.per_token
    slowdown = after.per_token / today.per_token
    is_too_slow = per_token and after.per_token > max(per_token, today.per_token)
    if slowdown > SLOWEST_ANSWERS or is_too_slow:
        return None
    is_setting = lever in (Lever.SLOTS, Lever.KV_SCALE)
    is_large = size > FRAGILE * sizes[bare] or (lever is Lever.KV_SCALE and size > _BY_A_FLAG)
    return SizedRemedy(
        lever, possible.today, size, after.over_budget, slowdown
    ), is_setting and is_large
