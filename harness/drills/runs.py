"""Runs the drills, and sets what the product said beside what the requests really met.

A run is 10 healthy minutes, 8 with the fault and 2 after. The sidecar polls every 5 s and has no
records, and the truth is each simulated request's own times. A probe's socket times and the GPU's
slowed time are simulated. Delays leave out Alertmanager's group_wait. Where the list of causes has
none for a fault, naming none is right.
"""

import heapq
import math
from collections import Counter
from dataclasses import dataclass, field

from harness.drills import traces
from harness.drills.alerting import firings
from harness.drills.faults import Fault
from harness.drills.service import SCRAPE_SECONDS, Service
from harness.real.stores import prometheus_holding
from harness.simulators.scrapes import Scrapes
from ttft_exporter.config import Config
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.explain.from_prometheus import explain_prometheus
from ttft_exporter.generate.rules.alert import BURN
from ttft_exporter.outputs.as_json import report_json
from ttft_exporter.sources.prometheus import prometheus_address

START = 1_700_006_400  # a midnight
LEAD_IN, FAULT, AFTER = 600, 480, 120
BEGINS, ENDS = START + LEAD_IN, START + LEAD_IN + FAULT
HEALTHY_REPEATS = 2  # of the lead-in, which fills the longest window that pages
HOUR, ALERT_WINDOW = 3600, 300


@dataclass
class Run:
    fault: Fault
    trace: str
    namespace: str
    requests: list  # each one's arrival and true phases, from the fault's vantage
    firings: list = field(default_factory=list)
    verdict: dict = field(default_factory=dict)
    verdict_at_page: dict = field(default_factory=dict)  # for the first alert's own window

    @property
    def paging_alerts(self):
        return [firing for firing in self.firings if not firing.is_plain]

    @property
    def first_page(self):
        """A stall inhibits a burn that fires with it."""
        after = (firing for firing in self.paging_alerts if firing.at > BEGINS)
        return min(after, key=lambda firing: (firing.at, firing.alert == BURN), default=None)

    @property
    def alert_and_explain(self):
        """The phase, the cause and the replicas, as each of them gives them."""
        said, verdict = self.first_page.annotations, self.verdict_at_page
        replicas = set(filter(None, said.get("replica", "").split(", ")))
        return (
            (said.get("phase") or None, said.get("cause") or None, replicas),
            (verdict.get("phase"), verdict.get("cause"), set(verdict.get("replicas", ()))),
        )

    def over_budget(self, since, until):
        met = [phases for at, phases in self.requests if since <= at < until]
        return sum(sum(p.values()) > self.fault.budget for p in met) / max(len(met), 1)

    def guilty(self, until=ENDS + AFTER):
        """No phase has a budget here, so one's overrun is its whole time."""
        overruns = Counter()
        for at, phases in self.requests:
            if BEGINS <= at < until and sum(phases.values()) > self.fault.budget:
                overruns.update(phases)
        return max(overruns, key=overruns.get, default=None)

    @property
    def first_request_after(self):
        """From the fault to the first arrival that met it."""
        return min(at for at, _ in self.requests if at >= BEGINS) - BEGINS

    def delay(self, alert=None):
        """From the fault to the first paging alert, or to this alert."""
        found = [f for f in self.firings if f.alert == alert] if alert else self.paging_alerts
        return min((f.at - BEGINS for f in found if f.at > BEGINS), default=math.inf)


def drill(folder, faults, seeds, repeats=HEALTHY_REPEATS, rate=0):
    """All in one Prometheus, a namespace each. With a `rate`, traffic and engines grow to it."""
    scrapes = Scrapes()
    runs = {}
    for number, fault in enumerate(faults):
        for seed in seeds:
            run = _simulate(fault, f"drill-{number}-{seed}", seed, scrapes, rate)
            runs[run.namespace] = run
    for firing in firings(folder, scrapes, START, ENDS + AFTER, LEAD_IN, repeats):
        runs[firing.labels["namespace"]].firings.append(firing)
    with prometheus_holding(folder, scrapes) as url:
        for run in runs.values():
            run.verdict = _explain(url, run, BEGINS - AFTER, ENDS + AFTER)
            if page := run.first_page:
                run.verdict_at_page = _explain(url, run, page.at - ALERT_WINDOW, page.at)
    return list(runs.values())


def _explain(url, run, start, end):
    config = Config(monitoring=Monitoring(selector=f'namespace="{run.namespace}"'))
    report = explain_prometheus(prometheus_address(url), config, start, end, own_budgets=False)
    models = report_json(report)["models"]
    return next(model["verdict"] for model in models if model["vantage"] == run.fault.vantage)


def _simulate(fault, namespace, seed, scrapes, rate=0):
    trace, seed = fault.traces[seed % len(fault.traces)], f"{fault.name} {seed}"
    scale = max(round(rate / fault.per_second), 1)
    arrivals = traces.arrivals(trace, START, scale * fault.per_second, seed)
    service = Service(namespace, scrapes, arrivals, START, seed, fault.budget, fault.role)
    service.scale = scale
    stage = fault.stage(service)
    for seconds in (LEAD_IN, FAULT, AFTER):
        next(stage, None)
        service.run(seconds)
    service.drain()
    paths = service.probes if fault.vantage == "client" else [(job, {}) for job in service.jobs]
    return Run(fault, trace, namespace, [(job.at, job.phases | path) for job, path in paths])


@dataclass
class Day:
    requests: int
    over_budget: float
    restarts: int
    idle_hours: float
    firings: list

    def alarms(self, alert=None):
        """How many times a paging alert, or this alert, began."""
        found = [f for f in self.firings if (f.alert == alert if alert else not f.is_plain)]
        times = {firing.at for firing in found}
        return sum(at - SCRAPE_SECONDS not in times for at in times)


def healthy_day(folder, hours=24):
    """Chat that follows the sun and stops at times, with bursts of code completion on top."""
    scrapes, budgets, idle, restarts = Scrapes(), [], 0, 0
    service = Service("healthy", scrapes, _mixed_arrivals(), START, "day")
    for _ in range(2):
        service.add_pod()
    service.add_probe()
    for hour in range(hours):
        budget = 2.0 if hour < hours / 2 else 1.5
        service.set_budget(budget)
        share = 0.55 - 0.5 * math.cos(2 * math.pi * (hour - 3) / 24)
        service.traffic.share = min(share, 1)
        if hour % 6 == 1:
            restarts += _rolling_restart(service)
        if hour % 4 == 0:
            service.run(HOUR / 4)
            service.traffic.share, idle = 0, idle + 0.5
            service.run(HOUR / 2)
            service.traffic.share = min(share, 1)
        service.run(START + (hour + 1) * HOUR - service.now)
        budgets += [budget] * (len(service.jobs) - len(budgets))
    service.drain()
    over = sum(j.first_token_at - j.at > b for j, b in zip(service.jobs, budgets, strict=True))
    found = firings(folder, scrapes, START, service.now)
    return Day(len(budgets), over / len(budgets), restarts, idle, found)


def _mixed_arrivals():
    chat = traces.arrivals(traces.CHAT, START, 2.5, "day")
    return heapq.merge(chat, traces.arrivals(traces.CODE, START, 1.0, "day"))


def _rolling_restart(service):
    old = list(service.pods)
    for pod in old:
        service.add_pod(75)
        service.run(90)
        pod.takes_traffic = False
    return len(old)
