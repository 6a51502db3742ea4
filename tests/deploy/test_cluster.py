"""The chart, the components and the guide's commands, against a real API server."""

import pytest
import yaml

from harness.captures import DATA
from harness.paths import ROOT
from harness.real import stores
from harness.real.processes import wait_for
from tests.deploy.cluster import cluster_in
from tests.deploy.tools import (
    EVERYTHING,
    EXAMPLES,
    KUBERNETES,
    SIDECAR,
    conda_folder,
    example_with,
    guide_blocks,
    of_kind,
    ours,
    pod_of,
    rendered,
    run,
)

pytestmark = pytest.mark.deploy
CRDS = sorted((DATA / "crds").glob("*.yaml"))
needs_crds = pytest.mark.skipif(
    not CRDS, reason=f"needs the CRDs of prometheus-operator and KEDA in {DATA / 'crds'}"
)
SAFE = SIDECAR["securityContext"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with cluster_in(tmp_path_factory.mktemp("cluster")) as cluster:
        for path in CRDS:
            cluster.kubectl("create", "-f", path)
            cluster.kubectl("wait", "--for=condition=Established", "--timeout=60s", "-f", path)
        for name in ("inference", "research"):
            cluster.namespace(name, "restricted")
        cluster.namespace("examples", "baseline")
        yield cluster


def engine(name):
    labels, container = {"app": name}, {"name": "engine", "image": "engine"}
    pod = {"containers": [container | {"securityContext": SAFE}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }


def test_all_of_the_chart_is_admitted_as_restricted(cluster):
    objects = [item for item in rendered(EVERYTHING) if CRDS or "coreos" not in item["apiVersion"]]

    assert cluster.apply(objects, "--dry-run=server").stdout.count("dry run") == len(objects)

    watcher = of_kind(objects, "Deployment")[0]
    del pod_of(watcher)["securityContext"]
    assert "restricted" in cluster.apply([watcher], "--dry-run=server", check=False).stderr


@needs_crds
@pytest.mark.parametrize("kind", ["PodMonitor", "AlertmanagerConfig"])
def test_the_crds_would_refuse_a_misspelt_field(cluster, kind):
    typo = {"shceme": "https"}
    values = {"podMonitor": {"endpoint": typo}, "receivers": {"page": {"webhookConfigs": [typo]}}}
    objects = rendered(EVERYTHING | values)
    done = cluster.apply(of_kind(objects, kind), "--dry-run=server", check=False)

    assert (done.returncode, "shceme" in done.stderr) == (1, True)


@pytest.mark.parametrize("example", EXAMPLES)
@pytest.mark.parametrize("components", [("none",), ("gpus", "before-1.29")], ids="+".join)
def test_examples_are_admitted_and_their_sidecars_as_restricted(
    cluster, example, components, tmp_path
):
    objects = example_with(example, tmp_path, *components)
    cluster.apply(objects, "-n", "examples", "--dry-run=server")

    for deployment in of_kind(objects, "Deployment"):
        pod_of(deployment)["containers"][0]["securityContext"] = SAFE  # the engine is not ours
    cluster.apply(objects, "-n", "inference", "--dry-run=server")


@needs_crds
def test_the_guide_from_install_to_sidecar(cluster, tmp_path):
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    (tmp_path / "pagerduty.key").write_text("made-up")
    image, install, budget, sidecar, plain, *others = guide_blocks(
        "## Kubernetes", "## One machine"
    )

    def follow(block):
        run("bash", "-e", "-o", "pipefail", "-c", image + block, cwd=tmp_path, env=cluster.env)

    def by_name(kind):
        return {item["metadata"]["name"]: item for item in cluster.get("inference", kind)}

    def generations():
        return {name: d["metadata"]["generation"] for name, d in by_name("deployments").items()}

    def pods(selector):
        return wait_for(lambda: cluster.get("inference", "pods", "-l", selector), 60, selector)

    def published():
        slices = cluster.get("inference", "endpointslices")
        return [(e["addresses"], e["conditions"]) for s in slices for e in s["endpoints"] or []]

    cluster.apply([engine("llama"), engine("mistral")], "-n", "inference")
    cluster.set_address("inference", pods("app=llama")[0]["metadata"]["name"], "192.0.2.1")
    follow(install)
    assert pods("ttft-exporter=watcher")
    (pager,) = by_name("alertmanagerconfigs")["ttft-routing"]["spec"]["receivers"]
    key = pager["pagerdutyConfigs"][0]["routingKey"]
    assert key["key"] in by_name("secrets")[key["name"]]["data"]
    # DNS gives out the addresses that are marked ready. This pod is not serving yet.
    ((addresses, conditions),) = wait_for(published, 60)
    assert (addresses, conditions["ready"], conditions["serving"]) == (["192.0.2.1"], True, False)

    follow(budget)
    assert generations() == {"llama": 1, "mistral": 1, "ttft-watcher": 1}
    for name in ("ttft-watcher", "ttft-sidecar"):
        assert "ttft: 1.5s" in by_name("configmaps")[name]["data"]["config.yaml"]

    follow(sidecar)
    patched = pod_of(by_name("deployments")["llama"])
    assert patched["initContainers"] == [ours(patched)]
    assert ours(patched)["image"].startswith("registry.example.com/")
    assert patched["volumes"][0]["configMap"]["name"] in by_name("configmaps")
    wait_for(lambda: any("initContainers" in pod["spec"] for pod in pods("app=llama")), 60)
    assert (set(generations()), by_name("services")) == ({"llama", "mistral"}, {})
    assert set(by_name("podmonitors")) == {"ttft-sidecar-llama"}

    follow(plain)
    patched = pod_of(by_name("deployments")["mistral"])
    assert {container["name"] for container in patched["containers"]} == {"engine", "ttft"}
    assert "initContainers" not in patched

    for block in others:
        follow(block)
    assert set(by_name("scaledobjects")) == {"vllm"}


def test_a_plain_prometheus_finds_our_pods_and_labels_them_for_the_engine(
    cluster, serve, stack, tmp_path
):
    target = serve("ttft_exporter_build_info 1\n")
    cluster.namespace("plain", "baseline")
    (watcher,) = of_kind(rendered({"engines": EVERYTHING["engines"][:1]}), "Deployment")
    (vllm,) = example_with("vllm", tmp_path, "none")
    for name, deployment in (("watcher", watcher), ("vllm", vllm)):
        template = deployment["spec"]["template"]
        ours(template["spec"])["ports"][0]["containerPort"] = target.port
        template["metadata"]["name"] = name
        cluster.apply([{"apiVersion": "v1", "kind": "Pod", **template}], "-n", "plain")
        cluster.set_address("plain", name, "127.0.0.1")
    config = yaml.safe_load((KUBERNETES / "prometheus.yml").read_text())
    (job,) = config["scrape_configs"]
    job["scrape_interval"] = "1s"
    job["kubernetes_sd_configs"][0]["kubeconfig_file"] = str(cluster.kubeconfig)
    # Debian builds its Prometheus without Kubernetes discovery.
    program = conda_folder("prometheus-conda", "prometheus") / "prometheus"
    prometheus = stack.enter_context(stores.prometheus(tmp_path, config, program=program))

    wait_for(lambda: len(prometheus.query("ttft_exporter_build_info")) == 2, 90)
    labels = [found["labels"] for found in prometheus.api("targets")["activeTargets"]]
    common = {"job": "ttft", "namespace": "plain", "instance": target.name}
    assert sorted(labels, key=len) == [common, common | {"pod": "vllm"}]
    assert list(ROOT.glob(config["rule_files"][0]))
