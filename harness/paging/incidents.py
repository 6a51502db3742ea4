"""Incidents: a healthy past, a fault and a recovery, all drawn from the scenario's own name."""

import math
import random
from dataclasses import dataclass

from harness.paging import traffic
from harness.paging.fleet import Fleet
from harness.paging.runs import Run
from harness.paging.tape import SCRAPE_SECONDS
from harness.paging.traffic import Traffic

RATES, BUDGETS = (1, 10, 50, 200), (0.3, 1.5, 2.0)
REPLICAS = (1, 1, 2, 3)  # each costs a sidecar's CPU
HEALTHY_SHARE = 0.03
RESOLVE_WITHIN = 600
WATCHED_AFTER = 1200  # twice that, so that a late or second page shows
# Seconds before a stretch is steady enough to be played again. A fault's stragglers take longer.
SETTLING, SETTLING_AFTER_FAULT, SHORTEST_LAP = 45, 90, 60


@dataclass(frozen=True)
class Row:
    title: str
    within: int  # seconds
    lasts: tuple  # the least and the most seconds
    shares: tuple = ()
    only_warns: bool = False


ROWS = {
    "60": Row("60% or more", 180, (300, 2400), (0.6, 1.0)),
    "stall": Row("A stall", 180, (240, 360)),
    "outage": Row("No replica", 180, (240, 600)),
    "give-up": Row("Half give up, arrivals counted", 180, (300, 1200)),
    "give-up-unseen": Row("Half give up, only a waiting gauge", 180, (300, 1200)),
    "30": Row("30%", 720, (900, 2400), (0.3, 0.3)),
    "15": Row("15%", 3600, (3600, 3600), (0.15, 0.15), only_warns=True),
}


@dataclass(frozen=True)
class Incident:
    row: str
    rate: float
    budget: float
    shape: str
    seed: int
    past_seconds: int = 3600
    replays: bool = True

    @property
    def name(self):
        return f"{self.row} {self.rate:g} {self.budget:g} {self.shape} {self.seed}"

    def simulate(self, read):
        chance = random.Random(self.name)
        replicas, phase = chance.choice(REPLICAS), chance.choice(("queue", "prefill"))
        counts_arrivals = {"give-up": True, "give-up-unseen": False}.get(
            self.row, chance.random() < 0.5
        )
        fleet = Fleet(replicas, self.budget, counts_arrivals, read, chance)
        healthy = self._traffic(chance.uniform(0, HEALTHY_SHARE), phase, chance)
        lasts = chance.randint(*ROWS[self.row].lasts)
        play = Play(fleet, self.replays)
        play.steady(healthy, self.past_seconds)
        past = fleet.counts
        faults = {"stall": _stall, "outage": _outage}
        if self.row in faults:
            fault = faults[self.row](play, healthy, lasts, chance)
        else:
            faulty, fault = self._faulty_traffic(healthy, phase, chance)
            play.fault(healthy, faulty, lasts, chance)
        play.steady(healthy, WATCHED_AFTER, settling=SETTLING_AFTER_FAULT)
        arrivals = "counted" if counts_arrivals else "not counted"
        facts = f"replicas: {replicas}, time in {phase}, arrivals {arrivals}, {fault}"
        return play.run(self, facts, past), fleet.tape

    def _traffic(self, share, phase, chance):
        ttfts = traffic.ttfts(self.shape, self.budget, share, chance)
        return Traffic(self.rate, traffic.mix_of(ttfts, phase, chance))

    def _faulty_traffic(self, healthy, phase, chance):
        if shares := ROWS[self.row].shares:
            # The least share is the hardest, so half of the runs have it.
            faulty = self._traffic(
                chance.choice((shares[0], chance.uniform(*shares))), phase, chance
            )
            ttfts = sorted(request.ttft for request in faulty.mix)
            low, median, high = (ttfts[len(ttfts) * n // 10] for n in (1, 5, 9))
            return faulty, f"p10, p50 and p90 of {low:.2f}, {median:.2f} and {high:.2f} s"
        # Either way, those who are served mostly meet the budget, and flatter the histogram.
        if is_in_order := chance.random() < 0.5:
            patience = max(self.budget * chance.uniform(0.8, 1), 1.0)
        else:
            patience = max(self.budget, 1.0) * 2 ** chance.uniform(0.5, 4)
        mix = traffic.with_half_giving_up(healthy.mix, patience, is_in_order, chance)
        order = "served in order" if is_in_order else "passed over"
        return Traffic(self.rate, mix), f"{order}, leaving after {patience:.1f} s"


class Play:
    """Takes a fleet through an incident's stretches, and notes the fault's times and counts."""

    def __init__(self, fleet, replays=True):
        self.fleet, self._replays = fleet, replays
        self._begins = self._ends = self._before = self._counts = None

    def steady(self, traffic, seconds, least_requests=300, settling=SETTLING):
        """Simulates one lap, which holds enough requests to stand for the rest, and replays it."""
        fleet, until = self.fleet, self.fleet.played + seconds
        lap = SCRAPE_SECONDS * math.ceil(
            max(SHORTEST_LAP, least_requests / traffic.per_second) / SCRAPE_SECONDS
        )
        simulated = min(settling + lap, seconds) if self._replays else seconds
        fleet.run(traffic, simulated + -(fleet.now + simulated) % SCRAPE_SECONDS)
        fleet.tape.replay(lap, until - self.fleet.played)

    def fault(self, healthy, faulty, seconds, chance, settling=SETTLING):
        self.fleet.run(healthy, chance.randrange(SCRAPE_SECONDS))
        self.begin()
        self.fleet.run(faulty, settling)
        self._before = self.fleet.counts  # by now the sidecars count the fault's requests too
        self.steady(faulty, seconds - settling, least_requests=900, settling=0)
        self.end()

    def begin(self):
        self._begins, self._before = self.fleet.played, self.fleet.counts

    def end(self):
        self._ends, self._counts = self.fleet.played, self.fleet.counts - self._before

    def run(self, scenario, facts, past):
        return Run(scenario, facts, self._counts, self.fleet.played, self._begins, self._ends, past)


def _stall(play, healthy, lasts, chance):
    fleet, warning = play.fleet, 120 + chance.randrange(SCRAPE_SECONDS)
    stuck = fleet.pods[: chance.choice((1, len(fleet.pods)))]
    # An engine must know of its stall before it takes the requests that will meet it.
    for pod in stuck:
        pod.engine.frozen = (fleet.now + warning, fleet.now + warning + lasts)
    fleet.run(healthy, warning)
    play.begin()
    fleet.run(healthy, lasts)
    play.end()
    return f"{len(stuck)} frozen"


def _outage(play, healthy, lasts, chance):
    fleet, kind = play.fleet, chance.choice(("crashed", "replaced", "pending"))
    fleet.run(healthy, chance.randrange(SCRAPE_SECONDS))
    play.begin()
    if kind == "crashed":
        for pod in fleet.pods:
            pod.engine, pod.started_at, pod.ready_at = None, fleet.now, fleet.now + lasts
    else:
        fleet.pods.clear()
        if kind == "pending":
            for _ in range(fleet.wanted):
                fleet.add_pod(is_pending=True)
            fleet.run(healthy, lasts - 60)
            fleet.pods.clear()
            lasts = 60
        for _ in range(fleet.wanted):
            fleet.add_pod(lasts)
    fleet.run(healthy, lasts)
    play.end()
    return f"all {kind}"


def grid(rows, rates, budgets, shapes, seed, **options):
    """Every combination for each share. Other faults get one shape for each rate and budget."""
    return [
        Incident(row, rate, budget, shape, seed, **options)
        for row in rows
        for rate in rates
        for budget in budgets
        for shape in (traffic.SHAPES if ROWS[row].shares else [_any_shape(row, rate, budget, seed)])
        if shape in shapes
    ]


def _any_shape(row, rate, budget, seed):
    return random.Random(f"{row} {rate:g} {budget:g} {seed}").choice(traffic.SHAPES)
