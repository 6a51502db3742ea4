"""A real overload, through the sidecar, Prometheus and Alertmanager, with the shipped rules."""

import json
import time

import pytest

from harness.paths import ALERTS
from harness.real.alerting import alertmanager_process, received
from harness.real.processes import wait_for
from harness.real.servers import ttft
from harness.real.stores import prometheus_scraping
from harness.rig.load import Load, evenly
from harness.rig.server import MODEL

pytestmark = pytest.mark.vllm


def test_an_overload_is_one_alert_that_names_the_queue(rig, serve, stack, tmp_path):
    hook = serve("ok")
    alertmanager = stack.enter_context(alertmanager_process(tmp_path, hook))
    prometheus = stack.enter_context(
        prometheus_scraping(tmp_path, rig.plain, ALERTS.glob("*.rules.yml"), alertmanager)
    )
    began = time.monotonic()

    # Waves that the four slots cannot clear in time; a steady excess would take long to drain.
    while not received(hook, "/ttft-page/text") and time.monotonic() - began < 170:
        Load(rig.vllm.url, evenly(40, 0.7, max_tokens=50)).wait()

    (notification,) = wait_for(lambda: received(hook, "/ttft-page"), 5, "the alert")
    (message,) = wait_for(lambda: received(hook, "/ttft-page/text"), 5, "its message")
    text = message["attachments"][0]["text"]
    sent = next(seen for seen in hook.seen if seen.path == "/ttft-page")
    print(f"\npaged {sent.at - began:.0f} s after the overload began: {text}")
    (alert,) = notification["alerts"]
    assert alert["labels"]["alertname"] == "TTFTBudgetBurn"
    assert alert["annotations"]["phase"] == "queue"
    assert alert["annotations"].get("cause", "") in ("slots_full", "")
    assert text.startswith(f"{MODEL}: About ")
    assert "missed the 2s TTFT budget in the last 5 minutes" in text
    assert message["attachments"][0]["title"].startswith(f"{MODEL}: TTFT over budget: queue")
    explained = ttft("explain", "--prometheus", prometheus.url, "--from", "5m", "--json")
    (model,) = json.loads(explained.stdout)["models"]
    assert model["verdict"]["phase"] == "queue"
    assert model["verdict"].get("cause", "") == alert["annotations"].get("cause", "")
    rules = [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
    assert [rule["name"] for rule in rules if rule["health"] == "err"] == []
