"""The compose stack, the systemd unit and the workflows, in real tools."""

import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

from harness.paths import ROOT
from harness.real.processes import TTFT
from harness.real.programs import debian_program, installed_program, missing, prometheus_program
from tests.deploy.tools import COMPOSE, run, tool, tools_path

pytestmark = pytest.mark.deploy


def compose_services(*files):
    flags = [word for name in files for word in ("-f", COMPOSE / name)]
    return json.loads(run(tool("docker-compose"), *flags, "config", "--format=json").stdout)[
        "services"
    ]


def mounted(service, root):
    """Lays out what a container would see of its bind mounts."""
    for volume in service["volumes"]:
        if volume["type"] == "bind":
            source, target = Path(volume["source"]), root / volume["target"].lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, target)
    return root


def config_file(service, root):
    (path,) = (w.partition("=/")[2] for w in service["command"] if w.startswith("--config.file="))
    return mounted(service, root) / path


def test_the_compose_stack_is_valid_and_on_loopback():
    own, demo = compose_services("compose.yaml"), compose_services("compose.yaml", "demo.yaml")

    assert (own["ttft"]["command"][0], demo["ttft"]["command"][0]) == ("serve", "demo")
    assert {port["host_ip"] for s in demo.values() for port in s["ports"]} == {"127.0.0.1"}
    assert Path(own["ttft"]["build"]["context"], own["ttft"]["build"]["dockerfile"]).exists()


def test_each_compose_service_finds_its_files_where_they_are_mounted(tmp_path):
    services = compose_services("compose.yaml")
    promtool = prometheus_program("promtool")
    amtool = debian_program("prometheus-alertmanager", "amtool")

    checked = run(promtool, "check", "config", config_file(services["prometheus"], tmp_path))
    assert f"{len(list(ROOT.glob('alerts/*.rules.yml')))} rule files found" in checked.stdout
    checked = run(amtool, "check-config", config_file(services["alertmanager"], tmp_path))
    assert "1 templates" in checked.stdout
    root = mounted(services["grafana"], tmp_path)
    provided = yaml.safe_load((root / "etc/grafana/provisioning/dashboards/ttft.yml").read_text())
    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert (
        Path(f"{root}{home}")
        in Path(f"{root}{provided['providers'][0]['options']['path']}").iterdir()
    )


def test_systemd_accepts_the_unit(tmp_path):
    analyze = installed_program("systemd-analyze", "systemd") or missing("systemd", "use Linux")
    text = (ROOT / "deploy/systemd/ttft-exporter.service").read_text()
    (unit := tmp_path / "ttft-exporter.service").write_text(
        text.replace("/opt/ttft/bin/ttft", TTFT)
    )

    # An unknown key only draws a warning.
    assert unit.name not in run(analyze, "verify", unit).stderr


def test_the_workflows_pass_actionlint():
    workflows = sorted(ROOT.glob(".github/workflows/*.yml"))
    env = {**os.environ, "PATH": tools_path()}  # for shellcheck

    assert [path.stem for path in workflows] == ["release", "test"]
    assert run(tool("actionlint"), *workflows, cwd=ROOT, env=env).stdout == ""
