"""Stalls, outages, starts and changes of level, at the times at which they were brought about."""

from dataclasses import replace

import pytest

from harness.captures import CAPTURES
from harness.drills.scenarios import Scenario
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.vllm_metrics import T0
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.marks import find_marks
from ttft_exporter.explain.from_files import explain_files


def marks_of(scenario):
    sidecar = OfflineSidecar(scenario.config, T0, name="r0")
    takers = [sidecar.take, *(sidecar.watch_too(name=f"r{n}") for n in range(1, scenario.replicas))]
    for polls in scenario.polls():
        for take, poll in zip(takers, polls, strict=True):
            take(poll)
    report = sidecar.monitor.report_last(900, polls[0].at)
    return find_marks(report.models[0], report.cold_starts)


def test_a_surge_is_marked_by_what_arrived_and_not_by_what_was_served():
    rise, fall = marks_of(Scenario("traffic", seconds=160, interval=2))

    assert (rise.start - T0, fall.start - T0) == pytest.approx((40, 80), abs=4)
    assert (rise.before, rise.after, fall.after) == pytest.approx((4, 12, 4), rel=0.2)


@pytest.mark.parametrize("seed", [1, 6, 13])
def test_an_engine_that_freezes_is_not_taken_for_a_fall_in_traffic(seed):
    scenario = replace(Scenario.drawn(seed, replicas=[1]), fault="stall")

    assert [mark for mark in marks_of(scenario) if mark.kind == "traffic"] == []


def test_one_replica_of_several_that_restarts_is_no_outage():
    (start,) = marks_of(Scenario("restart", replicas=2, slots=32, interval=2))

    assert (start.kind, start.replica) == ("start", "r0")
    assert (start.start - T0, start.end - T0) == pytest.approx((40, 80), abs=2)


@pytest.mark.parametrize(
    ("capture", "truth"),
    [
        ("stall", [("stall", 1798185654.4, 1798185664.4)]),
        (
            "restart",
            [("outage", 1798185697.3, 1798185744.1), ("start", 1798185717.5, 1798185744.1)],
        ),
        ("cold-start", [("start", 1798185349.4, 1798185375.8)]),
        ("prefix-warm-then-busted", [("cache_hits", 1798185503.5, 1798185503.5)]),
        ("prefill-bound", []),
    ],
)
def test_the_marks_of_a_real_capture_are_what_was_done_to_its_engine(capture, truth):
    if not (scrapes := CAPTURES / capture / "scrapes.jsonl.gz").exists():
        pytest.skip(f"needs {scrapes}")
    report = explain_files([str(scrapes)], Config(), own_budgets=False)

    marks = find_marks(report.models[0], report.cold_starts)

    assert [(m.kind, m.start, m.end) for m in marks] == [pytest.approx(t, abs=2) for t in truth]
