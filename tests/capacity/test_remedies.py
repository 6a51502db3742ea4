"""Doing what a sized remedy says ends the overload, and the sidecar exports its estimates."""

from dataclasses import replace

import pytest

from harness.capacity.estimates import report_of, watched_by_the_product
from harness.capacity.examples import BOUND_BY, poisson, true_top_rate, watched_at
from harness.capacity.runs import simulated
from harness.capacity.truth import changed
from harness.replays import replayed
from harness.simulators.offline_sidecar import OfflineSidecar
from ttft_exporter.config import Config
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.readings import Poll
from ttft_exporter.outputs.as_json import report_json


def overload(limit, times, replicas=1):
    top, deployment = true_top_rate(limit) * replicas, replace(BOUND_BY[limit], replicas=replicas)
    traffic = poisson(limit, (0.6 * top, 50), (times * top, 90))._replace(
        since=50, watched_before=45
    )
    return deployment, traffic, simulated(deployment, traffic, is_watched=True)


@pytest.mark.parametrize(
    ("limit", "replicas", "change"),
    [("slots", 1, "slots"), ("kv_cache", 1, "kv_scale"), ("compute", 2, "replicas")],
)
def test_the_first_remedy_ends_the_overload_and_is_not_much_too_large(limit, replicas, change):
    deployment, traffic, ran = overload(limit, 1.4, replicas)

    report = report_of(watched_by_the_product(deployment, ran, knows_slots=False))

    first = report.outlook.remedies[0]
    assert not ran.holds
    assert first.lever == change
    assert simulated(changed(deployment, change, first.after), traffic).holds
    less = {"replicas": first.after - 2, "slots": first.after // 1.5}.get(change, first.after / 1.5)
    assert not simulated(changed(deployment, change, less), traffic).holds
    assert report.outlook.headroom.offered == pytest.approx(traffic.rate, rel=0.1)
    assert report.outlook.headroom.ratio < 0


def sidecar_after(polls, budget=None, **engine):
    sidecar = OfflineSidecar(Config(budgets=(budget or Budget(),)), polls[0].at, **engine)
    for poll in polls:
        sidecar.take(poll)
    sidecar.estimate_capacity()
    return sidecar


def series(sidecar, name):
    return [line for line in sidecar.scrape_text().splitlines() if line.startswith(name + "{")]


def test_the_alerts_advice_has_the_size_and_the_price_unless_that_breaks_the_token_budget():
    (polls,) = overload("slots", 1.4)[2].polls
    sidecar = sidecar_after(polls)
    (model,) = report_json(sidecar.monitor.report_last(900, polls[-1].at))["models"]
    slots = model["remedies"][0]

    said = "\n".join(series(sidecar, "ttft_verdict_seconds"))

    assert (slots["change"], slots["from"]) == ("slots", 12)
    assert slots["over_budget"] <= 0.05 < slots["answer_time_ratio"] - 1
    assert f"raise --max-num-seqs from 12 to {slots['to']}; answers would take about" in said
    assert f"raise --max-num-seqs from 12 to {slots['to']}" in model["verdict"]["advice"]
    strict = sidecar_after(polls, Budget(per_token=model["decode"]["per_token"]))
    assert "from 12 to" not in strict.scrape_text()


def test_capacity_is_exported_read_back_and_absent_once_the_engine_is_down():
    (polls,) = watched_at("slots", 0.65)[1].polls
    sidecar = sidecar_after(polls[:-5], slots=12)
    scrapes = []
    for poll in polls[-5:]:
        sidecar.take(poll)
        scrapes.append(Poll(poll.at, 200, sidecar.scrape_text()))

    (line,) = series(sidecar, "ttft_capacity_requests_per_second")
    capacity = replayed_sidecar(scrapes)["capacity"]

    assert float(line.split()[-1]) == pytest.approx(true_top_rate("slots"), rel=0.1)
    assert (capacity["max_per_second"], capacity["limit"]) == (float(line.split()[-1]), "slots")
    sidecar.take(Poll(polls[-1].at + 1, None, error="connection refused", refused=True))
    assert series(sidecar, "ttft_capacity_requests_per_second") == []


def replayed_sidecar(scrapes):
    return replayed(scrapes)["models"][0]


def test_a_sidecar_estimates_seldom_while_nothing_changes(monkeypatch):
    made = []
    monkeypatch.setattr(
        "ttft_exporter.capacity.outlook._assess", lambda *a: made.append(a) or 1 / 0
    )
    (polls,) = watched_at("slots", 0.65)[1].polls
    sidecar = OfflineSidecar(Config(), polls[0].at)
    for number, poll in enumerate(polls):
        sidecar.take(poll)
        if number % 15 == 14:
            sidecar.estimate_capacity()

    (model,) = report_json(sidecar.monitor.report_last(900, polls[-1].at))["models"]

    assert 2 <= len(made) <= 5
    assert "capacity" not in model  # and the failure took nothing else with it
    assert model["verdict"]["within_budget"]
