"""The examples in deploy/rollouts/."""

import re

import yaml

from harness.paths import ROOT

TEMPLATE = ROOT / "deploy/rollouts/analysis-template.yaml"
WORKFLOW = ROOT / "deploy/rollouts/github-workflow.yml"


def analysis_job(**given):
    """The Job's spec, with the arguments filled in as Argo does it."""
    spec = yaml.safe_load(TEMPLATE.read_text())["spec"]
    values = {
        arg["name"]: given.get(arg["name"].replace("-", "_")) or arg["value"]
        for arg in spec["args"]
    }
    job = spec["metrics"][0]["provider"]["job"]["spec"]
    (container,) = job["template"]["spec"]["containers"]
    container["args"] = [
        re.sub(r"\{\{args\.([\w-]+)\}\}", lambda found: values[found[1]], word)
        for word in container["args"]
    ]
    return job
