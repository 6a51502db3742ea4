"""Made-up series of sidecars over time, and those of the programs around them."""

import json
import re
from dataclasses import dataclass, field

from ttft_exporter import catalogue as c
from ttft_exporter.model.status import State

MINUTE, HOUR = 60, 3600
HEALTHY = {"overhead": 0.01, "queue": 0.04, "prefill": 0.15}


def change(before, at, after, until=float("inf")):
    """A value that is `after` from one moment to another. None means that there is no series."""
    return lambda t: value_at(after if at <= t < until else before, t)


def value_at(value, t):
    return value(t) if callable(value) else value


def selector(name, labels):
    pairs = (f"{k}={json.dumps(str(v), ensure_ascii=False)}" for k, v in labels.items() if v)
    return f"{name}{{{','.join(pairs)}}}"


@dataclass
class MadeUpSeries:
    series: dict = field(default_factory=dict)  # selector: (is a counter, its value or rate)
    unscraped: dict = field(default_factory=dict)  # pod or job: the seconds when its scrapes fail

    def gauge(self, name, labels, value):
        self.series[selector(name, labels)] = (False, value)

    def counter(self, name, labels, per_second):
        self.series[selector(name, labels)] = (True, per_second)

    def samples(self, seconds, step):
        for series, (is_counter, value) in self.series.items():
            total, values = 0.0, []
            gaps = [
                gap
                for pod, gap in self.unscraped.items()
                if re.search(f'(instance|job)="{pod}[:"]', series)
            ]
            for t in range(0, seconds + 1, step):
                now = value_at(value, t)
                if any(t in gap for gap in gaps):
                    values.append(0 if series.startswith("up{") else None)
                else:
                    values.append(None if now is None else total if is_counter else now)
                total = 0.0 if now is None else total + now * step
            yield series, values

    def sidecar(self, pod="llama-5d9-a", *, alive=True, **labels):
        scraped = {"job": "ttft", "namespace": "prod", "instance": f"{pod}:10076", "pod": pod}
        sidecar = Sidecar(self, scraped | labels, alive)
        sidecar.gauge("up", 1)
        sidecar.gauge(c.BUILD_INFO, 1, version="1")
        return sidecar

    def replica(self, pod="llama-5d9-a", *, alive=True, labels=None, **engine):
        return self.sidecar(pod, alive=alive, **labels or {}).engine(**engine)


@dataclass
class Sidecar:
    fleet: MadeUpSeries
    labels: dict
    alive: object
    own: dict = field(default_factory=dict)  # each metric takes those that the catalogue gives it

    def gauge(self, metric, value, **labels):
        return self._add(self.fleet.gauge, metric, "", value, labels)

    def counter(self, metric, per_second, suffix="", **labels):
        return self._add(self.fleet.counter, metric, suffix, per_second, labels)

    def _add(self, add, metric, suffix, value, labels):
        names = getattr(metric, "labels", ())
        assert labels.keys() - {"le"} <= set(names), metric
        own = {name: self.own[name] for name in names if name not in labels}
        add(
            f"{metric}{suffix}",
            self.labels | own | labels,
            lambda t: value_at(value, t) if value_at(self.alive, t) else None,
        )
        return self

    def engine(
        self,
        model="llama",
        role="both",
        state="ready",
        rate=5,
        phases=HEALTHY,
        finishing=1,
        waiting=0,
        deferred=0,
        running=8,
        kv=0.3,
        preemptions=0,
        prompt=None,
        **judging,
    ):
        self.own = {"target": "engine", "model_name": model, "serving_role": role}
        for each in State:
            self.gauge(c.STATE, lambda t, each=each: int(value_at(state, t) == each), state=each)
        if model is None:
            return self

        def finished(t):
            return value_at(rate, t) * value_at(finishing, t)

        self.gauge(c.ENGINE_INFO, 1, engine="vllm")
        self.counter(c.FIRST_TOKEN, rate, "_count").counter(c.ATTRIBUTED, finished)
        self.counter(
            c.FIRST_TOKEN, lambda t: value_at(rate, t) * sum(value_at(phases, t).values()), "_sum"
        )
        for phase in value_at(phases, 0):
            self.counter(
                c.PHASE_SECONDS,
                lambda t, p=phase: finished(t) * value_at(phases, t)[p],
                phase=phase,
            )
        self.gauge(c.WAITING, waiting).counter(c.WAITING_SECONDS, waiting)
        self.gauge(c.DEFERRED, deferred).counter(c.DEFERRED_SECONDS, deferred)
        self.gauge(c.RUNNING, running).gauge(c.KV_USAGE, kv).counter(c.PREEMPTIONS, preemptions)
        if prompt:
            self.counter(c.PROMPT_TOKENS, rate * prompt, source="computed")
        return self.judge(rate, finishing=finishing, **judging)

    def judge(
        self,
        rate,
        slow=0,
        overrun=None,
        finishing=1,
        budget=2,
        target=0.95,
        name="default",
        vantage="engine",
    ):
        """`slow` is the share over budget, and `overrun` what each of those overruns by."""
        self.own |= {"budget": name, "vantage": vantage}
        overrun = overrun or {"overhead": 0, "queue": 4.2, "prefill": 0.8}

        def breaches(t):
            return value_at(rate, t) * value_at(slow, t)

        def finished(t):
            return breaches(t) * value_at(finishing, t)

        self.gauge(c.BUDGET, budget).gauge(c.BUDGET_TARGET, target)
        self.counter(c.BUDGET_REQUESTS, rate).counter(c.SLOW_REQUESTS, finished)
        self.counter(c.BREACHES, breaches).counter(c.CERTAIN_BREACHES, breaches)
        for phase in value_at(overrun, 0):
            self.counter(
                c.OVERRUN, lambda t, p=phase: finished(t) * value_at(overrun, t)[p], phase=phase
            )
        return self

    def says(self, phase, cause="", advice="", seconds=100, basis="overrun", doubt=""):
        """A verdict. Without one, these are the series of a sidecar that is too old to give any."""
        said = {"phase": phase, "cause": cause, "advice": advice, "basis": basis, "doubt": doubt}
        return self.gauge(c.VERDICT, seconds, **said)

    def probe(self, every, **judging):
        self.own = {
            "target": "edge",
            "model_name": "llama",
            "serving_role": "both",
            "location": "eu",
            "probe_location": "eu",
        }
        return self.judge(lambda t: (t % every == 0) / 15, vantage="client", **judging)


def workload(fleet, wanted, pods, name="llama", ready=None):
    """kube-state-metrics' view of a Deployment. `pods` says when each exists."""
    place = {"job": "kube-state-metrics", "namespace": "prod"}
    fleet.gauge("kube_deployment_spec_replicas", place | {"deployment": name}, wanted)
    if ready is not None:
        labels = place | {"deployment": name}
        fleet.gauge("kube_deployment_status_replicas_available", labels, ready)
    for pod, exists in pods.items():
        owner = {"pod": pod, "owner_kind": "ReplicaSet", "owner_name": f"{name}-5d9"}
        fleet.gauge("kube_pod_owner", place | owner, lambda t, e=exists: value_at(e, t) or None)


def gateway(fleet, histogram, labels, rate, seconds, spell=lambda bound, t: f"{bound:g}"):
    """A gateway's TTFT histogram. `seconds` gives the TTFTs that are equally common."""
    labels = {"job": "gateway", "instance": "gateway:9090", "namespace": "prod"} | labels

    def total(of):
        return lambda t: (
            value_at(rate, t) * sum(map(of, value_at(seconds, t))) / len(value_at(seconds, t))
        )

    fleet.counter(f"{histogram}_count", labels, rate)
    fleet.counter(f"{histogram}_sum", labels, total(float))
    fleet.counter(f"{histogram}_bucket", labels | {"le": "+Inf"}, rate)
    for bound in (0.5, 1, 2.5, 5, 10):
        within = total(lambda ttft, bound=bound: ttft <= bound)
        for le in {spell(bound, 0), spell(bound, float("inf"))}:
            fleet.counter(
                f"{histogram}_bucket",
                labels | {"le": le},
                lambda t, b=bound, le=le, w=within: w(t) if spell(b, t) == le else None,
            )
