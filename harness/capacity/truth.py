"""Finds by reruns what a service can serve. `run` takes a deployment and traffic."""

import math
from dataclasses import replace

REMOVED = 50  # a limit is removed by raising it this many times


def top_rate(run, deployment, traffic, guess, step=2.0, runs=8):
    """Where p95 TTFT crosses the budget, between the closest rates that were run either side."""
    below = above = None
    rate = guess
    for tried in range(1, 14):
        excess = math.log(run(deployment, traffic.at_rate(rate)).p95 / deployment.budget)
        below, above = ((rate, excess), above) if excess <= 0 else (below, (rate, excess))
        if not (below and above):
            rate *= step if below else 1 / step
        elif tried < runs:
            rate = math.sqrt(below[0] * above[0])
        else:
            return below[0] * (above[0] / below[0]) ** (below[1] / (below[1] - above[1]))
    return None


def first_limit(run, deployment, traffic, top):
    """The one whose removal lets it serve a tenth more than its top rate."""
    more = traffic.at_rate(1.1 * top)
    for limit, key in (("slots", "slots"), ("kv_cache", "kv_tokens")):
        if run(replace(deployment, **{key: REMOVED * getattr(deployment, key)}), more).holds:
            return limit
    return "compute"


def changed(deployment, change, to):
    """As a remedy says."""
    if change == "kv_scale":
        return replace(deployment, kv_tokens=round(deployment.kv_tokens * to))
    return replace(deployment, **{{"gpu_speed": "speed"}.get(change, change): to})


def is_near_the_least(run, deployment, traffic, change, to):
    """Within one replica, or 30%, of the least that restores the budget."""
    less = {"replicas": to - 2, "slots": math.ceil(to / 1.3) - 1}.get(change, to / 1.3)
    today = {"replicas": deployment.replicas, "slots": deployment.slots}.get(change, 1)
    return less <= today or not run(changed(deployment, change, less), traffic).holds
