"""A week of a few simulated replicas, with five unlike incidents whose starts and causes are known.

A week of requests would take many minutes to simulate. So healthy time is put together from laps
at several loads, and only the incidents are simulated where they happen.
"""

import math
import random
from dataclasses import dataclass, replace
from typing import NamedTuple

from harness.simulators.batching_engine import Engine, Job, Tuning
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.vllm_metrics import T0
from ttft_exporter.config import Config
from ttft_exporter.model.readings import Poll

HOUR, DAY = 3600, 86400
WEEK = 7 * DAY
BUDGET = 2.0
LAP, LAPS_PER_LOAD, LOADS = 600, 2, (0.4, 0.55, 0.7, 0.85, 1.0)
POLL_SECONDS, DRAIN_SECONDS, AFTERMATH = 5, 10, 420
SYSTEM_PROMPT, PATIENCE = 6000, 45
HEALTHY = Tuning(slots=20, shows_arrivals=True, shows_steps=True)


class Conditions(NamedTuple):
    load: float  # as a share of the daily peak
    hits_cache: bool = True
    answers: float = 1
    to_first: float = 0  # the share of requests that bypass the router's choice
    first: Tuning = HEALTHY
    others: Tuning = HEALTHY


def _all(**changes):
    return dict.fromkeys(("first", "others"), replace(HEALTHY, **changes))


# By the cause that a report should give.
FAULTS = {
    "slots_full": _all(slots=4),
    "kv_cache_full": _all(kv_tokens=1500),
    "lost_cache_hits": {"hits_cache": False},
    "decode_starves_prefill": {"answers": 5},
    "uneven_routing": {"to_first": 1},
    "slow_replica": {"first": replace(HEALTHY, slowdown=4)},
    "stall": {"first": replace(HEALTHY, frozen=True)},
    "api_server": _all(api_seconds=3),
}


class TrueIncident(NamedTuple):
    cause: str
    start: float
    end: float
    over_budget: float


@dataclass
class Week:
    rounds: list  # of scrapes as they were simulated: for each replica, values by series
    played: list  # the rounds in the order in which the week has them
    interval: int
    incidents: list
    facts: str

    @property
    def end(self):
        return T0 + WEEK


def simulate(seed, interval, *, has_sidecars):
    chance = random.Random(f"week {seed}")
    service = _Service(chance, interval, has_sidecars)
    service.run(Conditions(LOADS[0]), LAP)  # until the sidecars have settled
    laps = {load: [service.lap(load) for _ in range(LAPS_PER_LOAD)] for load in LOADS}
    # At night the same faults would not break the budget. Two can fall on one afternoon.
    hours = [day * 24 + hour for day in range(7) for hour in range(9, 19, 2)]
    hours, causes = chance.sample(hours, 5), chance.sample(list(FAULTS), 5)
    if service.replicas == 2:  # either can take all of the traffic, so routing breaks nothing
        spare = next(cause for cause in FAULTS if cause not in (*causes, "uneven_routing"))
        causes = [spare if cause == "uneven_routing" else cause for cause in causes]
    due = dict(zip(hours, causes, strict=True))
    played, incidents = [], []
    while (now := len(played) * interval) < WEEK:
        wanted = 0.7 - 0.3 * math.cos(2 * math.pi * (now - 2 * HOUR) / DAY)
        load = min(LOADS, key=lambda each: abs(each - wanted))
        if cause := due.pop(now // HOUR, None):
            rounds, incident = service.incident(load, cause, T0 + now)
            played += rounds
            incidents.append(incident)
        else:
            played += chance.choice(laps[load])
    return Week(service.rounds, played, interval, incidents, service.facts)


class _Service:
    def __init__(self, chance, interval, has_sidecars):
        self._chance, self._interval, self._now = chance, interval, 0
        replicas, peak = chance.choice((2, 3)), chance.uniform(4.5, 6)
        self.replicas, self._peak = replicas, peak * replicas
        self.facts = f"{replicas} replicas, peak {self._peak:.0f} a second"
        self._engines = [Engine(HEALTHY, T0 - 2 * HOUR, T0) for _ in range(replicas)]
        config = Config().with_ttft(BUDGET)
        self._sidecars = [OfflineSidecar(config, T0) for _ in self._engines if has_sidecars]
        self.rounds = []

    def lap(self, load):
        """Half of them have a burst, which is not an incident."""
        first, burst = len(self.rounds), self._chance.choice((0, 10))
        self.run(Conditions(load), LAP // 2)
        self.run(Conditions(2 * load), burst)
        return self._finish(load, LAP // 2 - burst, first)

    def incident(self, load, cause, at):
        first, began = len(self.rounds), self._now
        self.run(Conditions(load), self._chance.randrange(60, LAP, POLL_SECONDS))
        start, lasts = self._now, self._chance.randrange(300, 1200, POLL_SECONDS)
        faulty = Conditions(load, **FAULTS[cause])
        if self._chance.random() < 0.5:  # a bad setting then reached one replica alone
            faulty = faulty._replace(others=HEALTHY)
        jobs = self.run(faulty, lasts)
        rounds = self._finish(load, AFTERMATH, first)
        over = sum(job.first_token_at - job.at > BUDGET for job in jobs) / len(jobs)
        return rounds, TrueIncident(cause, at + start - began, at + start - began + lasts, over)

    def run(self, conditions, seconds):
        chance, jobs = self._chance, []
        for index, engine in enumerate(self._engines):
            engine.tuning = conditions.others if index else conditions.first
        for _ in range(seconds // POLL_SECONDS):
            at, self._now = T0 + self._now, self._now + POLL_SECONDS
            rate = conditions.load * self._peak
            while rate and (at := at + chance.expovariate(rate)) < T0 + self._now:
                jobs.append(job := self._job(at, conditions))
                is_routed = chance.random() >= conditions.to_first
                (chance.choice(self._engines) if is_routed else self._engines[0]).submit(job)
            self._watch()
        return jobs

    def _finish(self, load, seconds, first):
        """At a scrape and with idle engines, so that any lap can follow."""
        seconds += -(self._now + seconds) % self._interval
        self.run(Conditions(load), seconds - DRAIN_SECONDS)
        self.run(Conditions(0), DRAIN_SECONDS)
        return range(first, len(self.rounds))

    def _job(self, at, conditions):
        """One prompt in a thousand is so long that it and its neighbours miss the budget."""
        chance, cached = self._chance, SYSTEM_PROMPT * conditions.hits_cache
        own = chance.randrange(30_000, 50_000) if chance.random() < 0.001 else 0
        prompt = SYSTEM_PROMPT + (own or chance.randrange(50, 500))
        output = round(chance.randrange(20, 100) * conditions.answers)
        return Job(at, prompt, cached, output, shared=cached, patience=PATIENCE)

    def _watch(self):
        for engine in self._engines:
            engine.advance(T0 + self._now)
        for sidecar, engine in zip(self._sidecars, self._engines, strict=False):
            sidecar.take(Poll(T0 + self._now, 200, engine.scrape_text()))
        if self._now % self._interval == 0:
            self.rounds.append([_values(t.scrape_text()) for t in self._sidecars or self._engines])


def _values(text):
    lines = (line.rpartition(" ") for line in text.splitlines() if line[0] != "#")
    return {series: float(value) for series, _, value in lines}
