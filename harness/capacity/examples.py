"""Small services with Poisson traffic, which need no outside data."""

import random
from functools import cache

from harness.capacity.runs import Deployment, Traffic, simulated
from harness.capacity.truth import top_rate
from harness.drills.traces import Arrival
from harness.rig.plugin.step_cost import Gpu

GPU = Gpu(0.02, 0.00008, 0.00000015, request=0.00003, attention=1 / 30_000, overlap=1.3)
BOUND_BY = {
    "slots": Deployment(GPU, slots=12, kv_tokens=200_000, tokens_per_step=4096, budget=2),
    "kv_cache": Deployment(GPU, slots=256, kv_tokens=12_000, tokens_per_step=4096, budget=2),
    "compute": Deployment(GPU, slots=256, kv_tokens=900_000, tokens_per_step=2048, budget=2),
}
_SIZES = {"slots": (500, 100), "kv_cache": (700, 100), "compute": (2500, 20)}


def poisson(limit, *levels, seed=1, cache_hits=0.0):
    """Each level is (requests a second, seconds). The first 10 s only fill the engine."""
    chance, (prompt, answer), arrivals, start = random.Random(seed), _SIZES[limit], [], 0.0

    def size(mean):
        return min(max(round(mean * chance.lognormvariate(-0.18, 0.6)), 2), 6000)

    for rate, seconds in levels:
        at = start
        while (at := at + chance.expovariate(rate)) < start + seconds:
            tokens = size(prompt)
            arrivals.append(Arrival(at, tokens, round(tokens * cache_hits), size(answer)))
        start += seconds
    return Traffic(arrivals, 10.0)


@cache
def true_top_rate(limit):
    return top_rate(simulated, BOUND_BY[limit], poisson(limit, (3, 200)), 3, step=1.3, runs=6)


@cache
def watched_at(limit, load):
    """The same 600 requests at this share of the top rate; and the run."""
    traffic = poisson(limit, (3, 200)).at_rate(load * true_top_rate(limit))
    return traffic, simulated(BOUND_BY[limit], traffic, is_watched=True)
