"""An overload of a drawn scenario: does the first remedy end it, and would much less have done?"""

import random
from dataclasses import replace
from typing import NamedTuple

from harness.capacity.estimates import report_of, watched_by_the_product
from harness.capacity.runs import Traffic
from harness.capacity.truth import changed, is_near_the_least

CALM_SECONDS, HEAVY_SECONDS = 100, 140


class Cure(NamedTuple):
    scenario: object
    cause: str | None
    remedy: object  # the first, if there is one
    restores: bool = False
    is_near: bool = False


def overload_of(scenario, most_replicas=3):
    """The deployment; and its usual traffic, followed by 1.2 to 2.5 times what it can serve."""
    chance = random.Random(f"overload {scenario.seed}")
    replicas = chance.choice([1, *range(1, most_replicas + 1)])
    heavy = scenario.traffic.at_rate(scenario.top * chance.uniform(1.2, 2.5))
    arrivals = [a for a in _for_each(scenario.traffic, replicas) if a.at < CALM_SECONDS]
    arrivals += [
        a._replace(at=a.at + CALM_SECONDS)
        for a in _for_each(heavy, replicas)
        if a.at < HEAVY_SECONDS
    ]
    traffic = Traffic(arrivals, CALM_SECONDS, watched_before=CALM_SECONDS - 10)
    return replace(scenario.deployment, replicas=replicas), traffic


def _for_each(traffic, replicas):
    """Each replica adds the same traffic, begun elsewhere, so that bursts do not coincide."""
    end = traffic.arrivals[-1].at + 1 / traffic.rate
    shifts = [end * number / replicas for number in range(replicas)]
    return sorted(a._replace(at=(a.at + shift) % end) for shift in shifts for a in traffic.arrivals)


def cure(run, scenario, most_replicas=3):
    """None if the budget holds even so. The config does not state the slots."""
    deployment, traffic = overload_of(scenario, most_replicas)
    watched = run(deployment, traffic, is_watched=True)
    if watched.over_budget < 0.1:
        return None
    report = report_of(watched_by_the_product(deployment, watched, knows_slots=False))
    if not report.outlook.remedies:
        return Cure(scenario, report.verdict.cause, None)
    remedy = report.outlook.remedies[0]
    change, to = str(remedy.lever), remedy.after
    restores = run(changed(deployment, change, to), traffic).holds
    is_near = not restores or is_near_the_least(run, deployment, traffic, change, to)
    return Cure(scenario, report.verdict.cause, remedy, restores, is_near)
