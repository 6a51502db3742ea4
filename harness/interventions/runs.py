"""Runs an incident's traffic through simulated engines, as it was or with some things changed."""

import math
import random
from collections import Counter
from dataclasses import dataclass, replace

from harness.simulators.batching_engine import Engine, Job, page_of
from harness.simulators.vllm_metrics import T0
from ttft_exporter.model.readings import Poll

# A limit is removed by raising it this many times. More GPU is this many times the speed.
REMOVED, FASTER = 1000, 16
_PREEMPTIONS, _GAUGES = "num_preemptions_total", ("num_requests_waiting", "kv_cache_usage_perc")


@dataclass
class Run:
    incident: object
    jobs: list  # each with its replica's number
    blocked: Counter  # the engines', over the window
    polls: list  # for each second, each server's
    waits: list  # for each of those seconds and replicas, the requests waiting and the KV in use
    preemptions: int

    @property
    def over_budget(self):
        """The share of the requests that came in the window, once the incident had begun."""
        incident = self.incident
        since, until = T0 + max(incident.onset, incident.watched_from), T0 + incident.seconds
        jobs = [job for _, job in self.jobs if since <= job.at <= until - incident.budget]
        return sum(job.first_token_at - job.at > incident.budget for job in jobs) / len(jobs)


def run(incident, changes=(), *, is_watched=False):
    """`changes`: `slots`, `kv_cache`, `gpu`, or an event, which is undone."""
    events = {name: factor for name, factor in incident.events.items() if name not in changes}
    tuning = replace(
        incident.tuning,
        slots=incident.tuning.slots * (REMOVED if "slots" in changes else 1),
        kv_tokens=incident.tuning.kv_tokens * (REMOVED if "kv_cache" in changes else 1),
        slowdown=1 / FASTER if "gpu" in changes else 1.0,
    )
    engines = [
        Engine(replace(tuning), T0 - 1000, T0, seed=n, is_watched=is_watched, engine=str(n))
        for n in range(incident.replicas)
    ]
    servers = [engines] if incident.are_ranks else [[engine] for engine in engines]
    jobs, polls, waits, sent = list(_jobs(incident, events)), [], [], 0
    for second in range(incident.seconds + 1):
        while sent < len(jobs) and jobs[sent][1].at < T0 + second:
            engines[jobs[sent][0]].submit(jobs[sent][1])
            sent += 1
        for engine in engines:
            engine.advance(T0 + second)
            if second == incident.watched_from:
                engine.blocked.clear()
                engine.rank.values[_PREEMPTIONS] = 0
            if second == incident.onset and "api_server" in events:
                engine.tuning.api_seconds = events["api_server"] * incident.budget
        if second == incident.onset:
            engines[0].tuning.slowdown *= events.get("replica", 1)
        if is_watched and second >= incident.watched_from:
            polls.append([Poll(T0 + second, 200, page_of(server)) for server in servers])
            waits += [[engine.rank.values[name] for name in _GAUGES] for engine in engines]
    preemptions = sum(engine.rank.values[_PREEMPTIONS] for engine in engines)
    return Run(
        incident,
        jobs,
        sum((engine.blocked for engine in engines), Counter()),
        polls,
        waits,
        preemptions,
    )


def _jobs(incident, events):
    """Whatever is changed, the same requests come at the same times."""
    chance, spread, at, turn = random.Random(incident.seed), incident.size_spread, 0.0, 0
    shape, largest = incident.burstiness**-2, incident.tuning.kv_tokens // 2

    def share(event):
        """Of its size after the onset."""
        return 1 if at >= incident.onset and event in events else 1 / incident.events.get(event, 1)

    def size(mean):
        return mean * chance.lognormvariate(-(spread**2) / 2, spread)

    until = incident.seconds - incident.quiet_for
    while (at := at + chance.gammavariate(shape, 1 / shape / incident.rate)) < until:
        prompt, answer = size(incident.prompt), size(incident.answer)
        is_sent, route, is_impatient = (chance.random() for _ in range(3))
        if is_sent >= share("traffic"):
            continue
        answer = min(math.ceil(answer * share("answers")), largest // 2) + 1
        prompt = min(math.ceil(prompt * share("prompts")), largest - answer)
        cached = min(int(prompt * (1 - share("cache_hits"))), prompt - 1)
        patience = incident.patience if is_impatient < incident.impatient else math.inf
        turn += 1
        replica = turn % incident.replicas if incident.is_round_robin else None
        if "routing" in events and at >= incident.onset:
            weight = events["routing"]
            replica = max(int(route * (weight + incident.replicas - 1) - weight + 1), 0)
        elif replica is None:
            replica = int(route * incident.replicas)
        yield replica, Job(T0 + at, prompt, cached, answer, patience=patience)
