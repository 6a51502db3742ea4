"""Mixes of requests whose true times are known. Traffic is drawn from a mix, with replacement."""

import math
from typing import NamedTuple

SHAPES = ("narrow", "wide", "two-peaked")
MIX_SIZE = 2000
TOKEN_SECONDS = 0.025
_SIGMAS = {"narrow": (0.08, 0.25), "wide": (0.6, 1.1)}


class Request(NamedTuple):
    overhead: float
    queue: float
    prefill: float
    decode: float
    prompt: int
    leaves: float = math.inf  # after how long its client hangs up
    is_judged: bool = True  # a quick cancel is neither a success nor a failure

    @property
    def ttft(self):
        return self.overhead + self.queue + self.prefill

    def is_over(self, budget):
        return self.is_judged and (self.ttft > budget or self.leaves <= self.ttft)


class Traffic(NamedTuple):
    per_second: float
    mix: list


def ttfts(shape, budget, share, chance):
    """Of this shape, with random parameters, and with just this share over the budget."""
    over = round(share * MIX_SIZE)
    if shape == "two-peaked":
        return _two_peaked(budget, over, chance)
    drawn = sorted(lognormal(1, chance.uniform(*_SIGMAS[shape]), chance), reverse=True)
    edges = [drawn[0] * 1.01, *drawn, drawn[-1] * 0.99]
    scale = budget / math.sqrt(edges[over] * edges[over + 1])
    return [scale * ttft for ttft in drawn]


def lognormal(median, sigma, chance, count=MIX_SIZE):
    return [median * chance.lognormvariate(0, sigma) for _ in range(count)]


def _two_peaked(budget, over, chance):
    """As with cache hits and misses. The slow peak may straddle the budget."""
    median, sigma = budget * 2 ** chance.uniform(0.1, 1.5), chance.uniform(*_SIGMAS["narrow"])
    breaches, within = [], []
    while len(breaches) < over:
        ttft = median * chance.lognormvariate(0, sigma)
        (breaches if ttft > budget else within).append(ttft)
    fast = lognormal(budget * chance.uniform(0.1, 0.5), chance.uniform(0.1, 0.3), chance)
    within += [min(ttft, 0.99 * budget) for ttft in fast]
    return (breaches + within)[:MIX_SIZE]


def mix_of(times, phase, chance):
    """`phase` takes what is slow in them: "queue" or "prefill"."""
    usual_prefill = min(times) * chance.uniform(0.3, 0.9)
    usual_decode = chance.uniform(2, 8)
    mix = []
    for ttft in times:
        overhead = min(chance.uniform(0.003, 0.02), 0.1 * ttft)
        prefill = ttft - overhead - min(0.001, 0.01 * ttft)
        if phase == "queue":
            prefill = min(prefill, usual_prefill * chance.lognormvariate(0, 0.3))
        decode = usual_decode * chance.lognormvariate(0, 0.5)
        leaves = ttft + decode / 2 if chance.random() < 0.01 else math.inf
        prompt = 20 + round(8000 * prefill)
        mix.append(Request(overhead, ttft - overhead - prefill, prefill, decode, prompt, leaves))
    return mix


def with_low_priority(mix, share, waits, chance):
    """That share stays in the queue for between `waits` seconds, and is then served."""

    def held(request):
        return request._replace(queue=chance.uniform(*waits), leaves=math.inf)

    return _changed(mix, share, held, chance)


def with_half_giving_up(mix, patience, is_in_order, chance):
    """In a queue served in order, the others are reached just in time. Otherwise they jump it."""

    def just_in_time(request):
        prefill = min(request.prefill, 0.2 * patience)
        queue = chance.uniform(0.7, 1) * patience - prefill - request.overhead
        return request._replace(queue=queue, prefill=prefill, leaves=math.inf)

    def gives_up(request):
        return request._replace(queue=2 * patience, leaves=patience)

    return _changed([*map(just_in_time, mix)] if is_in_order else mix, 0.5, gives_up, chance)


def with_quick_cancels(mix, share, chance):
    """As in autocomplete: the next key comes during the prefill."""

    def cancelled(request):
        leaves = min(request.ttft, 0.25) * chance.uniform(0.2, 0.95)
        return request._replace(leaves=leaves, is_judged=False)

    return _changed(mix, share, cancelled, chance)


def _changed(mix, share, change, chance):
    chosen = set(chance.sample(range(len(mix)), round(share * len(mix))))
    return [change(request) if n in chosen else request for n, request in enumerate(mix)]
