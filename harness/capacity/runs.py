"""Sends one list of requests to a service, on simulated engines or on real vLLM."""

import math
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

from harness.captures import quantile
from harness.rig.load import Ask, Load
from harness.rig.plugin.step_cost import SPREAD, Gpu
from harness.rig.remedies import ALLOWED_SHARE
from harness.rig.service import Engine as RigEngine
from harness.rig.service import Service
from harness.simulators.batching_engine import Engine, Job, Tuning
from harness.simulators.vllm_metrics import T0
from ttft_exporter.config import Engine as Watched
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Poll, Record
from ttft_exporter.sources.engine_poller import EnginePoller


@dataclass(frozen=True)
class Deployment:
    gpu: Gpu
    slots: int
    kv_tokens: int
    tokens_per_step: int
    budget: float
    replicas: int = 1
    speed: float = 1.0


class Traffic(NamedTuple):
    """Those that come before `since` only fill the engine: they are not scored."""

    arrivals: list
    since: float
    watched_before: float = 0.0  # seconds

    @property
    def scored(self):
        return [arrival for arrival in self.arrivals if arrival.at >= self.since]

    @property
    def seconds(self):
        return self.arrivals[-1].at - self.since

    @property
    def rate(self):
        return len(self.scored) / self.seconds

    def at_rate(self, rate):
        """The same requests, closer together or further apart."""
        pace = self.rate / rate
        return Traffic([a._replace(at=a.at * pace) for a in self.arrivals], self.since * pace)

    def routes(self, replicas):
        """At random, as by a Kubernetes Service."""
        return random.Random(replicas).choices(range(replicas), k=len(self.arrivals))


class Ran(NamedTuple):
    ttfts: list
    budget: float
    polls: list = ()  # of each replica
    records: list = ()

    @property
    def over_budget(self):
        return sum(seconds > self.budget for seconds in self.ttfts) / len(self.ttfts)

    @property
    def holds(self):
        return self.over_budget <= ALLOWED_SHARE

    @property
    def p95(self):
        return quantile([min(seconds, 100 * self.budget) for seconds in self.ttfts], 0.95)


def simulated(deployment, traffic, *, is_watched=False, shows_arrivals=True):
    tuning = Tuning(
        deployment.slots,
        deployment.kv_tokens,
        deployment.tokens_per_step,
        gpu=deployment.gpu,
        looks_ahead=True,
        jitter=SPREAD,
        slowdown=1 / deployment.speed,
        preempts=True,
        shows_arrivals=shows_arrivals,
        shows_steps=True,
    )
    jobs = [Job(T0 + a.at, a.prompt, a.cached, a.output, a.cached) for a in traffic.arrivals]
    routes, polls = traffic.routes(deployment.replicas), []
    kv_size = f'vllm:cache_config_info{{kv_cache_size_tokens="{tuning.kv_tokens}"}} 1.0\n'
    for number in range(deployment.replicas):
        engine = Engine(replace(tuning), T0 - 1000, T0, seed=number, is_watched=is_watched)
        for job, route in zip(jobs, routes, strict=True):
            if route == number:
                engine.submit(job)
        polls.append([])
        for second in range(
            math.ceil(traffic.watched_before + traffic.seconds) + 1 if is_watched else 0
        ):
            engine.advance(at := T0 + traffic.since - traffic.watched_before + second)
            polls[-1].append(Poll(at, 200, engine.scrape_text() + kv_size))
        # In short goes, since a step's cost is worked out afresh only at each.
        for job in jobs:
            while engine.running and engine.now < job.at:
                engine.advance(math.floor(engine.now) + 1)
            engine.advance(math.ceil(job.at))
        for second in range(math.ceil(deployment.budget * 5)):
            engine.advance(math.ceil(jobs[-1].at) + second)
    ttfts = [job.first_token_at - job.at for job in jobs if job.at >= T0 + traffic.since]
    records = [_record(job) for job in jobs if is_watched and job.finished_at < math.inf]
    return Ran(ttfts, deployment.budget, polls, records)


def _record(job):
    phases = {Phase(name): job.phases[name] for name in ("overhead", "queue", "prefill")}
    times = job.first_token_at - job.at, job.finished_at - job.at
    return Record(job.at, *times, phases, job.prompt, job.output)


def on_vllm(servers, deployment, traffic, *, is_watched=False):
    """`servers` is the rig's."""
    # Tokens after the first are streamed in batches, which spares the machine's few cores.
    flags = ("--max-num-batched-tokens", deployment.tokens_per_step, "--stream-interval", 50)
    engine = RigEngine(deployment.slots, deployment.kv_tokens, gpu=deployment.gpu, flags=flags)
    urls = servers.urls_for(Service(engine, [], speeds=(deployment.speed,) * deployment.replicas))
    asks = [
        Ask(a.at, a.prompt, a.output, shared_tokens=a.cached, replica=route)
        for a, route in zip(traffic.arrivals, traffic.routes(len(urls)), strict=True)
    ]
    load, polls = Load(urls, asks), []
    if is_watched:
        with ThreadPoolExecutor() as threads:
            polls = list(threads.map(_watched, urls, [traffic] * len(urls)))
    ttfts = [ttft for ask, ttft in load.wait().first_tokens if ask.after >= traffic.since]
    ttfts += [math.inf] * (len(traffic.scored) - len(ttfts))
    return Ran(ttfts, deployment.budget, polls)


def _watched(url, traffic):
    stop, seconds = threading.Event(), traffic.watched_before + traffic.seconds
    stop.wait(traffic.since - traffic.watched_before)
    return list(EnginePoller(Watched.at(url)).polls(1, stop, seconds))
