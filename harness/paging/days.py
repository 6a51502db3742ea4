"""Healthy days, with all that looks like an incident and is not one."""

import itertools
import random
from dataclasses import dataclass

from harness.paging import traffic
from harness.paging.fleet import Counts, Fleet
from harness.paging.incidents import BUDGETS, RATES, REPLICAS
from harness.paging.runs import Run
from harness.paging.tape import SCRAPE_SECONDS
from harness.paging.traffic import Traffic

HOUR = 3600
SPELLS, SPELL_SECONDS, NIGHT_SECONDS = 6, 3 * HOUR, 6 * HOUR
BURST_SECONDS = 30
LOW_PRIORITY_WAITS = (120, 300)
BUSY = 50  # requests a second
SETTLING, LAP = 420, 300  # by then an old pod has served its last request
# Each has at most 3% over budget, bursts included: the steady share's range, and the bursts.
MOODS = {
    "2% at low priority": ((0, 0.001), 1),
    "near the limit": ((0.02, 0.029), 0),
    "bursty": ((0, 0.005), 2),
}


@dataclass(frozen=True)
class Day:
    """Six spells of traffic and a night.

    The first six days have every rate, budget and shape together.
    """

    number: int
    seed: int
    rates: tuple = RATES
    poll_seconds: int = 15
    replays: bool = True

    @property
    def budget(self):
        return BUDGETS[(self.seed + self.number) % len(BUDGETS)]

    def simulate(self, read):
        chance = random.Random(f"day {self.number} {self.seed}")
        replicas, counts_arrivals = chance.choice(REPLICAS), chance.random() < 0.5
        fleet = Fleet(replicas, self.budget, counts_arrivals, read, chance, self.poll_seconds)
        diary = _Diary(fleet, self.budget, chance, self.replays)
        night, rollouts = chance.randrange(1, SPELLS), chance.sample(range(SPELLS), 2)
        moods = chance.sample([*MOODS] * 2, SPELLS)
        for number, (rate, shape) in enumerate(self._spells()):
            if number == night:
                diary.night()
            diary.spell(rate, shape, moods[number], number in rollouts, number == night)
        arrivals = "counted" if counts_arrivals else "not counted"
        facts = f"replicas: {replicas}, arrivals {arrivals}"
        return Run(self, facts, diary.counts, fleet.played, diary=diary.entries), fleet.tape

    def _spells(self):
        pairs = list(itertools.product(self.rates, traffic.SHAPES))
        random.Random(f"{self.budget} {self.seed}").shuffle(pairs)
        first = self.number // len(BUDGETS) * SPELLS
        return [pairs[n % len(pairs)] for n in range(first, first + SPELLS)]


class _Diary:
    def __init__(self, fleet, budget, chance, replays):
        self.entries = []  # when each thing began, and what it was
        self._fleet, self._budget, self._chance = fleet, budget, chance
        self._replays, self._replayed = replays, Counts()

    @property
    def counts(self):
        return self._fleet.counts + self._replayed

    def spell(self, rate, shape, mood, has_rollout, is_morning):
        fleet, chance, (shares, bursts) = self._fleet, self._chance, MOODS[mood]
        share, phase = chance.uniform(*shares), chance.choice(("queue", "prefill"))
        mix = self._mix(shape, share, phase)
        ordinary = usual = Traffic(rate, mix)
        if "low priority" in mood:
            usual = Traffic(rate, traffic.with_low_priority(mix, 0.02, LOW_PRIORITY_WAITS, chance))
        self._note(f"{rate:g} a second, {shape}, time in {phase}, {mood}, {share:.1%} slow")
        start = fleet.played
        # Each event has a quarter of an hour of its own. A morning's first burst has the first,
        # when no window holds any healthy traffic to dilute it.
        quarters = chance.sample(range(1, SPELL_SECONDS // 900 - 2), bursts + has_rollout)
        quarters[:1] = [0] if is_morning and bursts else quarters[:1]
        events = [self._burst] * bursts + [self._rollout] * has_rollout
        for quarter, event in sorted(zip(quarters, events, strict=True), key=lambda x: x[0]):
            self._steady(usual, start + 900 * quarter + chance.randrange(900))
            event(usual, shape)
        # Nothing waits on into a night, when the engine would be free to serve it.
        self._steady(usual, start + SPELL_SECONDS - LOW_PRIORITY_WAITS[1])
        fleet.run(ordinary, start + SPELL_SECONDS - fleet.played)

    def night(self):
        share, rate = self._chance.uniform(0.5, 1), self._chance.uniform(0.2, 2)
        mix = traffic.with_quick_cancels(self._mix("narrow", 0, "prefill"), share, self._chance)
        idle, cancels = Traffic(0, []), Traffic(rate, mix)
        for what, some, hours in (
            ("idle", idle, 2),
            (f"{rate:.1f} a second, {share:.0%} cancelled at once", cancels, 1),
            ("idle", idle, NIGHT_SECONDS // HOUR - 3),
        ):
            self._note(what)
            self._steady(some, self._fleet.played + hours * HOUR)

    def _steady(self, usual, until):
        """At low rates chance alone can page, so only busy or idle stretches are replayed."""
        fleet = self._fleet
        is_replayed = self._replays and not 0 < usual.per_second < BUSY
        if is_replayed and until - fleet.played > SETTLING + 2 * LAP:
            fleet.run(usual, SETTLING + -fleet.now % SCRAPE_SECONDS)
            before = fleet.counts
            fleet.run(usual, LAP)
            for _ in range((until - fleet.played) // LAP):
                fleet.tape.replay(LAP, LAP)
                self._replayed += fleet.counts - before
        fleet.run(usual, until - fleet.played)

    def _burst(self, usual, shape):
        factor, share = self._chance.uniform(2.5, 3.5), self._chance.uniform(0.9, 1)
        self._note(f"a burst at {factor:.1f} times the rate")
        burst = Traffic(factor * usual.per_second, self._mix(shape, share, "queue"))
        self._fleet.run(burst, BURST_SECONDS)

    def _rollout(self, usual, _):
        self._note("a rollout")
        for old in list(self._fleet.pods):
            load_seconds = self._chance.randrange(60, 240)
            self._fleet.add_pod(load_seconds)
            self._fleet.run(usual, load_seconds)
            old.is_draining = True

    def _mix(self, shape, share, phase):
        ttfts = traffic.ttfts(shape, self._budget, share, self._chance)
        return traffic.mix_of(ttfts, phase, self._chance)

    def _note(self, what):
        self.entries.append((self._fleet.played, what))
