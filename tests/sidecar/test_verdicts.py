"""The verdict that a sidecar exports for alerts to repeat."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness.drills.scenarios import Scenario
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.vllm_metrics import T0
from ttft_exporter import catalogue as c
from ttft_exporter.model.readings import Poll


def watched(scenario):
    sidecar = OfflineSidecar(scenario.config, T0)
    takers = [sidecar.take, *(sidecar.watch_too(name=f"r{n}") for n in range(1, scenario.replicas))]
    for polls in scenario.polls():
        for take, poll in zip(takers, polls, strict=True):
            take(poll)
    return sidecar, polls[0]


def exported(sidecar):
    families = text_string_to_metric_families(sidecar.scrape_text())
    samples = [s for family in families for s in family.samples if s.name == c.VERDICT.name]
    return [sample.labels for sample in sorted(samples, key=lambda sample: -sample.value)]


@pytest.mark.parametrize(
    ("fault", "replicas", "cause"),
    [
        ("traffic", 1, "slots_full"),
        ("answers", 1, "decode_starves_prefill"),
        ("routing", 3, "uneven_routing"),
    ],
)
def test_it_is_the_status_pages_verdict_on_five_minutes(fault, replicas, cause):
    sidecar, last = watched(Scenario(fault, replicas, seconds=80, interval=2))

    (report,) = sidecar.monitor.report_last(300, last.at).models
    leading, *others = exported(sidecar)

    assert (leading["phase"], leading["cause"]) == ("queue", cause)
    assert (report.verdict.phase, report.verdict.cause) == ("queue", cause)
    assert report.verdict.advice.endswith(leading["advice"])
    assert ("--max-num-seqs" in leading["advice"]) == (cause == "slots_full")
    assert not any(other["cause"] or other["advice"] for other in others)


def test_there_is_none_while_the_budget_holds_nor_five_minutes_after_an_incident():
    healthy, _ = watched(Scenario("none", slots=32, seconds=40, interval=2))
    recovered, last = watched(Scenario("traffic", begins=10, lasts=20, seconds=110, interval=2))

    assert exported(healthy) == []
    assert exported(recovered) != []
    for seconds in range(30, 301, 30):
        recovered.take(Poll(last.at + seconds, 200, last.body))
    assert exported(recovered) == []
