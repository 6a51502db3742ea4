"""Draws a service, its traffic and what happens to it. Nothing here knows which cause results."""

import math
import random
from dataclasses import dataclass

from harness.simulators.batching_engine import Tuning

# What can change at the onset, and the range of the factor by which it does.
EVENTS = {
    "traffic": (1.3, 4),
    "answers": (2, 6),
    "prompts": (2, 8),
    "cache_hits": (3, 12),  # the tokens to compute, as a shared prefix stops hitting
    "routing": (1.7, 6),  # one replica's traffic, against each other's
    "replica": (1.7, 5),  # one replica's steps
    "api_server": (1, 3),  # its seconds, in budgets
}
_OF_A_FLEET = ("routing", "replica")


@dataclass(frozen=True)
class Incident:
    seed: int
    replicas: int
    are_ranks: bool  # of one server
    is_round_robin: bool
    rate: float  # requests a second in all, after the onset
    burstiness: float  # the gaps' standard deviation over their mean
    prompt: float  # mean tokens, after the onset
    answer: float
    size_spread: float
    impatient: float  # the share of clients that give up
    patience: float
    budget: float
    tuning: Tuning
    events: dict
    onset: int
    watched_from: int
    seconds: int
    quiet_for: int = 0  # seconds at the end in which no request comes

    @property
    def window(self):
        if self.watched_from > self.onset:
            return "mid-incident"
        return "from before" if self.watched_from else "from idle"


def draw(seed):
    chance = random.Random(seed)

    def between(low, high):
        return math.exp(chance.uniform(math.log(low), math.log(high)))

    replicas, rate = chance.choice([1, 1, 1, 2, 2, 3, 4, 5, 6, 8]), between(1, 200)
    possible = [event for event in EVENTS if replicas > 1 or event not in _OF_A_FLEET]
    # A surge is the commonest, and with no event at all the engine is overloaded from the start.
    possible += ["traffic"] * 2
    names = chance.sample(possible, chance.choice([0, 0, 1, 1, 1, 1, 1, 2]))
    events = {name: between(*EVENTS[name]) for name in names}

    # Sizes follow from how much of each GPU's time the prompts take, so that all rates are alike.
    each = rate / replicas
    step, token, prompt_load = between(0.005, 0.03), between(1e-5, 3e-4), between(0.04, 1.4)
    prompt, answer = min(max(prompt_load / each / token, 20), 40_000), between(20, 800)
    running = each * answer * step / (1 - min(prompt_load, 0.7))
    running += 2 * math.sqrt(running)
    footprint = prompt + answer / 2
    kv_tokens = round(max(running * footprint * between(0.4, 12), 2.2 * (prompt + answer)))
    tuning = Tuning(
        slots=math.ceil(running * between(0.4, 12)),
        kv_tokens=kv_tokens,
        tokens_per_step=chance.choice([1024, 2048, 2048, 4096, 8192, 16384]),
        step_seconds=step,
        running_seconds=step * between(0.01, 0.1) / max(running, 16),
        token_seconds=token,
        context_seconds=step * between(0.1, 2) / max(kv_tokens, 2 * running * footprint),
        jitter=chance.uniform(0.01, 0.1),
        preempts=chance.random() < 0.8,
        shows_arrivals=chance.random() < 0.6,
        shows_steps=True,
    )
    spread = chance.uniform(0, 1.1)
    # A budget that an idle engine meets for nearly all of the prompts that it had before.
    usual = prompt / events.get("prompts", 1) / events.get("cache_hits", 1)
    idle = usual * math.exp(2 * spread - spread**2 / 2) * (token + step / tuning.tokens_per_step)
    budget = round(max(between(0.5, 5), 2 * idle + 5 * step), 1)
    onset = chance.randrange(60, 120) if events else 0
    watched_from = chance.choice([0, onset // 3, onset + chance.randrange(20, 60)])
    return Incident(
        seed,
        replicas,
        are_ranks=replicas > 1 and chance.random() < 0.25,
        is_round_robin=chance.random() < 0.5,
        rate=rate,
        burstiness=chance.choice([1, 1, between(1, 3)]),
        prompt=prompt,
        answer=answer,
        size_spread=spread,
        impatient=chance.choice([0, 0, chance.uniform(0.2, 1)]),
        patience=budget * between(2, 12),
        budget=budget,
        tuning=tuning,
        events=events,
        onset=onset,
        watched_from=watched_from,
        seconds=max(onset, watched_from) + chance.randrange(90, 180),
    )
