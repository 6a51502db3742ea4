"""Seeded TTFTs of many shapes, poll by poll, to score the estimate of requests over budget."""

import math
import random
from bisect import bisect_left
from dataclasses import dataclass

from harness.simulators.batching_engine import Engine, Job, Tuning
from harness.simulators.vllm_metrics import TTFT_BOUNDS
from ttft_exporter.accounting.estimates.breaches import BreachEstimator
from ttft_exporter.model.readings import Histogram

RATES, BUDGETS = (1, 10, 50, 200), (0.3, 1.5, 2.0)
BOUNDS = tuple(TTFT_BOUNDS)


def histogram_of(times, bounds=BOUNDS):
    counts = [0] * len(bounds)
    for time in times:
        counts[bisect_left(bounds, time)] += 1
    return Histogram(bounds, tuple(counts), sum(times))


def arrivals(chance, rate, seconds):
    at = 0.0
    while (at := at + chance.expovariate(rate)) < seconds:
        yield at


def polled(chance, draw, rate, seconds, interval=1):
    """Each poll's TTFTs. `draw` gives one for a time of arrival."""
    polls = [[] for _ in range(seconds // interval)]
    for at in arrivals(chance, rate, len(polls) * interval):
        polls[int(at / interval)].append(draw(at))
    return polls


def peaks(chance, sigma, usual, slow=None, slow_share=0.0):
    """One lognormal peak, or two."""
    return lambda _: (
        (slow if chance.random() < slow_share else usual) * math.exp(chance.gauss(0, sigma))
    )


def narrow(chance):
    return peaks(chance, chance.uniform(0.05, 0.15), 1)


def wide(chance):
    return peaks(chance, chance.uniform(0.5, 1), 1)


def middling(chance):
    return peaks(chance, chance.uniform(0.05, 0.3), 1)


def far_peaks(chance, ratios=(2.5, 10)):
    sigma, share = chance.uniform(0.05, 0.15), chance.uniform(0.05, 0.45)
    return peaks(chance, sigma, 1, chance.uniform(*ratios), share)


def close_peaks(chance):
    return far_peaks(chance, (1.3, 2.5))


def steady(shape):
    return lambda chance, *polling: polled(chance, shape(chance), *polling)


def drifting(shape):
    """It wanders by 3 to 20%, and forgets where it was in 1 to 30 s."""

    def polls(chance, rate, seconds, interval):
        sway, kept = chance.uniform(0.03, 0.2), math.exp(-1 / 30 ** chance.random())
        levels, draw = [chance.gauss(0, sway)], shape(chance)
        for _ in range(seconds):
            levels.append(kept * levels[-1] + chance.gauss(0, sway * math.sqrt(1 - kept**2)))
        return polled(
            chance, lambda at: draw(at) * math.exp(levels[int(at)]), rate, seconds, interval
        )

    return polls


def batched(chance, rate, seconds, interval):
    """An engine that spends 40 to 85% of its time on prompts, so that requests delay each other."""
    prompt, sigma, load = 1000, chance.uniform(0.1, 0.9), chance.uniform(0.4, 0.85)
    tuning = Tuning(slots=1024, kv_tokens=10**8, tokens_per_step=16384, running_seconds=0)
    tuning.step_seconds, tuning.token_seconds = chance.uniform(0.01, 0.05), load / rate / prompt
    engine, polls = Engine(tuning, 0, 0), [[] for _ in range(seconds // interval)]
    jobs = [
        Job(at, math.ceil(prompt * chance.lognormvariate(-(sigma**2) / 2, sigma)), 0, 2)
        for at in arrivals(chance, rate, seconds)
    ]
    for job in jobs:
        engine.submit(job)
    engine.advance(seconds)
    for job in jobs:
        if job.first_token_at < len(polls) * interval:
            polls[int(job.first_token_at / interval)].append(job.first_token_at - job.at)
    return polls


SHAPES = {
    "Narrow": steady(narrow),
    "Wide": steady(wide),
    "Two peaks": steady(far_peaks),
    "Two close peaks": steady(close_peaks),
    "One peak, drifting": drifting(middling),
    "Two peaks, drifting": drifting(far_peaks),
    "Batching engine": batched,
}


@dataclass(frozen=True)
class Case:
    shape: str
    rate: int
    budget: float
    histograms: list[Histogram]
    requests: int
    breaches: int


def scaled(polls, share, budget):
    """So that this share is over budget, and no request lands on the budget itself."""
    times = sorted(time for poll in polls for time in poll)
    rank = min(int(len(times) * (1 - share)), len(times) - 1)
    scale = 2 * budget / (times[rank - 1] + times[rank])
    return [[time * scale for time in poll] for poll in polls]


def drawn_case(seed, shape, rate, budget, seconds=600):
    """Scaled so that a share drawn from 0 to 35% is over budget. One in four has 5 s polls."""
    chance = random.Random(f"{seed} {shape} {rate} {budget}")
    polls = SHAPES[shape](chance, rate, seconds, chance.choice((1, 1, 1, 5)))
    share = chance.choice((chance.uniform(0, 0.03), chance.uniform(0.03, 0.35), 0.15, 0.3))
    polls = scaled(polls, share, budget)
    breaches = sum(time > budget for poll in polls for time in poll)
    return Case(shape, rate, budget, list(map(histogram_of, polls)), sum(map(len, polls)), breaches)


def estimated_share(histograms, budget, estimator=None):
    estimator = estimator or BreachEstimator()
    over = sum(estimator.expected_over(histogram, budget) for histogram in histograms)
    return over / max(sum(histogram.count for histogram in histograms), 1)


def jump(seed, shape, rate, budget):
    """Five minutes with 1% over budget, one with 60%, and back.

    Gives the true and the estimated share in the ten seconds after each change.
    """
    chance = random.Random(f"jump {seed} {shape} {rate} {budget}")
    polls = SHAPES[shape](chance, rate, 370, 1)
    estimator, found = BreachEstimator(), []
    for start, end, share in ((0, 300, 0.01), (300, 360, 0.6), (360, 370, 0.01)):
        stretch = scaled(polls[start:end], share, budget)
        histograms = [histogram_of(poll) for poll in stretch]
        times = [time for poll in stretch[:10] for time in poll]
        true = sum(time > budget for time in times) / len(times)
        found.append((true, estimated_share(histograms[:10], budget, estimator)))
        estimated_share(histograms[10:], budget, estimator)
    return found[1:]
