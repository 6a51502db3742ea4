"""A quick slice of benchmarks/drills.py: real traces, the sidecar, promtool and Prometheus."""

import math

import pytest

from harness.drills.alerting import PLAIN
from harness.drills.faults import FAULTS
from harness.drills.runs import BEGINS, drill
from harness.drills.traces import TRACES

pytestmark = pytest.mark.skipif(not TRACES.exists(), reason=f"needs the traces in {TRACES}")


def test_faults_page_and_are_explained(tmp_path):
    causes = ("uneven_routing", "stall")
    faults = [fault for fault in FAULTS if fault.causes[0] in causes or "Gateway" in fault.name]

    routing, hang, gateway = runs = drill(tmp_path, faults, seeds=[0], repeats=0)

    assert [run.guilty() for run in runs] == ["queue", "overhead", "gateway"]
    assert [run.verdict["phase"] for run in runs] == ["queue", "overhead", "gateway"]
    assert [run.verdict.get("cause") for run in runs] == [*causes, None]
    assert all(alert.at > BEGINS for run in runs for alert in run.paging_alerts)
    assert routing.paging_alerts[0].annotations["phase"] == "queue"
    assert gateway.paging_alerts[0].annotations["phase"] == "gateway"
    assert all(alert == explained for alert, explained in (r.alert_and_explain for r in runs))
    assert routing.first_page.annotations["replica"].startswith("pod-1/")
    assert hang.delay("TTFTEngineStalled") <= 180
    assert gateway.delay(PLAIN) == math.inf > routing.delay(PLAIN)
