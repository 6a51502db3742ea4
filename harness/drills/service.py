"""Replicas, each with the real sidecar's code, behind a router; and a probe of the whole path."""

import math
import random
from collections import Counter, deque
from dataclasses import dataclass, field, replace

from harness.simulators.batching_engine import Engine, Job, Tuning, first_token_buckets
from harness.simulators.offline_sidecar import OfflineSidecar
from ttft_exporter import catalogue as c
from ttft_exporter.config import Config
from ttft_exporter.config.probes import make_probe
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Poll, Role
from ttft_exporter.plumbing.address import parse_url
from ttft_exporter.probe.attempt import Attempt, EngineTiming, TimedBy
from ttft_exporter.probe.prober import Result
from ttft_exporter.probe.split import Observations, divide
from ttft_exporter.sidecar.probes import PeriodicProbe

MODEL = "llama"
POLL_SECONDS, SCRAPE_SECONDS = 5, 15
PROBE = make_probe("http://127.0.0.1:1", (parse_url("127.0.0.1:2"),), model=MODEL)  # never called
ROUND_TRIP = 0.005


@dataclass
class Traffic:
    """What is done to the trace's requests."""

    share: float = 1.0  # of them that are sent
    prompt_factor: float = 1.0
    output_factor: float = 1.0
    system_prompt: int = 0
    hits_cache: bool = True
    is_prefilled: bool = False  # by another pool
    first_replica_share: float | None = None
    path: dict = field(
        default_factory=lambda: {"network": 0.02, "gateway": 0.03, "delivery": 0.005}
    )


class Scaled:
    """A tuning as it stands at each moment, for an engine with this many times the capacity."""

    def __init__(self, tuning, scale):
        self._tuning = tuning
        self._factors = dict.fromkeys(("running_seconds", "token_seconds"), 1 / scale)
        self._factors |= dict.fromkeys(("slots", "kv_tokens", "tokens_per_step"), scale)

    def __getattr__(self, name):
        return getattr(self._tuning, name) * self._factors.get(name, 1)


class Pod:
    def __init__(self, name, config, tuning, role, now, load_seconds, scale):
        self._scaled = Scaled(tuning, scale) if scale > 1 else tuning
        self.name, self.tuning, self.takes_traffic = name, tuning, True
        self.started_at = now if load_seconds else now - 1000
        self.ready_at, self.engine = now + load_seconds, None
        self.sidecar = OfflineSidecar(config, now, model=MODEL, serving_role=role)
        self.sidecar.monitor.collectors.append(self._add_gpu)
        self._role, self._gpu, self._last_scrape = role or Role.BOTH, Counter(), ""

    def advance(self, now):
        if self.engine is None and now >= self.ready_at:
            self.engine = Engine(self._scaled, self.started_at, now)
        if self.engine is None:
            self.sidecar.take(Poll(now, None, error="connection refused", refused=True))
            return
        self.engine.advance(now)
        self._last_scrape = self.engine.scrape_text()
        self.sidecar.take(Poll(now, 200, self._last_scrape))
        busy = POLL_SECONDS * bool(self.engine.running)
        self._gpu.update({c.GPU_WATCHED: busy, c.GPU_SLOWED: busy * (self.tuning.slowdown > 1)})

    def scraped(self):
        return self.sidecar.scrape_text() + first_token_buckets(self._last_scrape)

    def _add_gpu(self, out):
        for metric, seconds in self._gpu.items():
            out.add(
                metric, (self.sidecar.monitor.config.engines[0].name, MODEL, self._role), seconds
            )


class Service:
    def __init__(self, namespace, scrapes, arrivals, start, seed, budget=2.0, role=None):
        self.scale = 1  # of each new pod's capacity
        self.namespace, self.now, self.traffic, self.pods = namespace, start, Traffic(), []
        self.jobs, self.probes = [], []  # the truth: (job, the path's phases) for a probe
        self._config = Config(budgets=(Budget(ttft=budget),))
        self._scrapes, self._arrivals, self._role = scrapes, arrivals, role
        self._next, self._random, self._made = next(arrivals), random.Random(seed), 0
        self._prober, self._probe, self._open_probes = None, None, deque()

    def add_pod(self, load_seconds=0, **tuning):
        self._made += 1
        name = f"pod-{self._made}"
        pod = Pod(
            name, self._config, Tuning(**tuning), self._role, self.now, load_seconds, self.scale
        )
        self.pods.append(pod)
        pod.advance(self.now)
        return pod

    def add_probe(self):
        self._prober = OfflineSidecar(self._config, self.now)
        self._prober.monitor.engines.clear()
        self._probe = PeriodicProbe(PROBE, self._prober.monitor)
        self._prober.monitor.collectors.append(self._probe.collect)

    def tune(self, **changes):
        for pod in self.pods:
            for name, value in changes.items():
                setattr(pod.tuning, name, value)

    def set_budget(self, seconds):
        self._config = self._config.with_ttft(seconds)
        for sidecar in filter(None, [*(pod.sidecar for pod in self.pods), self._prober]):
            sidecar.monitor.config = replace(sidecar.monitor.config, budgets=self._config.budgets)

    def send(self, job):
        pods = [pod for pod in self.pods if pod.takes_traffic and pod.engine]
        share = self.traffic.first_replica_share
        is_first = share is not None and self._random.random() < share
        others = pods if share is None else pods[1:]
        (pods[0] if is_first else self._random.choice(others)).engine.submit(job)

    def run(self, seconds):
        for _ in range(round(seconds / POLL_SECONDS)):
            if self._probe and self.now % PROBE.interval == 0:
                self._send_probe()
            self.now += POLL_SECONDS
            self._send_arrivals()
            for pod in self.pods:
                pod.advance(self.now)
            self.pods = [pod for pod in self.pods if pod.takes_traffic or not pod.engine.is_idle]
            self._collect_probes()
            if self.now % SCRAPE_SECONDS == 0:
                self._scrape()

    def drain(self):
        """Unwatched, so that every request gets its true times."""
        for engine in (pod.engine for pod in self.pods if pod.engine):
            engine.advance(self.now + 86400)

    def _send_arrivals(self):
        traffic = self.traffic
        while self._next.at < self.now:
            (at, prompt, cached, output), self._next = self._next, next(self._arrivals)
            if self._random.random() >= traffic.share:
                continue
            prompt = round(prompt * traffic.prompt_factor) + traffic.system_prompt
            shared = traffic.system_prompt * traffic.hits_cache
            cached = prompt - 1 if traffic.is_prefilled else (cached + shared) * traffic.hits_cache
            job = Job(at, prompt, cached, math.ceil(output * traffic.output_factor), shared)
            self.jobs.append(job)
            self.send(job)

    def _send_probe(self):
        path = dict(self.traffic.path)
        job = Job(self.now + path["network"] + path["gateway"], 50, 0, PROBE.max_tokens)
        self.probes.append((job, path))
        self._open_probes.append((job, path))
        self.send(job)

    def _collect_probes(self):
        """The probe's own code divides each wait, given the moments that a socket would show."""
        while self._open_probes:
            job, path = self._open_probes[0]
            if job.finished_at + path["delivery"] > self.now:
                return
            self._open_probes.popleft()
            began, decode = (
                job.at - path["gateway"] - path["network"],
                job.finished_at - job.first_token_at,
            )
            first = job.first_token_at + path["delivery"]
            attempt = Attempt(
                began,
                round_trip=ROUND_TRIP,
                sent=began + path["network"] - ROUND_TRIP,
                headers_at=job.at,
                token_times=[first + decode * n / (job.output - 1) for n in range(job.output)],
            )
            timed = {Phase(name): s for name, s in job.phases.items() if name != "kv_transfer"}
            observed = Observations(EngineTiming(timed, TimedBy.RESPONSE, decode), cold_start=0.0)
            self._probe.take(Result(began, MODEL, attempt, divide(attempt, observed).phases))

    def _scrape(self):
        texts = {pod.name: pod.scraped() for pod in self.pods}
        texts |= {"prober": self._prober.scrape_text(self.now)} if self._prober else {}
        for name, text in texts.items():
            self._scrapes.add(self.now, text, namespace=self.namespace, instance=name)
