"""The shipped routing and message in real Alertmanager."""

import json

import pytest

from harness.paths import ALERTS
from harness.real.alerting import alertmanager_process, amtool, received
from harness.real.processes import get, post_json, wait_for

BURN, STALLED, NO_REPLICA = "TTFTBudgetBurn", "TTFTEngineStalled", "TTFTNoReadyReplica"
HOSTILE = "<!here>\r\n\x1b[2Jé\u2028\u202ex"


def test_amtool_accepts_the_routing_and_its_template():
    assert "1 templates" in amtool("check-config", ALERTS / "alertmanager.yml")


@pytest.mark.parametrize(
    ("alert", "severity", "receiver"),
    [(BURN, "critical", "ttft-page"), ("TTFTGPUErrors", "warning", "ttft-ticket")],
)
def test_only_a_critical_alert_reaches_the_pager(alert, severity, receiver):
    config = f"--config.file={ALERTS / 'alertmanager.yml'}"

    routed = amtool(
        "config", "routes", "test", config, f"alertname={alert}", f"severity={severity}"
    )

    assert routed.strip() == receiver


def alert(name, model, severity="critical", **labels):
    return {
        "labels": {"alertname": name, "model_name": model, "severity": severity, **labels},
        "annotations": {
            "summary": f"{name} summary.",
            "description": f"{model}: {name}.",
            "action": "Do this.",
            "runbook": "alerts/runbooks.md#x",
        },
    }


def test_one_incident_pages_once(serve, stack, tmp_path):
    hook = serve("ok")
    url = stack.enter_context(alertmanager_process(tmp_path, hook, group_wait="2s"))
    vantages = [{"vantage": vantage} for vantage in ("engine", "gateway", "client")]
    alerts = [
        *(alert(BURN, "slow", **vantage) for vantage in vantages),
        alert("TTFTPhaseOverBudget", "slow", "warning"),
        alert("TTFTHeadroomLow", "slow", "warning"),
        alert("TTFTGPUThrottled", "slow", "warning"),
        *(alert(BURN, "slow", namespace="other", **vantage) for vantage in vantages[1:]),
        # A prober may run in any namespace, but one in another cluster is not taken for ours.
        *(alert(BURN, model, namespace="probers", **vantages[2]) for model in ("pools", "stalled")),
        alert("TTFTProbeFailing", "stalled", "warning", namespace="probers"),
        alert(BURN, "pools", cluster="far", **vantages[2]),
        *(alert(BURN, "pools", serving_role=role, **vantages[0]) for role in ("prefill", "decode")),
        *(alert(name, "stalled", **vantages[0]) for name in (STALLED, BURN)),
        *(alert(name, HOSTILE, **vantages[2]) for name in (NO_REPLICA, BURN)),
    ]

    post_json(f"{url}/api/v2/alerts", alerts)

    wait_for(lambda: len(hook.seen) >= 14, what="six pages and a warning, in two forms each")
    assert sorted(
        [
            (a["labels"]["model_name"], a["labels"]["alertname"], a["labels"]["vantage"])
            for a in sent["alerts"]
        ]
        for sent in received(hook, "/ttft-page")
    ) == [
        [(HOSTILE, NO_REPLICA, "client")],
        [("pools", BURN, "client")],
        [("pools", BURN, "engine")] * 2,
        [("slow", BURN, "engine")],
        [("slow", BURN, "gateway")],
        [("stalled", STALLED, "engine")],
    ]
    warnings = json.loads(get(f"{url}/api/v2/alerts?inhibited=false&receiver=ttft-ticket"))
    assert [warning["labels"]["alertname"] for warning in warnings] == ["TTFTGPUThrottled"]
    messages = {
        sent["attachments"][0]["title"]: sent["attachments"][0]["text"]
        for sent in received(hook, "/ttft-page/text")
    }
    assert f"slow: {BURN} summary. [other]" in messages
    assert messages[f"&lt;!here&gt; [2Jé x: {NO_REPLICA} summary."] == (
        f"&lt;!here&gt; [2Jé x: {NO_REPLICA}.\nDo this.\nRunbook: alerts/runbooks.md#x"
    )
