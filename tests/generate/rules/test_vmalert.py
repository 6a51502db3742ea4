"""The shipped rules in real vmalert."""

import time

import pytest
import yaml

from harness.paths import ALERTS
from harness.real.alerting import received, vmalert_process
from harness.real.processes import wait_for
from harness.real.stores import victoria_metrics
from harness.simulators.made_up_series import MINUTE, MadeUpSeries, gateway, workload
from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Gateway
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.gateways import HISTOGRAMS


def incidents():
    fleet = MadeUpSeries()
    fleet.replica("a", model='l"a', slow=0.9, waiting=3).gauge(c.CONFIG_OK, 0).says(
        "queue", "kv_cache_full", "Add KV memory."
    )
    fleet.replica("peer", model='l"a', rate=10)
    fleet.replica("third", model='l"a', rate=10, slow=0.9).says("queue", seconds=1)
    fleet.replica("b", model="stuck", state="stalled", rate=0, waiting=3)
    fleet.replica("c", model="gone", state="down", rate=0)
    workload(fleet, 2, {"c": True})
    busy = fleet.replica("e", model="busy", slow=0.9).says("queue", "slots_full", "Add slots.")
    busy.counter(c.ARRIVALS, 8.5).gauge(c.CAPACITY, 3.4)
    fleet.replica("d", model="fronted")
    gateway(fleet, HISTOGRAMS[Gateway.DYNAMO].name, {"model": "fronted"}, 5, [4])
    return fleet


def store(storage, fleet):
    """From ten minutes ago to ten minutes ahead, as if it were being scraped."""
    began = time.time() - 10 * MINUTE
    lines = [
        f"{series} {value:f} {round((began + 15 * index) * 1000)}\n"
        for series, values in fleet.samples(20 * MINUTE, 15)
        for index, value in enumerate(values)
    ]
    storage.import_lines(lines)


def hurried(folder):
    """The shipped rules, with their intervals, their waits and some windows shortened."""
    for path in ALERTS.glob("*.rules.yml"):
        content = yaml.safe_load(path.read_text())
        for group in content["groups"]:
            group["interval"] = "2s"
            for rule in group["rules"]:
                rule.pop("for", None)
                rule["expr"] = rule["expr"].replace("[2m:15s]) >= 90", "[2m:2s]) >= 90")
                # Its series begin one after another, and are in step only after a whole window.
                if group["name"].startswith("ttft-gateway"):
                    rule["expr"] = rule["expr"].replace("[5m]", "[20s]")
        (folder / path.name).write_text(yaml.safe_dump(content))
    return folder


def test_every_rule_evaluates_in_vmalert_and_alerts_read_the_same(serve, stack, tmp_path):
    storage = stack.enter_context(victoria_metrics(tmp_path))
    store(storage, incidents())
    storage.flush()
    notifier, rules = serve("ok"), hurried(tmp_path) / "*.rules.yml"
    vmalert = stack.enter_context(vmalert_process(tmp_path, storage, rules, notifier.url))
    expected = [
        'l"a: About 54% of requests missed the 2s TTFT budget in the last 5 minutes, and 54% in '
        "the last minute; the target allows 5%. The slow requests are mostly on engine at ",
        "84% of the time over budget was spent in the queue. Add KV memory.",
        "Add slots. 8.5 requests a second are offered and a replica serves about 3.4 within "
        "budget: run 3 replicas. 1 is ready now.",
        "stuck: 1 of 1 replicas stalled: engine at b.",
        "gone: no replica is ready. Kubernetes asks for 2. 1 is down.",
        "fronted: About 100% of requests at the gateway missed the 2s TTFT budget",
        "The most time was spent in the gateway.",
        "The sidecar at a runs on its last good config",
    ]

    def unsent():
        # Or each recorded series takes ten seconds to be found by the rule that reads it.
        storage.flush()
        time.sleep(0.5)
        sent = {
            a["annotations"]["description"] for x in received(notifier, "/api/v2/alerts") for a in x
        }
        return [text for text in expected if not any(text in x for x in sent)]

    try:
        wait_for(lambda: not unsent(), 120)
    except TimeoutError:
        pytest.fail(f"not sent: {unsent()}; see {tmp_path / 'vmalert.log'}")

    # The recorded series begin one after another, and a late one must not change the verdict.
    assert {
        (a["labels"]["model_name"], a["annotations"]["phase"])
        for sent in received(notifier, "/api/v2/alerts")
        for a in sent
        if a["annotations"].get("phase")
    } == {('l"a', "queue"), ("busy", "queue"), ("fronted", "gateway")}
    evaluated = [rule for group in vmalert.api("rules")["groups"] for rule in group["rules"]]
    assert [(r["name"], r["lastError"]) for r in evaluated if r["health"] != "ok"] == []
    assert not any(rule["lastEvaluation"].startswith("0001") for rule in evaluated)
    (gap,) = storage.query(n.GATEWAY_PHASE_RATE)
    assert float(gap["value"][1]) == pytest.approx(5 * 3.8)
