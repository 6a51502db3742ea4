"""Prints the week's figures of docs/figures.md: python -m benchmarks.week [--weeks N]."""

import argparse
import json
import logging
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import tables
from harness.real.processes import TTFT
from harness.weeks.simulated import WEEK, simulate
from harness.weeks.stored import prometheus_with

WITHIN_SECONDS = 120
SOURCES = {"engines": False, "sidecars": True}


def reported(week):
    """The incidents that `ttft explain` lists, and the seconds that it took."""
    with tempfile.TemporaryDirectory() as folder, prometheus_with(Path(folder), week) as url:
        window = ("--from", f"{week.end - WEEK:.0f}", "--to", f"{week.end:.0f}")
        began = time.monotonic()
        command = [TTFT, "explain", "--prometheus", url, *window, "--json"]
        said = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        took = time.monotonic() - began
    (model,) = json.loads(said)["models"]
    return model["incidents"], took


def scored(week, listed):
    """Each true incident takes the first listed one that overlaps it. The rest were invented."""
    rest, errors, right, wrong, misses = sorted(listed, key=lambda i: i["from"]), [], 0, 0, []
    for true in week.incidents:
        what = f"{true.cause} ({true.over_budget:.0%} missed for {true.end - true.start:.0f} s)"
        found = next((i for i in rest if i["from"] < true.end and i["to"] > true.start), None)
        if found is None:
            misses.append(f"{what} was not found")
            continue
        rest.remove(found)
        errors.append(error := abs(found["from"] - true.start))
        cause = found.get("cause")
        right, wrong = right + (cause == true.cause), wrong + (cause not in (true.cause, None))
        if cause != true.cause or error > WITHIN_SECONDS:
            misses.append(f"{what} was given as {cause}, {error:.0f} s from its start")
    cells = {
        "Found": f"{len(errors)} of {len(week.incidents)}",
        "Within 2 min": sum(error <= WITHIN_SECONDS for error in errors),
        "Furthest, s": f"{max(errors):.0f}" if errors else "",
        "Right cause": right,
        "Wrong cause": wrong,
        "Invented": len(rest),
    }
    return cells, misses + [f"invented {incident}" for incident in rest]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weeks", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--scrape-interval", type=int, choices=(15, 30, 60), default=60)
    parser.add_argument("--source", choices=SOURCES, action="append")
    options = parser.parse_args()
    logging.disable()
    remarks = []

    def rows(source):
        for seed in range(options.first_seed, options.first_seed + options.weeks):
            week = simulate(seed, options.scrape_interval, has_sidecars=SOURCES[source])
            listed, took = reported(week)
            cells, misses = scored(week, listed)
            remarks.extend(f"Seed {seed}, from {source}: {miss}." for miss in misses)
            yield {"Week": f"{seed}: {week.facts}", **cells, "Took, s": f"{took:.0f}"}

    for source in options.source or SOURCES:
        tables.table(f"From the {source}' series", rows(source))
    print("", *remarks, sep="\n")


if __name__ == "__main__":
    main()
