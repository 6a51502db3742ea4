"""The most that one scheduler serves within budget, with bounds and the limit that comes first."""

import math
from typing import NamedTuple

from ttft_exporter.capacity.declined import DeclinedError
from ttft_exporter.capacity.demand import cache_hits
from ttft_exporter.capacity.known_limits import slots_of
from ttft_exporter.capacity.prediction import Prediction, Replica
from ttft_exporter.capacity.simulation import Bottleneck
from ttft_exporter.model.text import percent

# The model is not trusted further than this many times the load that it has seen.
FURTHEST, LEAST_TRIED = 4.0, 1 / 64
WIDEST = 0.31  # of the bounds, either way, as a logarithm
DEVIATIONS = 2.2
_CLOSE_ENOUGH, _BACK_OFF, _TTFT_DOUBT = 0.025, 1.3, 0.1


class TopRate(NamedTuple):
    """In requests a second."""

    likely: float
    low: float
    high: float
    limit: Bottleneck


def top_rate(replica: Replica) -> TopRate:
    times, at_the_top = _search(replica)
    # Where TTFT rises slowly with the load, a small error in it is a large one in the rate.
    steepness = max(-replica.predict(times / _BACK_OFF).excess / math.log(_BACK_OFF), 0.01)
    doubt = math.hypot(doubt_at(replica, at_the_top, times), _TTFT_DOUBT / steepness)
    if DEVIATIONS * doubt > WIDEST:
        raise DeclinedError(
            f"The estimate would be uncertain by more than {percent(math.expm1(WIDEST))}. It "
            "needs more requests, or a load that is closer to the limit."
        )
    limit, lowest = _first_limit(replica, times, at_the_top), times
    most_seen = replica.fit.watched.log.most_running
    if slots_of(replica.fit.watched).is_assumed and replica.model.slots == replica.fit.model.slots:
        lowest = min(times, _lowest(replica.with_slots(most_seen), times))
    rate, margin = replica.demand.rate, math.exp(DEVIATIONS * doubt)
    return TopRate(rate * times, rate * lowest / margin, rate * times * margin, limit)


def doubt_at(replica: Replica, predicted: Prediction, times: float = 1.0) -> float:
    """The standard deviation of the logarithm of the top rate. The terms come from reruns."""
    watched, is_short_of_kv = replica.fit.watched, predicted.bottleneck is Bottleneck.KV_CACHE
    unseen_bursts = 0.06 if replica.demand.is_bursty else 0.03  # between two polls
    return math.hypot(
        replica.doubt(predicted.most_running),
        0.03,  # no GPU's costs have quite this form
        0.03 * max(math.log(times), 0),
        0.5 / math.sqrt(replica.demand.seen),  # when in its poll each came, and its size
        0.3 * cache_hits(replica.demand.requests) * is_short_of_kv,  # who shares KV with whom
        0.3 * replica.fit.misfit,
        unseen_bursts * math.log(max(watched.seconds / len(watched.ticks), 1)),
    )


def _lowest(replica: Replica, guess: float) -> float:
    try:
        return _search(replica, guess)[0]
    except DeclinedError:
        return guess


def _search(replica: Replica, times: float = 1.5) -> tuple[float, Prediction]:
    """The multiple of today's traffic at which the budget breaks, and what holds just past it."""
    below: tuple[float, Prediction] | None = None
    above: tuple[float, Prediction] | None = None
    while True:
        predicted = replica.predict(times)
        if predicted.excess <= 0:
            below = times, predicted
        else:
            above = times, predicted
        if below and above:
            width = math.log(above[0] / below[0])
            share = below[1].excess / (below[1].excess - above[1].excess)
            if width < 2 * _CLOSE_ENOUGH or abs(predicted.excess) < 0.03:
                return below[0] * math.exp(width * share), above[1]
            times = below[0] * math.exp(width * min(max(share, 0.3), 0.7))
        elif below and times >= FURTHEST:
            raise DeclinedError(
                f"The load is too light to tell: {FURTHEST:g} times as much would probably fit. "
                "It needs a busier time."
            )
        elif above and times <= LEAST_TRIED:
            raise DeclinedError("No rate is low enough: this traffic misses the budget unqueued.")
        else:
            times = min(times * 1.4, FURTHEST) if below else times / (1.4 if times > 0.7 else 2)


def _first_limit(replica: Replica, times: float, past_it: Prediction) -> Bottleneck:
    """Slots or KV come first only if more of them would let it serve more."""
    if past_it.bottleneck is Bottleneck.COMPUTE:
        return Bottleneck.COMPUTE
    unlimited = replica.with_slots(math.inf).with_kv_scale(math.inf)
    return past_it.bottleneck if unlimited.predict(1.1 * times).excess <= 0 else Bottleneck.COMPUTE
