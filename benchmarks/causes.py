"""Prints the causes of docs/figures.md: python -m benchmarks.causes [--incidents N]."""

import argparse
import itertools
import logging
from collections import Counter
from multiprocessing import Pool

from benchmarks import tables
from harness.interventions.scores import score

KINDS = {
    "slots": "More slots end it",
    "kv_cache": "More KV ends it",
    "slots and kv_cache": "Only both end it",
    "gpu": "Only a faster GPU ends it",
    "prompts": "Longer prompts",
    "answers": "Longer answers",
    "cache_hits": "Lost cache hits",
    "routing": "Uneven routing",
    "replica": "One slow replica",
    "api_server": "A slow API server",
}
# About two seeds in five give an incident.
SEEDS_PER_INCIDENT = 5
WINDOWS = {
    "from idle": "The window begins idle",
    "from before": "It begins before the incident",
    "mid-incident": "It begins during the incident",
}
RATES = ("Under 15 requests a second", "15 to 200 requests a second")


def print_scores(scores):
    groups = {name: [] for name in (*KINDS.values(), *WINDOWS.values(), *RATES, "**All**")}
    for scored in scores:
        incident = scored.incident
        for name in (KINDS[scored.kind], WINDOWS[incident.window], RATES[incident.rate >= 15]):
            groups[name].append(scored)
    groups["**All**"] = scores
    tables.head("Incidents", "How many", "Right", "Wrong", "No cause", "False sentences")
    for name, some in groups.items():
        marks = Counter(scored.mark for scored in some)
        false = sum(len(scored.false) for scored in some)
        sentences = f"{false} of {sum(scored.sentences for scored in some):,}"
        tables.row(name, len(some), marks["right"], marks["wrong"], marks["none"], sentences)
    print()
    for scored in scores:
        if scored.mark == "wrong" or scored.false:
            seed = scored.incident.seed
            print(f"Seed {seed}: {scored.cause} is {scored.mark} ({scored.kind}).", *scored.false)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--incidents", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    logging.disable()
    seeds = range(options.first_seed, options.first_seed + SEEDS_PER_INCIDENT * options.incidents)
    with Pool(options.jobs) as pool:
        scores = list(itertools.islice(filter(None, pool.imap(score, seeds)), options.incidents))
    print_scores(scores)


if __name__ == "__main__":
    main()
