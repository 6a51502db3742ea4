"""Watches a scenario for five minutes, then reruns it for the truth."""

import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

from harness.capacity.overloads import cure
from harness.capacity.runs import Ran, on_vllm, simulated
from harness.capacity.scenarios import Scenario
from harness.capacity.truth import top_rate
from harness.rig.service import Servers


class Trial(NamedTuple):
    scenario: Scenario
    watched: Ran
    top: float | None  # requests a second
    p95s: dict  # by rate


def on_the_simulator(scenario):
    deployment, traffic, top = scenario.deployment, scenario.traffic, scenario.top
    # Half are like versions of vLLM that do not count arrivals.
    watched = simulated(deployment, traffic, is_watched=True, shows_arrivals=scenario.seed % 2 == 0)
    rates = [load * top for load in (0.3, 0.5, 0.7, 0.85)]
    p95s = {rate: simulated(deployment, traffic.at_rate(rate)).p95 for rate in rates}
    return Trial(scenario, watched, top, p95s)


def on_the_rig(scenario):
    """It takes about 20 minutes. The simulator only says where to begin the search."""
    deployment, traffic = scenario.deployment, scenario.traffic
    with tempfile.TemporaryDirectory() as folder, Servers(Path(folder)) as servers:
        run = partial(on_vllm, servers)
        watched = run(deployment, traffic, is_watched=True)
        top = top_rate(run, deployment, traffic, 0.95 * scenario.top, step=1.1, runs=2)
        p95s = {0.85 * top: run(deployment, traffic.at_rate(0.85 * top)).p95} if top else {}
    return Trial(scenario, watched, top, p95s)


def cure_on_the_rig(scenario):
    """It takes about 15 minutes."""
    with tempfile.TemporaryDirectory() as folder, Servers(Path(folder)) as servers:
        return cure(partial(on_vllm, servers), scenario, most_replicas=1)
