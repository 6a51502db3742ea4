"""Made-up sidecars' series over time, and promtool to run the shipped rules on them."""

import json
import os
import re
import subprocess
from dataclasses import dataclass, field

from harness.real.programs import prometheus_program
from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.rules import rule_files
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

    def probe(self, every, **judging):
        self.own = {
            "target": "edge",
            "model_name": "llama",
            "serving_role": "both",
            "location": "eu",
        }
        return self.judge(lambda t: (t % every == 0) / 15, vantage="client", **judging)


class RuleTest:
    """Collects what is expected of a fleet; `run` has promtool check it."""

    def __init__(self, folder, files=None, step=15, only=None):
        self.fleet, self.files, self.monitoring = MadeUpSeries(), files, Monitoring()
        self.step = self.scrape = step
        self.only = only  # the one alert to evaluate
        self._folder, self._queries, self._alerts, self._end = folder, [], [], 0

    def gives(self, at, query, values):
        """`values` maps labels in PromQL's form to a value, which is compared to three places."""
        self._end = max(self._end, at)
        samples = [{"labels": f"{{{k}}}", "value": v} for k, v in values.items()]
        rounded = f"round(1000 * ({query})) / 1000"
        self._queries.append({"expr": rounded, "eval_time": f"{at}s", "exp_samples": samples})

    def fires(self, at, *alerts):
        """These, each once, and no others."""
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        self.gives(at, query, {f'alertname="{alert}"': 1 for alert in alerts})

    def has_fired(self, until, *alerts):
        """These at some time, each with one set of labels, and no others."""
        query = f'count by (alertname) (max_over_time(ALERTS{{alertstate="firing"}}[{until + 1}s]))'
        self.gives(until, query, {f'alertname="{alert}"': 1 for alert in alerts})

    def says(self, at, alert, labels, **annotations):
        """Only the annotations that are given are compared."""
        self._end = max(self._end, at)
        expected = [{"exp_labels": labels, "exp_annotations": annotations}]
        self._alerts.append({"eval_time": f"{at}s", "alertname": alert, "exp_alerts": expected})

    def run(self):
        assert self._queries or self._alerts
        result = self._promtool()
        assert result.returncode == 0, result.stdout[-3000:]

    def message(self, at, alert):
        """promtool shows an alert's annotations only when they are not as expected."""
        self._queries = []
        self.says(at, alert, {}, description="")
        return self._promtool().stdout.partition("got:")[2]

    def _groups(self):
        """Without the rules that cannot affect what is expected, which are most of a run's time."""
        made = rule_files(self.monitoring)
        groups = [group for stem in self.files or made for group in made[stem]]
        rules = [rule for group in groups for rule in group["rules"]]
        kept = {a["alertname"]: a["exp_alerts"][0]["exp_annotations"] for a in self._alerts}
        for rule in (rule for rule in rules if "alert" in rule):
            rule["annotations"] = {k: rule["annotations"][k] for k in kept.get(rule["alert"], ())}
        needed = [*kept, *_recorded_in(self._queries)]
        if "ALERTS" in str(self._queries):
            needed += [self.only] if self.only else [r["alert"] for r in rules if "alert" in r]
        for name in needed:
            needed += _recorded_in([r for r in rules if _name(r) == name]) - set(needed)
        return [g | {"rules": [r for r in g["rules"] if _name(r) in needed]} for g in groups]

    def _promtool(self):
        groups = self._groups()
        series = [
            {"series": name, "values": " ".join(_words(values))}
            for name, values in self.fleet.samples(self._end, self.scrape)
        ]
        test = {
            "rule_files": ["rules.yml"],
            "evaluation_interval": f"{self.step}s",
            "group_eval_order": [group["name"] for group in groups],
            "tests": [
                {
                    "interval": f"{self.scrape}s",
                    "input_series": series,
                    "promql_expr_test": self._queries,
                    "alert_rule_test": self._alerts,
                }
            ],
        }
        for name, content in (("rules.yml", {"groups": groups}), ("test.yml", test)):
            (self._folder / name).write_text(json.dumps(content))
        command = [prometheus_program("promtool"), "test", "rules", self._folder / "test.yml"]
        env = os.environ | {"GOGC": "800", "GOMAXPROCS": "1"}  # a third less CPU
        return subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env
        )


def _recorded_in(content):
    return set(re.findall(r"(?:model|replica|workload):\w+:\w+", str(content)))


def _name(rule):
    return rule.get("record") or rule["alert"]


def _words(values):
    for before, value in zip([None, *values], values, strict=False):
        yield f"{value:f}" if value is not None else "_" if before is None else "stale"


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
