"""`ttft plan` as a user runs it, against reruns of a simulated engine."""

import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from harness.capacity.examples import BOUND_BY, poisson, true_top_rate, watched_at
from harness.capacity.runs import simulated
from harness.real.stores import prometheus_holding
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.scrapes import Scrapes
from ttft_exporter.cli import main
from ttft_exporter.config import Config
from ttft_exporter.sources.recording import new_recording


def plan(*arguments):
    return CliRunner().invoke(main, ["plan", *map(str, arguments)])


def planned(*arguments):
    result = plan(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["models"][0]


@pytest.fixture
def recorded(tmp_path):
    def record(limit, name="llama", load=0.92):
        traffic, ran = watched_at(limit, load)
        with new_recording(path := tmp_path / "engine.jsonl") as recording:
            for poll in ran.polls[0]:
                recording.write(replace(poll, body=poll.body.replace("llama", name)))
        return path, traffic

    return record


@pytest.mark.parametrize(
    ("limit", "flags", "change"),
    [
        ("slots", ["--traffic", 2, "--slots", 32], {"slots": 32}),
        ("slots", ["--traffic", 2, "--replicas", 3], {"replicas": 3}),
        ("kv_cache", ["--traffic", 2, "--kv-scale", 3], {"kv_tokens": 36_000}),
        ("compute", ["--traffic", 2, "--gpu-speed", 2], {"speed": 2}),
    ],
)
def test_it_predicts_the_p95_of_a_rerun(recorded, limit, flags, change):
    path, traffic = recorded(limit, load=0.65)
    true = simulated(replace(BOUND_BY[limit], **change), traffic.at_rate(2 * traffic.rate))

    model = planned(path, *flags)

    low, high = model["ttft_bounds"]["p95"]
    assert model["ttft"]["p95"] == pytest.approx(true.p95, rel=0.25)
    assert low < true.p95 < high
    assert model["verdict"]["within_budget"] is true.holds
    assert {"ttft.p95", "budget.breaches"} <= set(model["estimated"])


def test_cache_hits_shorten_prefill(recorded):
    path, traffic = recorded("compute")
    hitting = [a._replace(cached=round(0.6 * a.prompt)) for a in traffic.arrivals]
    true = simulated(BOUND_BY["compute"], traffic._replace(arrivals=hitting))

    model = planned(path, "--cache-hits", "60%")

    assert model["prefix_cache_hit_ratio"] == pytest.approx(0.6, abs=0.01)
    assert model["ttft"]["p95"] == pytest.approx(true.p95, rel=0.25)


def test_too_much_traffic_gives_the_verdict_the_chart_and_a_page(recorded, tmp_path):
    path, _ = recorded("slots", name="<b>llama")

    result = plan(path, "--traffic", 1.5, "--html", page := tmp_path / "plan.html")

    text = " ".join(result.stdout.split())
    assert "With 1.5 times the traffic, p95 TTFT would be about" in text
    assert "today planned" in text
    assert any(line.endswith("budget") and "2 s" in line for line in result.stdout.splitlines())
    assert "Over budget" in text
    assert "raise --max-num-seqs from 12 to" in text
    html = page.read_text()
    assert all(part in html for part in ("<polyline", ">today<", ">Budget<", "&lt;b&gt;llama"))
    assert "<b>llama" not in html


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        (["--traffic", "nan"], 2, "not a factor"),
        (["--cache-hits", "60"], 2, "needs a percent sign"),
        (["--replicas", "0"], 2, "--replicas"),
        (["--traffic", "10"], 1, "trusted up to 4 times"),
    ],
)
def test_what_it_cannot_answer_is_refused_with_the_reason(recorded, flags, code, said):
    result = plan(recorded("slots")[0], *flags)

    assert (result.exit_code, said in result.output) == (code, True), result.output


@pytest.mark.parametrize("is_of_a_sidecar", [False, True])
def test_it_works_from_prometheus(tmp_path, is_of_a_sidecar):
    traffic = poisson("slots", (0.65 * true_top_rate("slots"), 1100))
    (polls,), stored = simulated(BOUND_BY["slots"], traffic, is_watched=True).polls, Scrapes()
    sidecar = OfflineSidecar(Config(), polls[0].at)
    for poll in polls[::15]:
        sidecar.take(poll)
        stored.add(poll.at, sidecar.scrape_text() if is_of_a_sidecar else poll.body, instance="a")
    (config := tmp_path / "ttft.yml").write_text("engines: [{slots: 12}]")
    window = ["--from", round(polls[0].at), "--to", round(polls[-1].at), "--config", config]

    with prometheus_holding(tmp_path, stored) as url:
        model = planned("--prometheus", url, *window, "--traffic", 2)

    assert not simulated(BOUND_BY["slots"], traffic.at_rate(2 * traffic.rate)).holds
    assert (model["verdict"]["within_budget"], model["verdict"]["phase"]) == (False, "queue")
