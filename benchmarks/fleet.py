"""Rules and the landing dashboard for a large fleet, in real Prometheus and VictoriaMetrics.

Each replica is a copy of one in the dashboards' test incident, and every model is over its budget,
which is the most work for the alerts. Raw samples cover 15 minutes. Each rule is evaluated once,
and its result is repeated backwards as far as anything reads it. All of that stays in Prometheus's
head block, so reading blocks from disk is not measured, and nor are scraping or pods that come
and go.

A rule group is timed as its expressions in order, through the query API, without storing results
or filling templates. The dashboard is timed as its variables in turn and then its panels over six
connections, without exemplars or Grafana's own work. VictoriaMetrics's cache is off. The fleet and
cold-start dashboards read raw series of every selected replica, and are not timed.
"""

import argparse
import math
import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.tables import table
from benchmarks.usage import cpu_seconds, resident_mib
from harness.real import remote_write, stores
from harness.real.remote_write import encode_samples, encode_series
from harness.real.rule_history import in_order_of_need, rule_groups
from harness.simulators.grafana import View, panels
from harness.simulators.incident import Incident, labels_of
from harness.simulators.incident.facts import CHAT, STEP
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.config.units import parse_duration
from ttft_exporter.generate.dashboard import dashboards
from ttft_exporter.generate.dashboard.standings import Standing

RAW_SECONDS, SHOWN_SECONDS = 15 * 60, 6 * 3600
BROWSER_CONNECTIONS = 6
BATCH_BYTES = 8 << 20
# The incident's busiest replica, with the series of a start from its newest; its probe and gateway.
OF_EACH_REPLICA, OF_EACH_MODEL = ("10.0.1.12", "10.0.1.13"), ("10.0.9.1", "10.0.8.1")
GROUPS = rule_groups(Monitoring())


@cache
def longest_window(name):
    """How far back any rule reads these series."""
    rules = "\n".join(rule["expr"] for group in GROUPS for rule in group["rules"])
    windows = re.findall(rf"(?<![\w:]){re.escape(name)}(?:\{{[^}}]*\}})?\[(\w+)(?::\w+)?\]", rules)
    return round(max(map(parse_duration, windows), default=0))


class Fleet:
    """Every replica replays one from the test incident, so every model is over its budget."""

    def __init__(self, replicas, models):
        self.replicas, self.models = replicas, models
        self.incident = Incident(int(time.time()))
        self.end = self.incident.end
        self.recorded = []

    def raw(self):
        for addresses, copies in ((OF_EACH_REPLICA, self.replicas), (OF_EACH_MODEL, self.models)):
            template = list(self._template(addresses))
            for number in range(copies):
                model = f"model-{number % self.models}"
                pod = f"{addresses[0]}-{number}"
                own = {"cluster": "eu-1", "namespace": "serving", "pod": pod, "instance": pod}
                for labels, samples, _ in template:
                    named = {k: model for k, value in labels.items() if value == CHAT}
                    yield encode_series(labels | own | named, samples)

    def count_raw(self):
        each = ((OF_EACH_REPLICA, self.replicas), (OF_EACH_MODEL, self.models))
        sizes = [(n, copies) for addresses, copies in each for *_, n in self._template(addresses)]
        return sum(copies for _, copies in sizes), sum(n * copies for n, copies in sizes)

    def record(self, store):
        """Evaluates each rule once, and stretches what it gives over the past."""
        for rule, interval in in_order_of_need(GROUPS):
            name = rule.get("record", "ALERTS")
            span = RAW_SECONDS if name.startswith("replica:") else SHOWN_SECONDS
            span = max(span, longest_window(name))
            extra = {"__name__": name, **rule.get("labels", {})}
            if "alert" in rule:
                extra |= {"alertname": rule["alert"], "alertstate": "firing"}
            varies = bool(re.search(":(rate|increase|mean|quantile)", name))
            made = [
                encode_series(
                    series["metric"] | extra,
                    _history(float(series["value"][1]), self.end, span, interval, varies),
                )
                for series in store.query(rule["expr"], time=self.end)
            ]
            write(store, made)
            self.recorded += made

    def _template(self, addresses):
        found = {}
        for address in addresses:
            for (owner, series), points in self.incident.samples.items():
                if owner == address and points[-1][0] == self.end:
                    found.setdefault(series, (labels_of(owner, series), points))
        for labels, points in found.values():
            kept = points[-1 - max(RAW_SECONDS, longest_window(labels["__name__"])) // STEP :]
            yield labels, encode_samples(kept), len(kept)


@cache
def _history(value, end, span, interval, varies):
    """Rates rise and fall, since a constant would be cheaper to store and to read."""
    times = range(end - span, end + 1, interval)
    return encode_samples(
        (at, value * (1 + varies * math.sin((end - at) / 700) / 5)) for at in times
    )


def write(store, encoded_series):
    batch, size = [], 0
    for series in encoded_series:
        batch.append(series)
        size += len(series)
        if size > BATCH_BYTES:
            remote_write.write(store, batch)
            batch, size = [], 0
    if batch:
        remote_write.write(store, batch)


class Stopwatch(NamedTuple):
    store: stores.PrometheusApi
    repeats: int

    def __call__(self, work, *arguments):
        """The medians of the time taken and of the store's CPU time, which other load spares."""
        runs = []
        for _ in range(self.repeats):
            started, used = time.perf_counter(), cpu_seconds(self.store.pid)
            work(*arguments)
            runs.append((time.perf_counter() - started, cpu_seconds(self.store.pid) - used))
        return tuple(map(statistics.median, zip(*runs, strict=True)))


def time_rules(store, end, timed):
    def evaluate(group):
        for rule in group["rules"]:
            store.reply("query", query=rule["expr"], time=end)

    return {group["name"]: timed(evaluate, group) for group in GROUPS}


def time_dashboard(store, end, timed):
    dashboard = dashboards(Monitoring())["ttft-budget"]

    def load(shown, connections):
        view = View(store, dashboard, end - SHOWN_SECONDS, end)  # it fills the variables, in turn
        requests = [view.request(panel, target) for panel in shown for target in panel["targets"]]
        requests += map(view.annotation_request, dashboard["annotations"]["list"])
        with ThreadPoolExecutor(connections) as pool:
            list(pool.map(lambda request: store.reply(request[0], **request[1]), requests))
        return view

    opened = [panel for panel in dashboard["panels"] if panel["type"] != "row"]
    view = load(opened, 1)
    # Empty answers would be quick and prove nothing.
    assert list(view.shown("Verdict").values()) == [Standing.OVER]
    assert list(view.shown("Guilty phase")) == ["queue"]
    assert view.shown("TTFT quantiles")["p95"] > 2
    everything = list(panels(dashboard))
    return {
        "As it opens": timed(load, opened, BROWSER_CONNECTIONS),
        "Every row opened": timed(load, everything, BROWSER_CONNECTIONS),
        "Every row, one query at a time": timed(load, everything, 1),
    }


def large_victoria_metrics(folder):
    return stores.victoria_metrics(folder, "-memory.allowedBytes=3GB")


def measure(fleet, name, start, repeats):
    with tempfile.TemporaryDirectory() as folder, start(Path(folder)) as store:
        print(f"Loading {name}", file=sys.stderr)
        write(store, fleet.raw())
        if start is stores.writable_prometheus:
            fleet.record(store)
        else:
            write(store, fleet.recorded)
            _await_flush(store, fleet)
        print(f"Timing {name}", file=sys.stderr)
        timed = Stopwatch(store, repeats)
        times = [each(store, fleet.end, timed) for each in (time_rules, time_dashboard)]
        return *times, resident_mib(store.pid, "VmHWM") / 1024


def _await_flush(store, fleet):
    last = encode_series({"__name__": "last"}, encode_samples([(fleet.end, 1)]))
    write(store, [last])
    while not store.query("last", time=fleet.end):
        store.flush()
        time.sleep(1)
    store.flush()


def judged(times, limit):
    took, cpu = times
    return f"{took:.2f} s{', missed' if took >= limit else ''} (CPU {cpu:.2f} s)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicas", type=int, default=1000)
    parser.add_argument("--models", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    size = parser.parse_args()
    if not 1 <= size.models <= size.replicas or size.repeats < 1:
        parser.error("there must be a run, a model, and a replica for each model")
    fleet = Fleet(size.replicas, size.models)
    starts = {"Prometheus": stores.writable_prometheus, "VictoriaMetrics": large_victoria_metrics}
    results = {name: measure(fleet, name, start, size.repeats) for name, start in starts.items()}
    series, samples = fleet.count_raw()
    table(
        f"{size.replicas:,} replicas of {size.models} models: {series:,} raw series with "
        f"{samples:,} samples, and {len(fleet.recorded):,} recorded series",
        [
            {
                "Rule group": group["name"],
                "Rules": len(group["rules"]),
                "Limit": f"{(limit := parse_duration(group['interval']) / 10):g} s",
                **{
                    name: judged(rules[group["name"]], limit)
                    for name, (rules, *_) in results.items()
                },
            }
            for group in GROUPS
        ],
    )
    table(
        "The landing dashboard over six hours, against one second",
        [
            {"Queries": way, **{name: judged(x[1][way], 1) for name, x in results.items()}}
            for way in results["Prometheus"][1]
        ],
    )
    table("Peak memory", [{name: f"{x[2]:.1f} GiB" for name, x in results.items()}])


if __name__ == "__main__":
    main()
