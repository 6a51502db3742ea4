"""What can be checked of deploy/ with no tool but ttft itself."""

import json
import re
import shlex

import click
import pytest
import yaml

from harness.paths import ROOT
from harness.real.processes import get
from tests.deploy.settings import loaded, parsed, variables_of
from tests.deploy.tools import CHART, COMPOSE, GUIDE, KUBERNETES, PATCH, SIDECAR
from ttft_exporter import __version__
from ttft_exporter.config import DEFAULT_PORT
from ttft_exporter.model.errors import ConfigError

SCHEMA = json.loads((CHART / "values.schema.json").read_text())["properties"]


def test_a_misspelt_flag_or_variable_would_be_noticed():
    with pytest.raises(click.UsageError):
        parsed(["serve", "--config.falback"])
    with pytest.raises(AssertionError):
        parsed(["serve"], {"TTFT_ENGINE_LOGS": "x"})


def test_every_variable_in_a_manifest_is_one_that_serve_takes():
    pattern = r"""\{name: (TTFT_\w+), value: "?([^"}]+)"?\}"""
    files = [*KUBERNETES.rglob("*.yaml"), CHART / "values.yaml"]
    found = {pair for path in files for pair in re.findall(pattern, path.read_text())}

    assert len(found) >= 8
    for name, value in found:
        parsed(SIDECAR["args"], {name: value})


def test_compose_systemd_and_the_guide_give_commands_that_ttft_takes(tmp_path):
    for name in ("compose.yaml", "demo.yaml"):
        service = yaml.safe_load((COMPOSE / name).read_text())["services"]["ttft"]
        parsed(service["command"], dict.fromkeys(service.get("environment", {}), "engine:8000"))
    unit = (ROOT / "deploy/systemd/ttft-exporter.service").read_text()
    commands = re.findall(r"(?:=|`)(?:/opt/ttft/bin/)?ttft ([^`\n]+)", unit + GUIDE.read_text())
    for command in commands:
        parsed(shlex.split(command))

    assert {command.split()[0] for command in commands} == {"serve", "generate", "demo", "check"}
    assert loaded((COMPOSE / "ttft/config.yaml").read_text(), tmp_path).budgets[0].ttft == 2


def test_the_budgets_and_probes_shown_in_the_values_and_the_guide_load(tmp_path):
    comments = re.sub(r"(?m)^#(  - )", r"\1", (CHART / "values.yaml").read_text())
    shown = yaml.safe_load(re.sub(r"(?m)^(budgets|probes): \[\]|^engines: \[\]", _open, comments))
    guide = yaml.safe_load(re.search(r"<<EOF\n(.*?)EOF", GUIDE.read_text(), re.S)[1])
    for values in (shown, guide):
        config = {key: values[key] for key in ("budgets", "probes") if key in values}

        assert loaded(yaml.safe_dump(config), tmp_path).budgets[0].phases == {"queue": 0.5}


def _open(match):
    return match[0].removesuffix(" []")


def test_the_schema_names_the_keys_that_the_config_has(tmp_path):
    budget = SCHEMA["budgets"]["items"]["properties"]
    engine = SCHEMA["engines"]["items"]["properties"]["config"]["propertyNames"]["enum"]

    def listed_for_a_wrong_key(text):
        with pytest.raises(ConfigError) as refusal:
            loaded(text, tmp_path)
        return set(re.findall(r"\w+", str(refusal.value).rpartition(":")[2]))

    assert set(budget) == listed_for_a_wrong_key("budgets: [{zzz: 1}]")
    phases = set(budget["phases"]["propertyNames"]["enum"])
    assert phases == listed_for_a_wrong_key("budgets: [{phases: {zzz: 1}}]")
    probe = SCHEMA["probes"]["items"]["propertyNames"]["enum"]
    assert set(probe) - {"namespace"} == listed_for_a_wrong_key("probes: [{zzz: 1}]")
    assert set(engine) < listed_for_a_wrong_key("engines: [{zzz: 1}]")


def test_the_chart_and_the_guide_are_of_this_version_and_link_to_the_generated_files():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())

    assert {chart["version"], chart["appVersion"]} == {__version__}
    assert set(re.findall(r"\$IMAGE:([\d.]+)", GUIDE.read_text())) == {__version__}
    for name in ("alerts", "dashboards"):
        assert (CHART / "files" / name).resolve() == (ROOT / name).resolve()


def test_the_sidecar_has_nothing_that_could_hold_up_the_engine():
    assert not [key for key in SIDECAR if key.endswith("Probe") or key == "lifecycle"]
    assert SIDECAR["resources"]["requests"] == SIDECAR["resources"]["limits"]
    assert set(SIDECAR["resources"]["limits"]) == {"cpu", "memory"}
    assert all(volume["configMap"]["optional"] for volume in PATCH["volumes"])
    assert SIDECAR["ports"] == [{"name": "ttft", "containerPort": DEFAULT_PORT}]


@pytest.mark.parametrize("config", [None, "budgets: [{ttft: soon}]"])
def test_as_deployed_the_sidecar_outlives_a_missing_or_bad_config(
    config, tmp_path, serve, start_sidecar
):
    if config:
        (tmp_path / "config.yaml").write_text(config)
    flags = [flag.replace("/etc/ttft", str(tmp_path)) for flag in SIDECAR["args"][1:]]
    engine = serve()
    sidecar = start_sidecar(*flags, env=variables_of(SIDECAR) | {"TTFT_ENGINE": engine.url})
    engine.await_polls(1)

    assert get(f"{sidecar.url}/-/healthy")
    assert sidecar.scrape()("ttft_exporter_config_last_reload_successful") == 0

    (tmp_path / "config.yaml").write_text("budgets: [{ttft: 3s}]")
    sidecar.until(lambda seen: seen("ttft_exporter_config_last_reload_successful") == 1, 30)
