"""Draws a deployment, and five minutes of a real trace at a share of what that can serve."""

import itertools
import math
import random
import statistics
from typing import NamedTuple

from harness.capacity.runs import Deployment, Traffic, simulated
from harness.capacity.truth import first_limit, top_rate
from harness.drills.traces import CHAT, CODE, MOONCAKE, arrivals
from harness.rig.plugin.step_cost import Gpu

WATCHED_SECONDS = 300
LONGEST_REQUEST = 8000  # tokens; the rig's model takes little more
LIMITS, TRACES = ("slots", "kv_cache", "compute"), (CHAT, MOONCAKE, CODE)
_RUNNING = {CHAT: (12, 64), MOONCAKE: (12, 64), CODE: (3, 8)}  # that a slot or KV limit allows
_FEWEST_REQUESTS, _TRIES = 30, 50


class Scenario(NamedTuple):
    seed: int
    trace: str
    limit: str
    deployment: Deployment
    traffic: Traffic  # as watched
    top: float  # requests a second, on the simulator


def draw(seed, loads=(0.5, 0.7)):
    """Nine seeds in a row give each limit under each trace."""
    limit, trace = LIMITS[seed % 3], TRACES[seed // 3 % 3]
    chance = random.Random(seed)
    for _ in range(_TRIES):
        deployment, load = _deployment(chance, limit, trace), chance.uniform(*loads)
        if found := _traffic(deployment, trace, chance.random(), load):
            traffic, top = found
            if first_limit(simulated, deployment, traffic, top) == limit:
                return Scenario(seed, trace, limit, deployment, traffic, top)
    raise LookupError(f"seed {seed} gives no service bound by {limit} under {trace}")


def _deployment(chance, limit, trace):
    def between(low, high):
        return math.exp(chance.uniform(math.log(low), math.log(high)))

    step = between(0.012, 0.03)
    gpu = Gpu(
        step,
        prompt_token=step / between(110, 320),
        context_token=step / between(45_000, 400_000),
        request=step * between(0.0005, 0.003),
        attention=1 / between(10_000, 60_000),
        overlap=chance.uniform(1.1, 1.6),
    )
    running = between(*_RUNNING[trace])
    footprint = {CHAT: 1250, MOONCAKE: 1200, CODE: 2400}[trace]
    slots = round(running) if limit == "slots" else 256 if limit == "kv_cache" else 512
    kv_tokens = max(running * footprint, 9000) * (1 if limit == "kv_cache" else between(2, 6))
    kv_tokens = 1_000_000 if limit == "compute" else kv_tokens
    budget = chance.choice([1, 1.5, 2, 2, 3, 5])
    return Deployment(gpu, slots, round(kv_tokens), chance.choice([2048, 4096, 8192]), budget)


def _traffic(deployment, trace, place, load):
    """How many requests fill five minutes depends on the top rate, which depends on them."""
    count, top = 600, 2.0
    for _ in range(4):
        traffic = _requests(trace, place, count)
        if not (top := top_rate(simulated, deployment, traffic, top, step=1.5, runs=6)):
            return None
        wanted = round(top * load * WATCHED_SECONDS)
        if abs(wanted / count - 1) < 0.08:
            return traffic.at_rate(top * load), top
        if (count := wanted) < _FEWEST_REQUESTS:
            return None
    return None


def _requests(trace, place, count):
    before = count // 10
    rows = list(itertools.islice(arrivals(trace, 0, 1, place), before + count))
    # A long silence among those that only fill the engine would cost time and show nothing.
    usual = statistics.fmean(b.at - a.at for a, b in itertools.pairwise(rows))
    start = rows[before].at - before * usual
    rows = [_fitted(row._replace(at=row.at - start)) for row in rows if row.at >= start]
    return Traffic(rows, before * usual * (1 - 1e-9))


def _fitted(row):
    output = min(max(row.output, 1), LONGEST_REQUEST // 4)
    prompt = min(row.prompt, LONGEST_REQUEST - output)
    return row._replace(prompt=prompt, cached=min(row.cached, prompt - 1), output=output)
