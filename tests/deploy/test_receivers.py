"""Whom the chart pages: its routing, as the operator would merge it, in a real Alertmanager."""

import json
import time

import pytest
import yaml

from harness.paths import ALERTS
from harness.real.alerting import _alertmanager, amtool, received
from harness.real.processes import get, listening, post_json, wait_for
from harness.real.promtool import run_rule_test
from tests.deploy.alertmanager_operator import merged
from tests.deploy.tools import CHART, of_kind, rendered, run, scraped_labels, tool

pytestmark = pytest.mark.deploy
BURN = "TTFTBudgetBurn"
LLAMA = {"name": "llama", "selector": {"app": "llama"}}
PROBE = {"url": "https://llm.example.com/v1"}
HOOK = {"webhookConfigs": [{"url": "http://127.0.0.1:1/"}]}
PAGE, TICKET = "inference/ttft-routing/ttft-page", "inference/ttft-routing/ttft-ticket"


def routing(values, secrets=None, **options):
    return merged(of_kind(rendered(values), "AlertmanagerConfig"), secrets, **options)


def alert(name, severity="critical", **labels):
    labels = {"alertname": name, "severity": severity, "model_name": "llama", **labels}
    said = {"summary": f"{name}.", "description": "Why.", "action": "Do.", "runbook": "Read."}
    return {"labels": {"namespace": "inference"} | labels, "annotations": said}


@pytest.fixture
def start(stack, tmp_path):
    def start(config):
        (tmp_path / "alertmanager.yml").write_text(yaml.safe_dump(config))
        flags = [f"--config.file={tmp_path / 'alertmanager.yml'}", f"--storage.path={tmp_path}"]
        command = [*_alertmanager(), *flags, "--cluster.listen-address="]
        server = listening(command, "--web.listen-address", "/-/ready", tmp_path / "log")
        return stack.enter_context(server)[0] + "/api/v2/alerts"

    return start


def test_it_has_the_routes_and_inhibition_of_the_plain_config():
    plain = yaml.safe_load((ALERTS / "alertmanager.yml").read_text())

    made = routing({"receivers": {"page": HOOK, "ticket": HOOK}}, adds_namespace=False)

    assert made["inhibit_rules"] == plain["inhibit_rules"]
    assert made["route"]["routes"][0]["routes"] == [
        route | {"receiver": f"inference/ttft-routing/{route['receiver']}", "routes": []}
        for route in plain["route"]["routes"]
    ]


@pytest.mark.parametrize("adds_namespace", [True, False])
@pytest.mark.parametrize(
    ("given", "critical", "warning"),
    [(["page", "ticket"], PAGE, TICKET), (["page"], PAGE, "stack"), (["ticket"], "stack", TICKET)],
)
def test_each_alert_is_sent_once_and_what_has_no_receiver_is_left_to_the_stack(
    save, given, critical, warning, adds_namespace
):
    values = {"receivers": dict.fromkeys(given, HOOK), "engines": [LLAMA | {"namespace": "b"}]}
    config = save(yaml.safe_dump(routing(values, adds_namespace=adds_namespace)))

    def routed(name, severity, namespace):
        labels = (f"alertname={name}", f"severity={severity}", f"namespace={namespace}")
        return amtool("config", "routes", "test", f"--config.file={config}", *labels).strip()

    assert routed(BURN, "critical", "inference") == critical
    assert routed(BURN, "critical", "b") == critical.replace("inference", "b")
    assert routed("TTFTGPUErrors", "warning", "inference") == warning
    assert routed("KubePodCrashLooping", "critical", "inference") == "stack"


def test_a_firing_warning_does_not_delay_the_page(serve, start):
    """With every wait as shipped. Beside it, the stack's own route with a receiver and no more."""
    hook = serve("{}")
    pager = {"pagerdutyConfigs": [{"url": f"{hook.url}/page", "routingKey": {"name": "key"}}]}
    config = routing({"receivers": {"page": pager}}, {"key": "secret"})
    config["receivers"][0]["webhook_configs"] = [{"url": f"{hook.url}/stack"}]
    alerts, namespaces = start(config), ("inference", "unrouted")
    post_json(alerts, [alert("TTFTGPUThrottled", "warning", namespace=x) for x in namespaces])
    wait_for(lambda: len(received(hook, "/stack")) == 2, 60, "the warnings")

    began = time.monotonic()
    post_json(alerts, [alert(BURN, namespace=x) for x in namespaces])
    (page,) = wait_for(lambda: received(hook, "/page"), 60, "the page")

    print(f"paged after {time.monotonic() - began:.1f} s")
    assert time.monotonic() - began < 25
    assert page["payload"]["summary"] == f"llama: {BURN}. [inference]"
    assert len(received(hook, "/stack")) == 2  # its group waits for the rest of five minutes


@pytest.mark.parametrize(
    ("others", "probe"),
    [([], PROBE), ([LLAMA | {"name": "b", "namespace": "b"}], PROBE | {"namespace": "gpus"})],
    ids=["engines in one namespace", "in several"],
)
def test_a_prober_installed_apart_from_its_engine_adds_no_page(serve, start, others, probe):
    hook, name = serve("ok"), "<!here>\n\x1b[2Jllama"
    objects = rendered(
        {
            "engines": [LLAMA | {"namespace": "gpus"}, *others],
            "probes": [probe],
            "receivers": {"page": {"slackConfigs": [{"apiURL": {"name": "slack"}}]}},
        }
    )
    config = merged(of_kind(objects, "AlertmanagerConfig"), {"slack": f"{hook.url}/slack"})
    for route in config["route"]["routes"]:
        route["routes"][0]["group_wait"] = "1s"
    monitors = {m["metadata"]["name"]: m for m in of_kind(objects, "PodMonitor")}
    engine, client = (scraped_labels(monitors[f"ttft-{x}"]) for x in ("watcher", "prober"))
    alerts = start(config)

    post_json(
        alerts,
        [
            alert(BURN, model_name=name, vantage=vantage, namespace=labels["namespace"])
            for vantage, labels in (("engine", engine), ("client", client))
        ],
    )

    (sent,) = wait_for(lambda: received(hook, "/slack"))[0]["attachments"]
    assert sent["title"] == sent["fallback"] == f"&lt;!here&gt; [2Jllama: {BURN}. [gpus]"
    assert sent["text"] == "Why.\nDo.\nRunbook: Read."
    (heard,) = json.loads(get(f"{alerts}?inhibited=false"))
    assert heard["labels"]["vantage"] == "engine"


def test_a_receivers_own_fields_stand():
    own = {"apiURL": {"name": "slack", "key": "url"}, "title": "Mine", "sendResolved": False}
    objects = rendered({"receivers": {"page": {"slackConfigs": [own]} | HOOK}})

    (receiver,) = of_kind(objects, "AlertmanagerConfig")[0]["spec"]["receivers"]
    assert own.items() <= receiver["slackConfigs"][0].items()
    assert receiver["webhookConfigs"] == [HOOK["webhookConfigs"][0] | {"sendResolved": True}]


def test_an_alert_with_no_namespace_gets_the_releases_so_that_it_is_routed(tmp_path):
    rules = of_kind(rendered({"receivers": {"page": HOOK}}), "PrometheusRule")
    groups = [group for item in rules for group in item["spec"]["groups"]]
    fired = 'count by (alertname, namespace) (ALERTS{alertstate="firing"})'
    labels = '{alertname="TTFTMetricsAbsent", namespace="inference"}'
    test = {"expr": fired, "eval_time": "17m", "exp_samples": [{"labels": labels, "value": 1}]}

    result = run_rule_test(tmp_path, groups, 60, {"interval": "1m", "promql_expr_test": [test]})

    assert result.returncode == 0, result.stdout


def notes(values):
    values = yaml.safe_dump({"image": {"repository": "ttft-exporter"}} | values)
    command = (tool("helm"), "install", "ttft", CHART, "-n", "inference", "-f", "-")
    return run(*command, "--dry-run=client", input=values).stdout.rpartition("NOTES:")[2]


@pytest.mark.parametrize("receivers", [None, {}, {"ticket": HOOK}, {"page": HOOK}])
def test_the_notes_say_when_nobody_is_paged(receivers):
    """None is what `helm upgrade --reuse-values` gives a release that had no such value."""
    said = notes({"engines": [LLAMA], "receivers": receivers})

    assert ("NOBODY WILL BE PAGED" in said) == ("page" not in (receivers or ()))


def test_the_notes_say_where_secrets_go_and_when_a_probe_needs_its_namespace():
    engines = [LLAMA | {"name": x, "namespace": x} for x in "ab"]
    values = {"engines": engines, "receivers": {"page": HOOK}}

    said = notes(values | {"probes": [PROBE]})

    assert "must exist in: inference, a, b" in said
    assert "can page twice" in said
    assert "twice" not in notes(values | {"probes": [PROBE | {"namespace": "a"}]})
