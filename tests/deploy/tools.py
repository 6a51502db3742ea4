"""The deployment files, and the real tools that read them."""

import os
import re
import shutil
import subprocess

import yaml

from harness.paths import ROOT, TOOLS
from harness.real.programs import missing, one_installer_at_a_time

CHART, KUBERNETES, COMPOSE = (ROOT / "deploy" / name for name in ("helm", "kubernetes", "compose"))
GUIDE = ROOT / "docs" / "deploy.md"
PATCH = yaml.safe_load((KUBERNETES / "sidecar/patch.yaml").read_text())["spec"]["template"]["spec"]
(SIDECAR,) = PATCH["initContainers"]
EXAMPLES = ("vllm", "trtllm-serve", "disaggregated")
_PACKAGES = (
    *("kubernetes-server", "kubernetes-client", "kubernetes-helm", "kustomize", "etcd"),
    *("docker-compose", "actionlint", "shellcheck"),
)


def run(*command, check=True, **options):
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, timeout=600, **options
    )
    assert not (check and done.returncode), f"{command}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done


def conda_folder(name, *packages):
    """The bin folder of those packages from conda-forge, installed under .tools."""
    folder = TOOLS / name
    with one_installer_at_a_time():
        if not (folder / "installed").exists():
            if not shutil.which("micromamba"):
                missing(", ".join(packages), "put micromamba on PATH, and they are fetched")
            run("micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", *packages)
            (folder / "installed").touch()
    return folder / "bin"


def tool(name):
    return conda_folder("kubernetes", *_PACKAGES) / name


def tools_path():
    return f"{tool('helm').parent}{os.pathsep}{os.environ['PATH']}"


def documents(text):
    return [document for document in yaml.safe_load_all(text) if document]


def helm_template(values, *flags, chart=CHART, check=True):
    values = yaml.safe_dump({"image": {"repository": "ttft-exporter"}} | values)
    command = (tool("helm"), "template", "ttft", chart, "-n", "inference", "-f", "-", *flags)
    return run(*command, input=values, check=check)


def rendered(values, *flags, **options):
    return documents(helm_template(values, *flags, **options).stdout)


def kustomized(folder):
    return documents(run(tool("kustomize"), "build", folder).stdout)


def example_with(example, folder, *components):
    """Builds a copy of an example with those commented lines turned on, as a user would."""
    copy = shutil.copytree(KUBERNETES, folder / "kubernetes", dirs_exist_ok=True)
    for path in copy.glob("examples/*/kustomization.yaml"):
        path.write_text(
            re.sub(rf"# (- \.\./\.\./({'|'.join(components)})\n)", r"\1", path.read_text())
        )
    return kustomized(copy / "examples" / example)


def of_kind(objects, kind):
    return [item for item in objects if item["kind"] == kind]


def pod_of(item):
    return item["spec"]["template"]["spec"] if "template" in item["spec"] else item["spec"]


def ours(pod):
    containers = pod.get("initContainers", []) + pod["containers"]
    (container,) = (container for container in containers if container["name"] == "ttft")
    return container


def scraped_labels(monitor, pod="ours-5d9-a", address="192.0.2.9:10076"):
    """Those that the operator gives a PodMonitor's target, after the monitor's relabelings."""
    namespace, name = (monitor["metadata"][key] for key in ("namespace", "name"))
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    labels = {"job": f"{namespace}/{name}", "namespace": namespace, "instance": address}
    labels |= {"pod": pod, "container": "ttft", "endpoint": endpoint["port"]}
    for step in endpoint["relabelings"]:
        if step["action"] == "labeldrop":
            labels = {k: v for k, v in labels.items() if not re.fullmatch(step["regex"], k)}
        else:
            labels[step["targetLabel"]] = step["replacement"]
    return labels


def guide_blocks(first_heading, next_heading):
    """The shell blocks of part of the guide, less the lines that it marks as not tried."""
    text = GUIDE.read_text().partition(f"{first_heading}\n")[2].partition(f"{next_heading}\n")[0]
    blocks = re.findall(r"```sh\n(.*?)```", text, re.S)
    return [re.sub(r".*# not tried\n", "", block) for block in blocks]


_SECRET = {"name": "receivers", "key": "key"}
# Every part of the chart, turned on.
EVERYTHING = {
    "image": {"repository": "ttft-exporter", "tag": "1.10", "pullSecrets": ["pull"]},
    "engines": [
        {"name": "llama", "selector": {"app": "llama"}},
        {"name": "qwen", "selector": {"app": "qwen"}, "sidecar": True},
        {
            "name": "nim",
            "selector": {"app": "nim"},
            "namespace": "research",
            "port": 8443,
            "scheme": "https",
            "path": "/v1/metrics",
            "config": {"serving_role": "decode", "model": 'a/"b" {{ c }}'},
        },
    ],
    "budgets": [
        {"name": "chat", "max_prompt_tokens": 1_000_000, "ttft": "1.5s", "target": "99%"},
        {"name": "rest", "ttft": 15, "target": 0.9, "page_at": "25%", "phases": {"queue": "500ms"}},
    ],
    "probes": [{"name": "public", "url": "https://llm.example.com/v1"}],
    "receivers": {
        "page": {
            "pagerdutyConfigs": [{"routingKey": _SECRET}],
            "opsgenieConfigs": [{"apiKey": _SECRET}],
            "webhookConfigs": [{"urlSecret": _SECRET}],
        },
        "ticket": {
            "slackConfigs": [{"apiURL": _SECRET}],
            "discordConfigs": [{"apiURL": _SECRET}],
            "msteamsConfigs": [{"webhookUrl": _SECRET}],
            "msteamsv2Configs": [{"webhookURL": _SECRET}],
        },
    },
    "podMonitor": {"endpoint": {"scheme": "https", "tlsConfig": {"serverName": "ttft"}}},
    "dashboards": {"annotations": {"grafana_folder": "LLM"}},
    "networkPolicy": {"enabled": True},
    "secrets": ["ttft.web"],
    "webConfigFile": "/etc/ttft-secrets/ttft.web/web.yml",
    "env": [{"name": "TTFT_LOG_FORMAT", "value": "json"}],
    "nodeSelector": {"pool": "cpu"},
    "tolerations": [{"operator": "Exists"}],
    "podAnnotations": {"note": "text"},
}
