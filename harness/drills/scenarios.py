"""Incidents drawn at random, as the polls of a few simulated replicas."""

import math
import random
from dataclasses import dataclass

from harness.simulators.batching_engine import Engine, Job, Tuning
from harness.simulators.vllm_metrics import T0
from ttft_exporter.config import Config
from ttft_exporter.model.readings import Poll

FAULTS = ("none", "traffic", "prompts", "cache", "answers", "stall", "restart", "routing")


@dataclass
class Scenario:
    fault: str
    replicas: int = 1
    rate: float = 4.0  # requests a second, for each replica
    slots: int = 8
    kv_tokens: int = 300_000
    begins: int = 40
    lasts: int = 40
    seconds: int = 100
    interval: int = 1
    budget: float = 2.0
    seed: int = 0

    @classmethod
    def drawn(cls, seed, replicas):
        chance = random.Random(seed)
        rate, begins, lasts = 2 ** chance.uniform(0, 5), *chance.sample(range(20, 50), 2)
        return cls(
            FAULTS[seed % len(FAULTS)],
            chance.choice(replicas),
            rate,
            slots=math.ceil(rate * chance.uniform(1.4, 3)),
            kv_tokens=chance.choice([300_000, round(rate * 1500) + 6000]),
            begins=begins,
            lasts=lasts,
            seconds=begins + lasts + chance.randrange(-10, 40),
            interval=chance.choice([1, 2]),
            budget=chance.choice([0.3, 1.5, 2.0]),
            seed=seed,
        )

    @property
    def config(self):
        return Config().with_ttft(self.budget)

    def polls(self):
        """For each moment, the poll of each replica. A fault that needs one strikes the first."""
        chance, arrival = random.Random(self.seed), T0
        engines = [self._engine(T0 - 1000, T0) for _ in range(self.replicas)]
        for second in range(0, self.seconds, self.interval):
            now = T0 + second
            fault = self.fault if 0 <= second - self.begins < self.lasts else None
            if fault == "restart":
                engines[0] = None
            engines[0] = engines[0] if fault else engines[0] or self._engine(T0 + self.begins, now)
            if engines[0]:
                engines[0].tuning.frozen = fault == "stall"
            up = [engine for engine in engines if engine]
            while arrival < now:
                if up:
                    engine = up[0] if fault == "routing" else chance.choice(up)
                    engine.submit(_job(arrival, fault, chance))
                arrival += chance.expovariate(
                    self.rate * self.replicas * (1 + 2 * (fault == "traffic"))
                )
            for engine in up:
                engine.advance(now)
            refused = Poll(now, None, error="connection refused", refused=True)
            yield [
                Poll(now, 200, engine.scrape_text()) if engine else refused for engine in engines
            ]

    def _engine(self, started_at, now):
        return Engine(Tuning(self.slots, self.kv_tokens), started_at, now)


def _job(at, fault, chance):
    prompt = 1500 + chance.randrange(50, 400) * (20 if fault == "prompts" else 1)
    cached, output = 0 if fault == "cache" else 1500, chance.randrange(20, 70)
    return Job(at, prompt, cached, output * (5 if fault == "answers" else 1), shared=cached)
