"""Prints the table of causes in docs/drills.md: python -m benchmarks.causes [--incidents N]."""

import argparse
import itertools
import logging
from collections import Counter, defaultdict
from multiprocessing import Pool

from benchmarks import tables
from harness.interventions.scores import score

KINDS = {
    "slots": "More slots",
    "kv_cache": "More KV",
    "slots and kv_cache": "Only both",
    "gpu": "Only a faster GPU",
    "prompts": "The earlier prompts",
    "answers": "The earlier answers",
    "cache_hits": "The earlier cache hits",
    "routing": "Even routing",
    "replica": "Mending one replica",
    "api_server": "Mending the API server",
}
# About two seeds in five give an incident.
SEEDS_PER_INCIDENT = 5


def groups_of(scored):
    incident = scored.incident
    yield KINDS[scored.kind]
    yield f"Window: {incident.window}"
    yield "Under 15 requests a second" if incident.rate < 15 else "15 to 200 requests a second"
    yield "**All**"


def print_scores(scores):
    groups = defaultdict(list, {name: [] for name in KINDS.values()})
    for scored in scores:
        for name in groups_of(scored):
            groups[name].append(scored)
    tables.head("It ends with", "Incidents", "Right", "Wrong", "No cause", "False sentences")
    for name, some in sorted(groups.items(), key=lambda group: group[0] == "**All**"):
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
