"""Headroom, replicas needed, their warning and the KEDA example, under promtool."""

import random

import pytest
import yaml

from harness.paths import ROOT
from harness.rule_checks import RuleTest
from harness.simulators.made_up_series import MINUTE, change
from ttft_exporter import catalogue as c
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.alert import BURN, HEADROOM_LOW

POOL = {"namespace": "prod", "model_name": "llama", "serving_role": "both"}
SIZED = (
    "8.5 requests a second are offered and a replica serves about 3.4 within budget: run 3 "
    "replicas. 2 are ready now. This estimate leaves 15% headroom at the peak of the last 10 "
    "minutes."
)
FIRING = f'ALERTS{{alertname="{HEADROOM_LOW}", alertstate="firing"}}'


@pytest.fixture
def rules(tmp_path):
    return RuleTest(tmp_path, step=MINUTE, only=HEADROOM_LOW)


def replica(rules, pod, offered, capacity, **more):
    made = rules.fleet.replica(pod, **{"rate": offered} | more)
    return made.counter(c.ARRIVALS, offered).gauge(c.CAPACITY, capacity)


def expect(rules, at, query, value):
    rules.gives(at, f"sum({query})", {} if value is None else {"": value})


def test_arrivals_count_and_a_replica_with_no_estimate_is_the_mean_of_its_peers(rules):
    for pod, capacity in (("a", 3), ("b", 5), ("c", None)):
        replica(rules, pod, 5, capacity, rate=2)
    for pod, state in (("d", "starting"), ("e", "stalled")):
        replica(rules, pod, 0, 50, state=state)

    rules.check_sums(4 * MINUTE, {n.CAPACITY: 12, n.HEADROOM: -0.25, n.REPLICAS_NEEDED: 5})


def test_where_arrivals_are_not_counted_the_queue_and_those_who_left_are(rules):
    engine = rules.fleet.replica(rate=4, waiting=lambda t: t).gauge(c.CAPACITY, 4)
    engine.counter(c.REQUESTS, 3, outcome="abandoned")

    rules.check_sums(4 * MINUTE, {n.OFFERED: 8, n.HEADROOM: -1})


@pytest.mark.parametrize("capacity", [None, 0])
def test_with_no_estimate_there_is_no_figure(rules, capacity):
    replica(rules, "a", 5, capacity)

    rules.check_sums(4 * MINUTE, {n.OFFERED: 5, n.HEADROOM: None, n.REPLICAS_NEEDED: None})


def test_an_autoscaler_can_scale_down_after_the_estimate_goes_but_not_in_an_outage(rules):
    quiet = 5 * MINUTE
    replica(rules, "a", change(8.5, quiet, 0), change(3.4, quiet, None))
    lost = change("ready", quiet, "down")
    replica(rules, "b", change(8.5, quiet, 0), 3.4, model="lost", state=lost)

    for minute, needed in ((7, 3), (13, 3), (20, 1), (45, None)):
        expect(rules, minute * MINUTE, n.REPLICAS_NEEDED, needed)
    expect(rules, 11 * MINUTE, n.HEADROOM, None)
    rules.run()


@pytest.mark.parametrize("scrape", [15, 60])
def test_the_warning_is_sized_and_ends_when_it_is_followed(rules, scrape):
    rules.scrape, added = scrape, 10 * MINUTE
    for pod in "ab":
        engine = replica(rules, pod, change(8.5 / 2, added, 8.5 / 3), 3.4)
        engine.gauge(c.CAPACITY_INFO, 1, limit="kv_cache", advice="Double\nit.")
    replica(rules, "c", 8.5 / 3, None, alive=change(False, added, True))

    said = f"llama: {SIZED} A replica runs out of KV cache first. Double it."
    rules.says(8 * MINUTE, HEADROOM_LOW, POOL | {"severity": "warning"}, description=said)
    expect(rules, added + MINUTE, FIRING, None)
    expect(rules, added + 12 * MINUTE, f"count_over_time({FIRING}[11m])", None)
    rules.run()


def test_a_slow_rise_is_warned_of_before_capacity_is_reached_and_a_burst_is_not(rules):
    replica(rules, "a", lambda t: 7 + t / (10 * MINUTE), 10)
    replica(rules, "b", change(5, 5 * MINUTE, 30, until=6 * MINUTE), 10, model="burst")

    warned = f"count by (model_name) (max_over_time({FIRING}[25m]))"
    rules.gives(15 * MINUTE, warned, {})
    rules.gives(23 * MINUTE, warned, {'model_name="llama"': 1})
    rules.run()


@pytest.mark.parametrize("seed", range(3))
def test_noise_a_flickering_estimate_and_failed_scrapes_give_one_warning(rules, seed):
    draw = random.Random(seed)
    for pod in "ab":
        load = [draw.gauss(8.7, 1) for _ in range(61)]
        estimate = [draw.gauss(10, 0.5) if draw.random() < 0.4 else None for _ in range(61)]
        replica(rules, pod, lambda t, x=load: x[t // 60], lambda t, x=estimate: x[t // 60])
    rules.fleet.unscraped["a"] = range(30 * MINUTE, 31 * MINUTE)

    ended = f"count_over_time(({FIRING} offset 1m unless {FIRING})[1h:1m])"
    expect(rules, 60 * MINUTE, FIRING, 1)
    expect(rules, 60 * MINUTE, ended, None)
    rules.run()


@pytest.mark.parametrize(
    ("phase", "capacity", "is_sized"),
    [("queue", 3.4, True), ("prefill", 3.4, False), ("queue", 9, False), ("queue", None, False)],
)
def test_the_page_for_a_queue_says_how_many_replicas(rules, phase, capacity, is_sized):
    for pod in "ab":
        replica(rules, pod, 8.5 / 2, capacity, slow=1).says(phase, advice="Act.")

    assert f'Act.{f" {SIZED}" * is_sized}"' in rules.message(4 * MINUTE, BURN)


def test_the_page_takes_the_warnings_place(rules):
    replica(rules, "a", 9, 10, slow=change(0, 8 * MINUTE, 1))
    rules.only = None

    rules.fires(8 * MINUTE, HEADROOM_LOW)
    rules.fires(13 * MINUTE, BURN)
    rules.run()


@pytest.mark.parametrize(("capacity", "replicas"), [(3.4, 3), (None, 2)])
def test_keda_follows_the_estimate_or_else_the_running_requests(rules, capacity, replicas):
    scaled = yaml.safe_load((ROOT / "deploy/kubernetes/keda.yaml").read_text())
    needed, waiting = (trigger["metadata"]["query"] for trigger in scaled["spec"]["triggers"])
    alive = change(True, 5 * MINUTE, False)
    engine = {"model": "Qwen/Qwen2.5-0.5B-Instruct", "running": 20, "waiting": 3, "alive": alive}
    for pod, namespace in (("a", "inference"), ("b", "inference"), ("c", "research")):
        replica(rules, pod, 8.5 / 2, capacity, labels={"namespace": namespace}, **engine)

    rules.gives(4 * MINUTE, needed, {"": replicas})
    rules.gives(4 * MINUTE, waiting, {"": 6})
    rules.gives(9 * MINUTE, needed, {})
    rules.run()
