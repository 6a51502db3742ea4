"""A model's pods, each an engine and the real sidecar's code, scraped as on Kubernetes."""

import itertools
import math
from dataclasses import dataclass

from harness.paging import baselines
from harness.paging.engine import Course, Engine
from harness.paging.tape import GRID_SECONDS, SCRAPE_SECONDS, Tape
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.vllm_metrics import T0
from ttft_exporter import catalogue as c
from ttft_exporter.config import Config
from ttft_exporter.model.readings import Poll

COUNTED = (str(c.BUDGET_REQUESTS), str(c.BREACHES))
_WORKLOAD = (("deployment", "llama"),)


@dataclass
class Counts:
    """Requests so far, and those over budget: in truth, and as the sidecars last told."""

    requests: int = 0
    over: int = 0
    told_requests: float = 0.0
    told_over: float = 0.0

    def __add__(self, other):
        return Counts(*(mine + vars(other)[name] for name, mine in vars(self).items()))

    def __sub__(self, other):
        return Counts(*(mine - vars(other)[name] for name, mine in vars(self).items()))

    @property
    def true_share(self):
        return self.over / self.requests if self.requests else math.nan

    @property
    def estimated_share(self):
        return self.told_over / self.told_requests if self.told_requests else math.nan


@dataclass
class Pod:
    name: str
    offset: int  # the second of each round at which it is scraped
    sidecar: OfflineSidecar | None  # none while it is pending
    started_at: float
    ready_at: float
    engine: Engine | None = None
    is_draining: bool = False


class Fleet:
    """`now` counts simulated seconds. Only the series named in `read` are kept."""

    def __init__(self, replicas, budget, counts_arrivals, read, chance, poll_seconds=1):
        self.now, self.tape, self.pods, self.wanted = 0, Tape(), [], replicas
        self._budget, self._counts_arrivals, self._chance = budget, counts_arrivals, chance
        self._read, self._poll_seconds = {*read, *COUNTED}, poll_seconds
        self._numbers, self._requests, self._over = itertools.count(), 0, 0
        for _ in range(replicas):
            self.add_pod().started_at = -1000
        self._poll()

    @property
    def played(self):
        """The time on promtool's clock."""
        return self.tape.seconds_played + self.now % SCRAPE_SECONDS

    @property
    def counts(self):
        return Counts(self._requests, self._over, *map(self.tape.total, COUNTED))

    def add_pod(self, load_seconds=0, is_pending=False):
        config = Config().with_ttft(self._budget)
        sidecar = None if is_pending else OfflineSidecar(config, T0 + self.now)
        if sidecar:
            sidecar.gives_verdicts = str(c.VERDICT) in self._read
        offset = self._chance.randrange(GRID_SECONDS, SCRAPE_SECONDS, GRID_SECONDS)
        name = f"llama-5d9c-{next(self._numbers)}"
        self.pods.append(pod := Pod(name, offset, sidecar, self.now, self.now + load_seconds))
        return pod

    def run(self, traffic, seconds):
        courses = [Course.of(request) for request in traffic.mix]
        for _ in range(math.ceil(seconds / self._poll_seconds)):
            self._send(traffic.per_second, courses)
            # A scrape sees what the last poll before it left.
            for _ in range(self._poll_seconds):
                self._scrape()
                self.now += 1
                if self.now % SCRAPE_SECONDS == 0:
                    self.tape.end_round()
            self._poll()

    def _send(self, per_second, courses):
        """Poisson arrivals, each to any ready pod."""
        engines = [pod.engine for pod in self.pods if pod.engine and not pod.is_draining]
        for engine in engines or [None]:
            times = self._arrivals(per_second / max(len(engines), 1))
            drawn = self._chance.choices(courses, k=len(times))
            met = [course.request for course in (engine.submit(times, drawn) if engine else drawn)]
            self._requests += sum(request.is_judged for request in met)
            self._over += sum(not engine or request.is_over(self._budget) for request in met)

    def _arrivals(self, per_second):
        times, at, until = [], self.now, self.now + self._poll_seconds
        while per_second and (at := at + self._chance.expovariate(per_second)) < until:
            times.append(at)
        return times

    def _poll(self):
        at = T0 + self.now
        self.pods = [pod for pod in self.pods if pod.engine or not pod.is_draining]
        for pod in (pod for pod in self.pods if pod.sidecar):
            if pod.is_draining and pod.engine.is_idle:
                pod.engine = None  # its sidecar outlives it by one poll
            elif not pod.engine and self.now >= pod.ready_at:
                pod.engine = Engine(T0 + pod.started_at, self._poll_seconds, self._counts_arrivals)
            if pod.engine:
                pod.sidecar.take(Poll(at, 200, pod.engine.scrape_text(self.now)))
            else:
                pod.sidecar.take(Poll(at, None, error="connection refused", refused=True))

    def _scrape(self):
        second = self.now % SCRAPE_SECONDS
        for pod in (pod for pod in self.pods if pod.offset == second and pod.sidecar):
            target = (("job", "ttft"), ("instance", pod.name), ("pod", pod.name))
            samples = [("up", {}, 1)]
            samples += [x[:3] for family in pod.sidecar.families() for x in family.samples]
            samples += baselines.samples(pod.engine.rank, self._budget) if pod.engine else ()
            for name, labels, value in samples:
                if name in self._read:
                    self.tape.add(second, name, (*target, *labels.items()), value)
        if second == GRID_SECONDS:
            for name, labels, value in self._kubernetes_samples():
                if name in self._read:
                    self.tape.add(second, name, labels, value)

    def _kubernetes_samples(self):
        ready = sum(bool(pod.engine) and not pod.is_draining for pod in self.pods)
        yield "kube_deployment_spec_replicas", _WORKLOAD, self.wanted
        yield "kube_deployment_status_replicas_available", _WORKLOAD, ready
        owner = (("owner_kind", "ReplicaSet"), ("owner_name", "llama-5d9c"))
        for pod in self.pods:
            yield "kube_pod_owner", (("pod", pod.name), *owner), 1
