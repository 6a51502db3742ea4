"""Prints how true the suggested budgets are: python -m benchmarks.week.budgets [--runs N]."""

import argparse
import logging
import random
import statistics

from benchmarks import tables
from harness.simulators.batching_engine import Engine, Job, Tuning
from harness.simulators.vllm_metrics import T0
from ttft_exporter.config import Config
from ttft_exporter.explain.replay import Replay
from ttft_exporter.model.readings import Poll

SECONDS, TARGET = 240, 0.95


def p95(values):
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


def run(seed, interval):
    """The share of requests that met the suggested budget, and each phase's p95 over the truth."""
    chance, config = random.Random(seed), Config()
    rate = 2 ** chance.uniform(1, 6)
    token_seconds = min(chance.uniform(0.2, 0.6) / rate / 1000, 0.0004)
    tuning = Tuning(round(rate * chance.uniform(2, 5)) + 4, 10**7, token_seconds=token_seconds)
    engine, replay = Engine(tuning, T0 - 1000, T0), Replay(config.engines[0], config)
    jobs, at = [], T0
    while (at := at + chance.expovariate(rate)) < T0 + SECONDS:
        prompt = 10 + round(700 * chance.lognormvariate(0, 0.85))
        jobs.append(job := Job(at, prompt, 0, chance.randrange(20, 80)))
        engine.submit(job)
    for second in range(0, SECONDS + 61, interval):
        engine.advance(T0 + second)
        replay.take(Poll(T0 + second, 200, engine.scrape_text()))
    fit, jobs = replay.finish().models[0].fit, [j for j in jobs if j.finished_at < T0 + second]
    ttfts = [job.first_token_at - job.at for job in jobs]
    (budget,) = (met.ttft for met in fit.met if met.target == TARGET)
    ratios = [given / p95([j.phases[p] for j in jobs]) for p, given in fit.phase_p95.items()]
    return sum(ttft <= budget for ttft in ttfts) / len(ttfts), ratios


def row(interval, seeds):
    shares, ratios = zip(*(run(seed, interval) for seed in seeds), strict=True)
    errors = sorted(abs(ratio - 1) for some in ratios for ratio in some)
    return {
        "Read every": f"{interval} s",
        "The 95% budget was met": f"{sum(share >= TARGET for share in shares)} of {len(shares)}",
        "Lowest share within it": f"{min(shares):.1%}",
        "Phases given": len(errors),
        "Median error of their p95": f"{statistics.median(errors):.0%}" if errors else "",
        "Largest": f"{errors[-1]:.0%}" if errors else "",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    logging.disable()
    seeds = range(options.first_seed, options.first_seed + options.runs)
    tables.table("Suggested budgets", (row(interval, seeds) for interval in (1, 15, 60)))


if __name__ == "__main__":
    main()
