"""Simulates scenarios and evaluates the rules over them, many to one run of promtool."""

import logging
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

from harness.paging.evaluation import firings, names_read
from harness.paging.fleet import Counts


@dataclass
class Run:
    """Its times are played seconds, as its firings' are."""

    scenario: object
    facts: str  # what was drawn
    counts: Counts  # during the fault, or all day
    seconds: int
    begins: float = 0.0
    ends: float = 0.0
    past: Counts | None = None
    diary: list = field(default_factory=list)  # when each part of a day began, and what it was
    firings: list = field(default_factory=list)


def run_all(scenarios, jobs=1, all_warnings=False, batch_size=40):
    """Each scenario's `simulate(read)` gives its `Run` and its tape."""
    count = min(jobs * -(-len(scenarios) // (jobs * batch_size)), len(scenarios))
    batches = [scenarios[n::count] for n in range(count)]
    with ProcessPoolExecutor(jobs, initializer=logging.disable) as pool:
        done = pool.map(_run_batch, batches, [all_warnings] * count)
        runs = [run for batch in done for run in batch]
    return sorted(runs, key=lambda run: scenarios.index(run.scenario))


def _run_batch(scenarios, all_warnings):
    runs, series = {}, []
    for number, scenario in enumerate(scenarios):
        runs[f"run-{number}"], tape = scenario.simulate(names_read(all_warnings))
        series += tape.input_series(namespace=f"run-{number}")
    found = firings(series, max(run.seconds for run in runs.values()), all_warnings)
    for namespace, run in runs.items():
        # A shorter run's series just stop, and what the rules make of that is not its result.
        run.firings = [f for f in found.get(namespace, ()) if f.began <= run.seconds]
    return list(runs.values())
