"""The examples that gate a rollout, in real tools."""

import copy
import os

import pytest
import yaml

from harness.captures import DATA
from harness.rollouts.examples import TEMPLATE, WORKFLOW, analysis_job
from tests.deploy.cluster import cluster_in
from tests.deploy.tools import run, tool, tools_path

pytestmark = pytest.mark.deploy
CRDS = [DATA / "argo-rollouts" / f"{name}-crd.yaml" for name in ("analysis-template", "rollout")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with cluster_in(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.namespace("inference", "restricted")
        yield cluster


def dry_run(cluster, item):
    return cluster.apply([item], "-n", "inference", "--dry-run=server", check=False)


def test_the_workflow_passes_actionlint():
    env = {**os.environ, "PATH": tools_path()}  # for shellcheck

    assert run(tool("actionlint"), WORKFLOW, env=env).stdout == ""


def test_the_job_that_argo_would_start_is_admitted_as_restricted(cluster):
    spec = analysis_job(namespace="inference", stable_hash="a", canary_hash="b")
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "ttft"}, "spec": spec}

    assert "dry run" in dry_run(cluster, job).stdout


@pytest.mark.skipif(not CRDS[0].exists(), reason=f"needs Argo Rollouts' CRDs in {CRDS[0].parent}")
def test_argos_own_schema_takes_the_template_and_its_step_but_no_misspelling(cluster):
    for path in CRDS:
        cluster.kubectl("create", "-f", path)
        cluster.kubectl("wait", "--for=condition=Established", "--timeout=60s", "-f", path)
    template = yaml.safe_load(text := TEMPLATE.read_text())
    steps = yaml.safe_load("\n".join(x[1:] for x in text.splitlines() if x.startswith("#  ")))
    rollout = {**template, "kind": "Rollout", "spec": {"strategy": {"canary": {"steps": steps}}}}
    misspelt = copy.deepcopy(template)
    misspelt["spec"]["metrics"][0]["initalDelay"] = "1m"

    assert "dry run" in dry_run(cluster, template).stdout
    assert "dry run" in dry_run(cluster, rollout).stdout
    assert "initalDelay" in dry_run(cluster, misspelt).stderr
