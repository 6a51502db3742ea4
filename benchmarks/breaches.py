"""How near the estimate of requests over budget comes, on TTFTs that are drawn at random."""

import json
import sys
import time
from collections import defaultdict
from itertools import product
from statistics import mean

from benchmarks.tables import table
from harness import ttft_shapes
from harness.captures import CAPTURES
from harness.ttft_shapes import BUDGETS, RATES, SHAPES, Case, histogram_of
from ttft_exporter.accounting.estimates.breaches import BreachEstimator
from ttft_exporter.accounting.estimates.placement import likely_over

SEEDS = range(1000, 1003)
GPU_RUNS = CAPTURES.parent / "gpu-runs"
# What is truly over, and the estimates that raise the right alert at a 95% target.
DUTIES = {
    "30% or more pages": (lambda true: true >= 29.5, lambda found: found >= 20),
    "15% to 30% at least warns": (lambda true: 14.5 <= true < 29.5, lambda found: found >= 10),
    "3% or less does not page": (lambda true: true <= 3, lambda found: found < 20),
    "3% or less does not warn": (lambda true: true <= 3, lambda found: found < 10),
}


def interpolated(histogram, budget):
    """Evenly within each bucket, as Prometheus takes it."""
    edges = map(histogram.edges, range(len(histogram.counts)))
    return sum(
        count * (1 if low >= budget else max(1 - (budget - low) / (high - low), 0))
        for count, (low, high) in zip(histogram.counts, edges, strict=True)
    )


METHODS = {
    "Estimate": lambda: BreachEstimator().expected_over,
    "Each poll alone": lambda: likely_over,
    "Interpolation": lambda: interpolated,
}


def percents(case):
    found = {"True": 100 * case.breaches / case.requests}
    for name, make in METHODS.items():
        over = make()
        found[name] = 100 * sum(over(h, case.budget) for h in case.histograms) / case.requests
    return found


def error_row(title, results):
    row = {"TTFTs": title, "Runs": len(results)}
    for name in METHODS:
        errors = [abs(result[name] - result["True"]) for result in results]
        near = sum(error <= 3 for error in errors) / len(errors)
        row[name] = f"{mean(errors):.1f} / {max(errors):.0f} / {near:.0%}"
    return row


def duty_row(duty, results):
    applies, is_met = DUTIES[duty]
    runs = [result for result in results if applies(result["True"])]
    met = {name: f"{sum(is_met(run[name]) for run in runs)}/{len(runs)}" for name in METHODS}
    return {"A true": duty, **met}


def jump_row(shape, seed):
    ups, downs = zip(
        *(ttft_shapes.jump(seed, shape, *how) for how in product(RATES[1:3], BUDGETS)), strict=True
    )

    def shown(stretches):
        errors = [100 * (found - true) for true, found in stretches]
        return f"{min(errors):+.0f} to {max(errors):+.0f}"

    return {"TTFTs": shape, "From 1% to 60%": shown(ups), "And back": shown(downs)}


def gpu_cases():
    """Each run against budgets that 3%, 15%, 30% and 60% of its requests exceed."""
    for path in sorted(GPU_RUNS.glob("*/requests.jsonl")):
        polls = defaultdict(list)
        for request in map(json.loads, path.read_text().splitlines()):
            at = request["first_token_ts"]
            polls[int(at)].append(at - request["queued_ts"])
        times = sorted(ttft for poll in polls.values() for ttft in poll)
        histograms = [histogram_of(polls[second]) for second in sorted(polls)]
        for share in (0.03, 0.15, 0.3, 0.6):
            over = int(share * len(times))
            budget = mean(times[-over - 1 : -over + 1])
            yield Case(path.parent.name, 0, budget, histograms, len(times), over)


def cost_row(shape, seed):
    case, row = ttft_shapes.drawn_case(seed, shape, 50, 2.0), {"TTFTs": shape}
    for title, budget in (("Inside a filled bucket", 2.0), ("On a bound", 2.5)):
        began = time.process_time()
        ttft_shapes.estimated_share(case.histograms, budget)
        row[title] = f"{(time.process_time() - began) / len(case.histograms) * 1e6:.0f}"
    return row


def main(seeds):
    by_shape, by_rate = defaultdict(list), defaultdict(list)
    for shape, rate, budget, seed in product(SHAPES, RATES, BUDGETS, seeds):
        result = percents(ttft_shapes.drawn_case(seed, shape, rate, budget))
        by_shape[shape].append(result)
        by_rate[f"All at {rate} a second"].append(result)
    results = [result for of_shape in by_shape.values() for result in of_shape]
    groups = by_shape | by_rate | {"All": results}
    if real := list(map(percents, gpu_cases())):
        groups["Real GPU runs"] = real
    title = "Error in the share over budget, in points: mean / worst / runs within 3"
    table(title, (error_row(*group) for group in groups.items()))
    table("Runs that raise the right alert", (duty_row(duty, results) for duty in DUTIES))
    table("Error in the 10 s after a change, in points", (jump_row(s, seeds[0]) for s in SHAPES))
    table("CPU for each poll, by the budget's place (µs)", (cost_row(s, seeds[0]) for s in SHAPES))


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or SEEDS)
