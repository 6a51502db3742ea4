"""Dashboards and rules. They hold no threshold: budgets are read from the sidecar's metrics."""

import json
import textwrap

import yaml

from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.dashboard import dashboards
from ttft_exporter.generate.dashboard.recorded import dashboard_rule_groups
from ttft_exporter.generate.rules import alertmanager, rule_files
from ttft_exporter.generate.rules.alert import RUNBOOKS, runbooks
from ttft_exporter.generate.rules.promql import Group, Grouping

NOTICE = "Made by `ttft generate`; changes here are lost when it runs again."


def generated_files(monitoring: Monitoring) -> dict[str, str]:
    """Each file's text by its path. The output is the same, byte for byte, on every run."""
    rules, grouping = rule_files(monitoring), Grouping(monitoring)
    rules["ttft-dashboards"] = dashboard_rule_groups(monitoring)
    template = alertmanager.template(grouping)
    return {
        **{
            f"dashboards/{uid}.json": json.dumps(dashboard, indent=2, sort_keys=True) + "\n"
            for uid, dashboard in dashboards(monitoring).items()
        },
        **{f"alerts/{stem}.rules.yml": _with_comments(groups) for stem, groups in rules.items()},
        "alerts/prometheusrule.yaml": _for_operator(rules),
        "alerts/alertmanager.yml": _yaml(alertmanager.routing(grouping)),
        f"alerts/{alertmanager.TEMPLATE_FILE}": "{{/* " + NOTICE + " */}}\n" + template,
        RUNBOOKS: f"<!-- {NOTICE} -->\n{runbooks()}",
    }


def _for_operator(rules: dict[str, list[Group]]) -> str:
    head = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {
            "name": "ttft-exporter",
            "labels": {"app.kubernetes.io/name": "ttft-exporter"},
        },
    }
    groups = _groups([group for groups in rules.values() for group in groups])
    return f"{_yaml(head)}spec:\n{textwrap.indent(groups, '  ')}"


def _with_comments(groups: list[Group]) -> str:
    return f"# {NOTICE}\n{_groups(groups)}"


def _groups(groups: list[Group]) -> str:
    """A rule at a time, since PyYAML writes no comments."""
    text = "groups:\n"
    for group in groups:
        text += _dump([{key: group[key] for key in group if key != "rules"}]) + "  rules:\n"
        for rule in group["rules"]:
            comment = "".join(f"# {line}\n" for line in textwrap.wrap(rule.comment, 96))
            text += textwrap.indent(comment + _dump([dict(rule)]), "  ")
    return text


def _yaml(content: object) -> str:
    return f"# {NOTICE}\n{_dump(content)}"


def _dump(content: object) -> str:
    return yaml.dump(content, Dumper=_BlockDumper, sort_keys=False, width=1000)


class _BlockDumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", str(data), style)

    def ignore_aliases(self, data: object) -> bool:
        return True


_BlockDumper.add_representer(str, _BlockDumper.represent_str)
_BlockDumper.add_multi_representer(str, _BlockDumper.represent_str)
