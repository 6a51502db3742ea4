"""How well headroom, remedies and `ttft plan` predict reruns: python -m benchmarks.capacity.

It needs ../shared/data. With --rig the reruns are on real vLLM, at 35 minutes a scenario.
"""

import argparse
import contextlib
import logging
import pickle
import statistics
from functools import partial
from pathlib import Path

from benchmarks import tables
from harness.capacity import gpu_runs, scenarios, trials
from harness.capacity.overloads import cure
from harness.capacity.runs import simulated
from harness.capacity.scores import score

OTHER_WAYS = {
    "With spans": {"has_spans": True},
    "Slots not in the config": {"knows_slots": False},
    "Scraped every 15 s": {"every": 15},
}
GROUPS = (*scenarios.LIMITS, *scenarios.TRACES)
TOP_RATE = ("Runs", "Gave a number", "Within 10%", "Bounds held", "Median error", "Worst")


def kept(folder, name, make):
    """Reruns do not depend on the product, so they can be scored again."""
    if folder is None:
        return make()
    if not (path := folder / f"{name}.pickle").exists():
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


def drawn(seeds, folder, name, **how):
    for seed in seeds:
        with contextlib.suppress(LookupError):
            yield kept(folder, f"{name}-{seed}", partial(scenarios.draw, seed, **how))


def top_rate_row(name, scores):
    errors = [each.error for each in scores if each.error is not None]
    close, held = sum(abs(e) <= 0.1 for e in errors), sum(each.is_in_bounds for each in scores)
    typical = f"{statistics.median(map(abs, errors)):.1%}" if errors else ""
    worst = f"{max(errors, key=abs):+.0%}" if errors else ""
    tables.row(name, len(scores), len(errors), close, held, typical, worst)


def print_p95s(scores):
    tables.head("p95 TTFT up to 85% load", "Predictions", "Within 20%", "Median error")
    rows = [errors for each in scores for errors in each.p95_errors]
    for column, name in enumerate(("`ttft plan`", "Scaling by utilisation", "M/M/c")):
        errors = [abs(row[column]) for row in rows if row[column] is not None]
        close = sum(error <= 0.2 for error in errors)
        tables.row(name, len(errors), close, f"{statistics.median(errors):.0%}")


def print_cures(cures):
    tables.head("Overloads", "How many", "Gave a remedy", "It restored the budget", "And was near")
    for name in (*scenarios.LIMITS, "**All**"):
        some = [each for each in cures if name in (each.scenario.limit, "**All**")]
        restored = [each for each in some if each.restores]
        given = sum(each.remedy is not None for each in some)
        tables.row(name, len(some), given, len(restored), sum(each.is_near for each in restored))


def print_gpu_runs():
    tables.head("Run on a real GPU", "Mean TTFT, s", "Fitted on 30 s", "Fitted on 12 s")
    for name in gpu_runs.SINGLE_ENGINE:
        made = [gpu_runs.forecast(name, seconds) for seconds in (30, 12)]
        errors = (f"{f.predicted / f.true - 1:+.0%}" if f.predicted else "declines" for f in made)
        tables.row(name, f"{made[0].true:.1f}", *errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", type=int, default=90)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rig", action="store_true")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Keep the reruns here.")
    options = parser.parse_args()
    logging.disable()
    seeds, folder = range(options.first_seed, options.first_seed + options.scenarios), options.keep
    busy, scores = list(drawn(seeds, folder, "scenario")), {name: [] for name in ("", *OTHER_WAYS)}
    for each in busy:
        if options.rig:
            trial = kept(folder, f"trial-{each.seed}", partial(trials.on_the_rig, each))
        else:
            trial = trials.on_the_simulator(each)
        scores[""].append(score(trial))
        for name, watching in OTHER_WAYS.items():
            if trial.watched.records or "has_spans" not in watching:
                scores[name].append(score(trial, with_p95=False, **watching))

    tables.head("Top rate, from five minutes", *TOP_RATE)
    for name in GROUPS:
        top_rate_row(name, [s for s in scores[""] if name in (s.scenario.limit, s.scenario.trace)])
    top_rate_row("**All**, at 50 to 70% load", scores[""])
    for name in OTHER_WAYS:
        top_rate_row(name, scores[name])
    if not options.rig:
        light = drawn(seeds[: len(seeds) // 3], folder, "light", loads=(0.1, 0.1))
        light = [score(trials.on_the_simulator(each), with_p95=False) for each in light]
        top_rate_row("At 10% load", light)
    print_p95s(scores[""])
    on_rig = (kept(folder, f"cure-{s.seed}", partial(trials.cure_on_the_rig, s)) for s in busy)
    cures = on_rig if options.rig else (cure(simulated, each) for each in busy)
    print_cures(list(filter(None, cures)))
    print_gpu_runs()


if __name__ == "__main__":
    main()
