"""How long each rule group takes in a real Prometheus that scrapes a large fleet.

    python -m benchmarks.rules [--replicas 1000] [--models 20] [--seconds 300]

Unlike benchmarks.fleet, this includes storing the results, and scrapes go on meanwhile.
The fleet's series are made up. The series that long windows read are backfilled for those windows.
"""

import argparse
import contextlib
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.tables import table
from harness.paths import ALERTS
from harness.real import promtool, stores
from harness.real.processes import wait_for
from harness.real.servers import Scripted, send
from harness.simulators.made_up_series import MadeUpSeries, selector, value_at, workload
from ttft_exporter import catalogue as c
from ttft_exporter.accounting.tally import LADDERS, TAIL_THRESHOLDS
from ttft_exporter.generate.rules import names as n
from ttft_exporter.series.export import TIMERS

HOUR, DAY = 3600, 86400
PHASES = ("overhead", "queue", "prefill")
# Series, how far back rules read them, and how often they are recorded.
HISTORY = (
    (n.JUDGED_COUNT, 28 * DAY, 300),
    (n.BREACH_COUNT, 28 * DAY, 300),
    (n.CERTAIN_COUNT, 3 * DAY, 300),
    (n.ALLOWED, DAY, 15),
    (n.JUDGED_RATE, 6 * HOUR, 15),
    (n.CERTAIN_RATE, 6 * HOUR, 15),
)


def model_series(model, replicas):
    """Each series of one model's sidecars: its name, whether it is a counter, and its level."""
    fleet, pods = MadeUpSeries(), [f"{model}-5d9-{index}" for index in range(replicas)]
    workload(fleet, replicas, dict.fromkeys(pods, True), name=model)
    for pod in pods:
        replica = fleet.replica(pod, model=model, slow=0.02, waiting=1)
        for timer, metric in TIMERS.items():
            for index, bound in enumerate(LADDERS[timer], 1):
                le = str(float(bound)).replace("inf", "+Inf")
                replica.counter(metric, 5 * index / len(LADDERS[timer]), "_bucket", le=le)
            if metric is not c.FIRST_TOKEN:
                replica.counter(metric, 5, "_count").counter(metric, 1, "_sum")
        for over in TAIL_THRESHOLDS:
            replica.counter(c.TAIL_REQUESTS, 1, over=over)
            for phase in PHASES:
                replica.counter(c.TAIL_PHASE_SECONDS, 1, over=over, phase=phase)
        for phase in PHASES:
            replica.counter(c.SLOW_PHASE_SECONDS, 1, phase=phase)
            replica.gauge(c.BUDGET_PHASE, 1, phase=phase)
        for source in ("computed", "local_cache", "external_cache"):
            replica.counter(c.PROMPT_TOKENS, 100, source=source)
        for outcome in ("ok", "aborted", "error", "rejected"):
            replica.counter(c.REQUESTS, 5 * (outcome == "ok"), outcome=outcome)
        replica.counter(c.OUTPUT_TOKENS, 100).gauge(c.BUDGET_PER_TOKEN, 1).gauge(c.CONFIG_OK, 1)
        replica.counter(c.COLD_STARTS, 0).counter(c.GPU_WATCHED, 1).counter(c.GPU_SLOWED, 0)
    return [
        (name, counts, float(value_at(level, 0))) for name, (counts, level) in fleet.series.items()
    ]


def history(models):
    now = int(time.time())
    for name, span, step in HISTORY:
        for model in models:
            labels = {"namespace": "prod", "model_name": model, "serving_role": "both"}
            series = selector(name, labels | {"budget": "default", "vantage": "engine"})
            level = 100 if name in (n.JUDGED_COUNT, n.JUDGED_RATE) else 0.05
            yield from (f"{series} {level} {t}\n" for t in range(now - span, now, step))


@contextlib.contextmanager
def scraping(folder, fleet):
    began = time.monotonic()

    def answer(handler):
        age = time.monotonic() - began
        series = fleet[handler.path.strip("/")]
        send(
            handler,
            "".join(f"{x} {level * age if counts else level}\n" for x, counts, level in series),
        )

    with Scripted(answer) as server:
        targets = [
            {"targets": [server.name], "labels": {"__metrics_path__": f"/{m}", "shard": m}}
            for m in fleet
        ]
        config = {
            "global": {"scrape_interval": "15s"},
            "rule_files": [str(ALERTS / "*.rules.yml")],
            "scrape_configs": [
                {"job_name": "fleet", "honor_labels": True, "static_configs": targets}
            ],
        }
        with stores.prometheus(folder, config) as prometheus:
            yield prometheus


def all_have_run(prometheus):
    groups = prometheus.api("rules")["groups"]
    return all(rule["health"] != "unknown" for group in groups for rule in group["rules"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicas", type=int, default=1000)
    parser.add_argument("--models", type=int, default=20)
    parser.add_argument("--seconds", type=int, default=300, help="300 fills five-minute windows")
    given = parser.parse_args()
    models = [f"model{index}" for index in range(given.models)]
    fleet = {model: model_series(model, given.replicas // given.models) for model in models}
    with tempfile.TemporaryDirectory() as name:
        promtool.create_blocks(Path(name), history(models))
        with scraping(Path(name), fleet) as prometheus:
            time.sleep(max(given.seconds - 60, 0))
            wait_for(lambda: all_have_run(prometheus), 330, "the slowest group")
            took = defaultdict(set)
            for _ in range(12):
                time.sleep(5)
                groups = prometheus.api("rules")["groups"]
                for group in groups:
                    took[group["name"]].add(group["evaluationTime"])
            judged = prometheus.query(f"{n.ERROR_BUDGET_LEFT} and {n.JUDGED_RATE} > 0")
    failed = [r["name"] for group in groups for r in group["rules"] if r["health"] != "ok"]
    if failed or len(judged) != given.models:
        raise SystemExit(f"the rules did not all work: {failed}; {len(judged)} models judged")
    series = sum(map(len, fleet.values()))
    table(
        f"{given.replicas:,} replicas, {given.models} models, {series:,} series",
        [
            {
                "Group": f"`{group['name']}`",
                "Rules": len(group["rules"]),
                "Interval": f"{group['interval']} s",
                "Slowest in the last minute": f"{(slowest := max(took[group['name']])):.2f} s",
                "Share of the interval": f"{slowest / group['interval']:.1%}",
            }
            for group in groups
        ],
    )


if __name__ == "__main__":
    main()
