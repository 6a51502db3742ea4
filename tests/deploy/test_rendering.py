"""What Helm and kustomize make of our files."""

import json
import shutil

import pytest
import yaml

from harness.paths import ROOT
from tests.deploy.settings import loaded, parsed, variables_of
from tests.deploy.tools import (
    CHART,
    EVERYTHING,
    EXAMPLES,
    example_with,
    helm_template,
    of_kind,
    ours,
    pod_of,
    rendered,
    run,
    tool,
)

pytestmark = pytest.mark.deploy
LLAMA = {"name": "llama", "selector": {"app": "llama"}}
ANNOTATION_LIMIT, SECRET_LIMIT = 256 << 10, 1 << 20


@pytest.fixture(scope="module")
def everything():
    return rendered(EVERYTHING)


def place(item):
    return item["metadata"]["namespace"], item["metadata"]["name"]


def test_ttft_takes_every_config_and_argument_of_the_chart(everything, tmp_path):
    configs = {
        place(item): loaded(item["data"]["config.yaml"], tmp_path)
        for item in of_kind(everything, "ConfigMap")
        if "config.yaml" in item["data"]
    }
    for item in of_kind(everything, "Deployment") + of_kind(everything, "Pod"):
        container = ours(pod_of(item))
        parsed(container["args"], variables_of(container))
        assert container["image"] == "ttft-exporter:1.10"

    (nim,) = configs["research", "ttft-watcher"].engines
    assert str(nim.address) == "https://ttft-nim.research.svc:8443/v1/metrics"
    assert (nim.dns, nim.serving_role, nim.model) == (True, "decode", 'a/"b" {{ c }}')
    prober = configs["inference", "ttft-prober"]
    assert (prober.engines, len(prober.probes)) == ((), 1)
    assert len(configs) == 5
    for config in configs.values():
        budgets = [(b.max_prompt_tokens, b.ttft, b.target) for b in config.budgets]
        assert budgets == [(1_000_000, 1.5, 0.99), (None, 15, 0.9)]
        assert config.budgets[1].page_at == 0.25


def test_rules_and_dashboards_pass_through_a_packaged_chart_untouched(tmp_path):
    run(tool("helm"), "lint", "--strict", CHART, "--set", "image.repository=ttft-exporter")
    run(tool("helm"), "package", CHART, "-d", tmp_path)
    (package,) = tmp_path.glob("*.tgz")
    objects = rendered({}, chart=package)
    rules = of_kind(objects, "PrometheusRule")
    dashboards = [item for item in objects if "grafana_dashboard" in item["metadata"]["labels"]]

    files = sorted(ROOT.glob("alerts/*.rules.yml"))
    assert [rule["spec"] for rule in rules] == [yaml.safe_load(p.read_text()) for p in files]
    assert "$labels." in json.dumps(rules)
    assert {
        name: json.loads(text) for item in dashboards for name, text in item["data"].items()
    } == {path.name: json.loads(path.read_text()) for path in ROOT.glob("dashboards/*.json")}
    assert max(len(json.dumps(item)) for item in objects) < ANNOTATION_LIMIT
    # A release is one Secret, with the chart and what it rendered, in base64.
    assert package.stat().st_size * 4 < SECRET_LIMIT


def test_the_defaults_are_labelled_for_kube_prometheus_stack():
    objects = rendered({"engines": [LLAMA]}, "--no-hooks")
    monitoring = of_kind(objects, "PodMonitor") + of_kind(objects, "PrometheusRule")
    (monitor,), (watcher,) = of_kind(objects, "PodMonitor"), of_kind(objects, "Deployment")

    kinds = {"Service", "Deployment", "ConfigMap", "PodMonitor", "PrometheusRule"}
    assert {item["kind"] for item in objects} == kinds
    assert {i["metadata"]["labels"]["release"] for i in monitoring} == {"kube-prometheus-stack"}
    assert monitor["spec"]["selector"] == watcher["spec"]["selector"]
    port = monitor["spec"]["podMetricsEndpoints"][0]["port"]
    assert [port] == [p["name"] for p in ours(pod_of(watcher))["ports"]]


def test_each_engine_is_counted_once_and_from_its_own_namespace(everything):
    watchers = of_kind(everything, "Deployment")

    assert {
        place(service): service["spec"]["selector"] for service in of_kind(everything, "Service")
    } == {
        ("inference", "ttft-llama"): {"app": "llama"},
        ("research", "ttft-nim"): {"app": "nim"},
    }
    monitors = {place(item): item["spec"] for item in of_kind(everything, "PodMonitor")}
    assert monitors.pop(("inference", "ttft-sidecar-qwen"))["selector"] == {
        "matchLabels": {"app": "qwen"}
    }
    assert set(monitors) == set(map(place, watchers))
    assert ("research", "ttft-watcher") in monitors
    for watcher in watchers:
        assert (watcher["spec"]["replicas"], watcher["spec"]["strategy"]["type"]) == (1, "Recreate")
    for policy in of_kind(everything, "NetworkPolicy"):
        assert "ttft-exporter" in policy["spec"]["podSelector"]["matchLabels"]


def test_a_test_pod_meets_its_workloads_network_policy_and_is_not_scraped(everything):
    policies = {place(item): item["spec"] for item in of_kind(everything, "NetworkPolicy")}

    for pod in of_kind(everything, "Pod"):
        namespace, name = place(pod)
        wanted = policies[namespace, name.removesuffix("-test")]["podSelector"]["matchLabels"]
        assert wanted.items() <= pod["metadata"]["labels"].items()
        assert "ports" not in ours(pod_of(pod))


def test_a_changed_budget_changes_only_config_maps(everything):
    changed = rendered(EVERYTHING | {"budgets": [{"ttft": "1s"}]})

    assert {item["kind"] for item in changed if item not in everything} == {"ConfigMap"}


def test_handing_an_engine_to_its_sidecars_restarts_the_watcher_without_it():
    other = {"name": "qwen", "selector": {"app": "qwen"}}
    (before,), (after,) = (
        of_kind(rendered({"engines": [LLAMA | {"sidecar": on}, other]}), "Deployment")
        for on in (False, True)
    )

    assert before["spec"]["template"] != after["spec"]["template"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": {}, "engines": [LLAMA]}, "Set image.repository"),
        ({"engine": [LLAMA]}, "'engine' not allowed"),
        ({"engines": [{"name": "llama", "selector": {}}]}, "/engines/0/selector"),
        ({"engines": [LLAMA | {"name": "Llama 3"}]}, "/engines/0/name"),
        ({"engines": [LLAMA, LLAMA]}, 'two engines are called "llama"'),
        (
            {"engines": [LLAMA, {"name": "b", "selector": {"app": "llama", "pool": "decode"}}]},
            "counted twice",
        ),
        ({"engines": [LLAMA, LLAMA | {"name": "b", "sidecar": True}]}, "counted twice"),
        ({"engines": [LLAMA | {"sidecar": True, "config": {"model": "m"}}]}, "does not reach"),
        ({"budgets": [{"ttft": 2000}]}, "/budgets/0/ttft"),
        ({"budgets": [{"ttft": "1,5s"}]}, "/budgets/0/ttft"),
        ({"budgets": [{"target": 95}]}, "/budgets/0/target"),
        ({"budgets": [{"page_at": 20}]}, "/budgets/0/page_at"),
        ({"receivers": {"pager": {}}}, "'pager' not allowed"),
        ({"receivers": {"page": {"slack_configs": [{}]}}}, "slack_configs"),
        ({"receivers": {"page": {"slackConfigs": []}}}, "/receivers/page/slackConfigs"),
        ({"budgets": [{"phases": {"prefil": "1s"}}]}, "prefil"),
        ({"probes": [{"url": "https://a", "api_key": "x"}]}, "api_key"),
    ],
)
def test_bad_values_are_refused_with_their_cause(values, cause):
    done = helm_template(values, check=False)

    assert done.returncode == 1
    assert cause in done.stderr


@pytest.mark.parametrize(
    "other", [{"namespace": "b"}, {"port": 8001}, {"selector": {"app": "llama-70b"}}]
)
def test_engines_that_differ_are_not_taken_for_the_same(other):
    assert (
        len(of_kind(rendered({"engines": [LLAMA, LLAMA | {"name": "b"} | other]}), "Service")) == 2
    )


def test_a_chart_that_lost_its_links_says_so(tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart", ignore=shutil.ignore_patterns("files"))

    assert "symbolic links" in helm_template({}, chart=chart, check=False).stderr


@pytest.mark.parametrize("example", EXAMPLES)
@pytest.mark.parametrize(
    "components", [("none",), ("spans-vllm", "gpus", "before-1.29")], ids="+".join
)
def test_in_each_example_the_engine_and_the_sidecar_agree(example, components, tmp_path):
    objects = example_with(example, tmp_path, *components)
    roles = set()
    for pod in map(pod_of, of_kind(objects, "Deployment")):
        engine, sidecar = pod["containers"][0], ours(pod)
        settings = parsed(sidecar["args"], variables_of(sidecar))
        roles.add(settings["serving_role"])
        script = " ".join(engine["command"])

        assert engine["name"] == "engine"
        assert settings["urls"] == (f"http://127.0.0.1:{engine['ports'][0]['containerPort']}",)
        if "spans-vllm" in components or example == "trtllm-serve":
            assert "http://{}:{}/v1/traces".format(*settings["http"]) in json.dumps(objects)
            assert "http/protobuf" in json.dumps(engine["env"])
        else:  # vLLM's Rust front end exits on the flag
            assert "otlp" not in json.dumps(engine).lower()
        assert f"tee {settings['log']}" in script
        for container in (engine, sidecar):
            mounts = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
            assert mounts["/ttft"] == "ttft-shared"
        if "gpus" in components:
            assert settings["gpus"]
            assert f" {settings['gpus_file']})" in script
            assert "restartPolicy" not in sidecar
            assert not pod.get("initContainers")
        else:
            assert not settings["gpus"]
            assert "NVIDIA" not in json.dumps(sidecar)
            assert pod["initContainers"][0]["restartPolicy"] == "Always"
    assert roles == ({"prefill", "decode"} if example == "disaggregated" else {None})
