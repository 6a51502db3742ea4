"""Draws a service, changes one thing about it, and polls a simulated engine of each side."""

import math
import random
from dataclasses import dataclass, replace

from harness.simulators.batching_engine import Engine, Job, Tuning
from harness.simulators.vllm_metrics import T0
from ttft_exporter.cli.compare import SLICES
from ttft_exporter.config import Config
from ttft_exporter.explain.replay import Replay
from ttft_exporter.model.readings import Poll

WARM_UP = 60
LARGEST = 6  # times the mean size


@dataclass(frozen=True)
class Service:
    tuning: Tuning
    rate: float
    prompt: float  # mean tokens
    answer: float
    hits: float = 0.0  # the share of each prompt that is cached
    size_spread: float = 0.5
    burstiness: float = 1.0  # the gaps' standard deviation over their mean
    patience: float = math.inf

    def tuned(self, **factors):
        scaled = {name: getattr(self.tuning, name) * factor for name, factor in factors.items()}
        return replace(self, tuning=replace(self.tuning, **scaled))

    @property
    def prompt_load(self):
        """The share of the GPU's time that prompts take."""
        return self.rate * self.prompt * (1 - self.hits) * self.tuning.token_seconds

    @property
    def batch_load(self):
        """And the share that the running requests add to the steps."""
        context = (self.prompt + self.answer / 2) * self.tuning.context_seconds
        return self.rate * self.answer * (context + self.tuning.running_seconds)

    @property
    def running(self):
        step = self.tuning.step_seconds / (1 - self.prompt_load - self.batch_load)
        return self.rate * self.answer * step + self.prompt_load


def slower_prefill(service, factor=1.25):
    return service.tuned(token_seconds=factor)


def slower_step(service, factor=1.25):
    return service.tuned(step_seconds=factor, running_seconds=factor, context_seconds=factor)


def more_traffic(service):
    return replace(service, rate=service.rate * 1.4)


def longer_prompts(service):
    return replace(service, prompt=service.prompt * 1.4)


def colder_caches(service):
    return replace(service, hits=service.hits / 2)


def burstier(service):
    return replace(service, burstiness=service.burstiness * 2)


def too_few_slots(service):
    slots = max(math.floor(service.running * 0.9), 1)
    return replace(service, tuning=replace(service.tuning, slots=slots))


def too_little_kv(service):
    tokens = math.ceil(service.running * (service.prompt + service.answer / 2) * 0.9)
    return replace(service, tuning=replace(service.tuning, kv_tokens=tokens))


def draw(seed):
    """A service that keeps up, with a GPU 10 to 70% loaded. A change may overload it."""
    chance = random.Random(seed)

    def between(low, high):
        return math.exp(chance.uniform(math.log(low), math.log(high)))

    while True:
        # Four public runs on GPUs had these proportions: see harness/rig/plugin/step_cost.py.
        step, hits = between(0.006, 0.03), chance.uniform(0.2, 0.7)
        tuning = Tuning(
            tokens_per_step=chance.choice([2048, 4096, 8192, 16384]),
            step_seconds=step,
            running_seconds=step * between(0.0003, 0.003),
            token_seconds=step / between(150, 350),
            context_seconds=step / between(45_000, 200_000),
            jitter=chance.uniform(0.01, 0.1),
            preempts=True,
            shows_arrivals=chance.random() < 0.6,
            shows_steps=True,
        )
        service = Service(
            tuning,
            rate=between(2, 40),
            prompt=between(200, 4000) / (1 - hits),
            answer=between(40, 600),
            hits=hits,
            size_spread=chance.uniform(0, 1),
            burstiness=chance.choice([1, 1, between(1, 2.5)]),
        )
        if 0.1 < service.prompt_load + service.batch_load < 0.7:
            break
    peak = service.running + 3 * service.burstiness * math.sqrt(service.running)
    footprint = service.prompt + service.answer
    slots = math.ceil(peak * between(1, 8))
    kv_tokens = round(max(peak * footprint * between(1.2, 8), 20 * footprint))
    return replace(service, tuning=replace(tuning, slots=slots, kv_tokens=kv_tokens))


def polled(service, seed, seconds=300, every=1):
    """The polls, and the true TTFT of each request that got its first token among them."""
    engine = Engine(replace(service.tuning), T0 - 1000, T0 - WARM_UP, seed=seed)
    coming, jobs, polls = _jobs(service, random.Random(seed)), [], []
    job = next(coming)
    for at in range(round(T0), round(T0) + seconds + 1, every):
        while job.at < at:
            engine.submit(job)
            jobs.append(job)
            job = next(coming)
        engine.advance(at)
        polls.append(Poll(at, 200, engine.scrape_text()))
    return polls, [j.first_token_at - j.at for j in jobs if T0 < j.first_token_at < math.inf]


def windows_of(polls):
    """As `ttft compare` has them of a recording."""
    config = Config()
    replay = Replay(config.engines[0], config, slices=SLICES)
    for poll in polls:
        replay.take(poll)
    replay.close()
    return replay.observed().windows


def _jobs(service, chance):
    at, shape, spread = T0 - WARM_UP, service.burstiness**-2, service.size_spread

    def size(mean):
        return math.ceil(mean * min(chance.lognormvariate(-(spread**2) / 2, spread), LARGEST))

    while True:
        at += chance.gammavariate(shape, 1 / shape / service.rate)
        prompt = size(service.prompt)
        cached = int(prompt * service.hits)
        yield Job(at, prompt, cached, size(service.answer) + 1, patience=service.patience)
