import json
import re
import subprocess
from collections import Counter

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from harness import metrics_reference
from harness.paths import ROOT
from harness.real.alerting import amtool
from harness.real.programs import prometheus_program
from harness.real.servers import ttft
from ttft_exporter import catalogue as c
from ttft_exporter.config.loader import load_config
from ttft_exporter.config.monitoring import Gateway, Monitoring, parse_selector
from ttft_exporter.generate.rules.alert import runbooks
from ttft_exporter.model.errors import ConfigError

GROUPS = [
    group
    for path in sorted(ROOT.glob("alerts/*.rules.yml"))
    for group in yaml.safe_load(path.read_text())["groups"]
]
RULES = [rule for group in GROUPS for rule in group["rules"]]
RULE_TESTS = sorted(ROOT.glob("alerts/*.test.yml"))


def files_in(folder):
    paths = {*folder.glob("alerts/*"), *folder.glob("dashboards/*.json")} - set(RULE_TESTS)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def check_rules(folder):
    command = [prometheus_program("promtool"), "check", "rules", *folder.glob("alerts/*.rules.yml")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_generated_files_in_the_repository_are_current(tmp_path):
    assert ttft("generate", "--out", tmp_path).returncode == 0

    made, kept = files_in(tmp_path), files_in(ROOT)
    assert [name for name in made | kept if made.get(name) != kept.get(name)] == [], "make generate"
    assert metrics_reference.PATH.read_text() == metrics_reference.reference(), "make generate"
    check_rules(tmp_path)


def test_the_operators_object_holds_the_same_groups():
    made = yaml.safe_load((ROOT / "alerts/prometheusrule.yaml").read_text())

    assert made["kind"] == "PrometheusRule"
    assert sorted(made["spec"]["groups"], key=str) == sorted(GROUPS, key=str)


def test_nothing_is_recorded_twice_and_all_that_is_read_exists():
    recorded = Counter((r["record"], str(r.get("labels"))) for r in RULES if "record" in r)
    exported = {metric.name for section in c.SECTIONS.values() for metric in section}
    read = set(re.findall(r"[\w:]*\bttft_[\w:]+", json.dumps(RULES).replace("\\n", " ")))

    assert max(recorded.values()) == 1
    assert len({group["name"] for group in GROUPS}) == len(GROUPS)
    unknown = {re.sub(r"_(sum|count|bucket)$", "", name) for name in read - exported} - exported
    assert unknown == {name for name, _ in recorded}


def test_the_rules_can_be_read_and_fit_managed_stores():
    assert [g["name"] for g in GROUPS if len(g["rules"]) > 20] == []
    assert [r.get("record") or r["alert"] for r in RULES if len(r["expr"]) > 1000] == []
    assert [r["expr"] for r in RULES if re.search(r"__name__|time\(\) %|-group", r["expr"])] == []


@pytest.mark.parametrize("path", RULE_TESTS, ids=lambda path: path.name)
def test_the_shipped_rule_tests_pass(path):
    command = [prometheus_program("promtool"), "test", "rules", path]

    result = subprocess.run(command, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_has_a_whole_runbook_and_is_in_the_manual():
    sections = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", runbooks(), re.M | re.S))
    parts = ["Meaning", "Confirm", "Could also be", "Do first", "Will not help"]
    manual = (ROOT / "docs/alerting.md").read_text()

    assert sections.keys() == {rule["alert"] for rule in RULES if "alert" in rule}
    for alert, text in sections.items():
        assert re.findall(r"^\*\*(.+?)\.\*\*", text, re.M) == parts, alert
        assert f"`{alert}`" in manual
    assert "://" not in json.dumps(RULES)


@pytest.mark.parametrize(
    "section",
    [
        "{group_by: [], gateways: []}",
        r"""{group_by: [region, job], selector: 'job=~"a|b\\.c", env!=`dev`', period: 1w,
          runbook_url: 'https://wiki.test/a%20b?c=d', grafana_url: 'http://grafana.test/'}""",
    ],
)
def test_files_for_other_labels_are_valid(save, tmp_path, section):
    result = ttft("generate", "--config", save(f"monitoring: {section}"), "--out", tmp_path)

    assert result.returncode == 0, result.stderr
    check_rules(tmp_path)
    amtool("check-config", tmp_path / "alerts/alertmanager.yml")


def test_someone_elses_file_is_kept_and_a_leftover_is_pointed_out(save, tmp_path):
    (tmp_path / "alerts").mkdir()
    own = save("route: {receiver: mine}", "alerts/alertmanager.yml")

    refused = ttft("generate", "--out", tmp_path)

    assert (refused.returncode, list(own.parent.iterdir())) == (1, [own])
    assert "alertmanager.yml was not made by this command" in refused.stderr
    own.unlink()
    save((ROOT / "alerts/ttft-gateways.rules.yml").read_text(), "alerts/ttft-gateways.rules.yml")
    made = ttft("generate", "--config", save("monitoring: {gateways: []}"), "--out", tmp_path)
    assert "ttft-gateways.rules.yml is no longer made" in made.stderr


def test_the_section_is_read_as_people_type_it(save):
    config = save(
        "monitoring:\n  group_by: [cluster, team, team]\n  selector: '{ job = \"a,b\", }'\n"
        "  period: 4 weeks\n  grafana_url: https://grafana.test/\n  gateways: [LLM-D]\n"
        "  interval: 1m\n"
    )

    assert load_config(str(config)).monitoring == Monitoring(
        ("cluster", "team"), 'job="a,b"', 28, None, "https://grafana.test", (Gateway.LLM_D,), 60
    )
    assert load_config(str(save("monitoring:"))).monitoring == Monitoring()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("group_by: cluster", "expected a list"),
        ("group_by: [k8s.cluster]", "not a label's name"),
        ("group_by: [instance]", "use 'instance' themselves"),
        ("selector: job=ttft", "values take plain quotes"),
        ("selector: job=\u201cttft\u201d", "values take plain quotes"),
        ('selector: {job="ttft"}', "YAML reads braces as keys"),
        ('selector: job="a"} or up{job="b"', "is not a matcher"),
        ('selector: model_name="llama"', "not every series has 'model_name'"),
        ('selector: job=~"*ttft"', "not a regular expression"),
        ('selector: job=~"(?!dev).*"', "cannot look ahead"),
        (r'selector: job=~"a\.b"', r"write \. as \\."),
        ("interval: 2m", "not 1 to 60 whole seconds"),
        ("interval: 500ms", "not 1 to 60 whole seconds"),
        ("period: 28", "whole days"),
        ("period: 1y", "whole days"),
        ("period: 36h", "whole days"),
        ("period: 14w", "whole days"),
        ("runbook_url: wiki/runbooks", "starts with http"),
        ("runbook_url: https://wiki.test/{{ x }}", "no spaces, quotes or braces"),
        ("grafana_url: https://me:secret@grafana.test", "no user or password"),
        ("grafana_url: https://grafana.test/d/ttft-budget", "not a dashboard's"),
        ("gateways: [nginx]", "not one of: litellm"),
        ("gateway: [llm-d]", "did you mean 'gateways'"),
    ],
)
def test_a_mistake_is_named_with_its_line(save, line, cause):
    with pytest.raises(ConfigError) as error:
        load_config(str(save(f"monitoring:\n  {line}\n")))

    assert ":2: monitoring." in str(error.value)
    assert cause in str(error.value)
    assert "secret" not in str(error.value)


@pytest.mark.filterwarnings("error")
@given(
    st.lists(st.sampled_from(["job", "=", "=~", '="a"', '=~"', *"\"'`\\,{}[]():*| \n"])).map(
        "".join
    )
)
def test_a_selector_is_refused_or_reads_back_as_itself(text):
    try:
        selector = parse_selector(text)
    except ConfigError:
        return
    assert parse_selector(selector) == selector
