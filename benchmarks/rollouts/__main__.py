"""Prints how often `ttft compare` is right, beside a plain comparison of p95.

python -m benchmarks.rollouts [--services N] [--first-seed N] [--scrape-seconds N] [--vllm]
"""

import argparse
import json
import logging
import statistics
import tempfile
from collections import Counter, defaultdict
from functools import partial
from multiprocessing import Pool
from pathlib import Path

from benchmarks import tables
from harness.real.servers import ttft
from harness.rollouts import simulated
from harness.rollouts.real import record_variants
from ttft_exporter.diagnosis.rollouts.comparison import compare_windows
from ttft_exporter.diagnosis.rollouts.findings import DEFAULT_TOLERANCE

# Each with the phase that it makes worse.
CHANGES = {
    "Prefill 25% slower": (simulated.slower_prefill, "prefill"),
    "Steps 25% slower": (simulated.slower_step, "decode"),
    "Too few slots": (simulated.too_few_slots, "queue"),
    "Too little KV cache": (simulated.too_little_kv, "queue"),
    "Nothing": (lambda service: service, None),
    "40% more traffic": (simulated.more_traffic, None),
    "40% longer prompts": (simulated.longer_prompts, None),
    "Half the cache hits": (simulated.colder_caches, None),
    "Burstier arrivals": (simulated.burstier, None),
}
MARKS = ("Worse, right phase", "Worse, wrongly", "Undecided", "Same", "Better")


def side(service, seed, every):
    polls, ttfts = simulated.polled(service, seed, every=every)
    return simulated.windows_of(polls), statistics.quantiles(ttfts, n=20)[-1]


def marks_of(every, seed):
    """For each change, the mark of `compare`, and whether the true p95 rose by the tolerance."""
    service, marks = simulated.draw(seed), {}
    before, p95_before = side(service, 100 * seed, every)
    for number, (name, (change, phase)) in enumerate(CHANGES.items(), 1):
        after, p95 = side(change(service), 100 * seed + number, every)
        (model,) = compare_windows(before, after, DEFAULT_TOLERANCE).models
        is_right = phase and model.phase == phase
        mark = MARKS[not is_right] if model.result == "worse" else model.result.capitalize()
        marks[name] = mark, p95 > (1 + DEFAULT_TOLERANCE) * p95_before
    return marks


def print_simulated(seeds, every, jobs):
    counts, wrong = defaultdict(Counter), []
    with Pool(jobs) as pool:
        for seed, marks in zip(seeds, pool.imap(partial(marks_of, every), seeds), strict=True):
            for name, (mark, has_risen) in marks.items():
                counts[name].update({mark: 1, "p95": has_risen})
                if mark in (MARKS[1], "Better") or (mark == "Same" and CHANGES[name][1]):
                    wrong.append(f"Seed {seed}: {name}: {mark}.")
    tables.head(f"What changed, in {len(seeds)} services", *MARKS, "p95 rose by over 10%")
    for name, counted in counts.items():
        tables.row(name, *(counted[mark] for mark in (*MARKS, "p95")))
    print("", *wrong, sep="\n")


def print_real():
    tables.head("What changed, on vLLM", "Result", "Prefill", "Decode", "p95")
    with tempfile.TemporaryDirectory() as folder:
        (_, before), *others = record_variants(Path(folder))
        for name, after in others:
            (model,) = json.loads(ttft("compare", before, after, "--json").stdout)["models"]
            speeds = (
                "{:+.0%} ({:+.0%} to {:+.0%})".format(found["change"], *found["interval"])
                for found in map(model["phases"].get, ("prefill", "decode"))
            )
            p95 = model["after"]["ttft_p95"] / model["before"]["ttft_p95"] - 1
            tables.row(name, model["result"], *speeds, f"{p95:+.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--services", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=10_000)
    parser.add_argument("--scrape-seconds", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--vllm", action="store_true", help="25 minutes on the rig instead")
    options = parser.parse_args()
    logging.disable()
    if options.vllm:
        print_real()
    else:
        seeds = range(options.first_seed, options.first_seed + options.services)
        print_simulated(seeds, options.scrape_seconds, options.jobs)


if __name__ == "__main__":
    main()
