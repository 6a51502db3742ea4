"""Dashboards and rules. They hold no threshold: budgets are read from the sidecar's metrics."""

import json

import yaml

from ttft_exporter.generate.dashboard import budget_dashboard
from ttft_exporter.generate.rules import budget_rules

_HEADER = "# Made by `ttft generate`; changes here are lost when it runs again.\n"


def generated_files() -> dict[str, str]:
    """Each file's text by its path. The output is the same, byte for byte, on every run."""
    rules = yaml.dump(budget_rules(), Dumper=_BlockDumper, sort_keys=False, width=1000)
    return {
        "dashboards/ttft-budget.json": json.dumps(budget_dashboard(), indent=2, sort_keys=True)
        + "\n",
        "alerts/ttft-budget.rules.yml": _HEADER + rules,
    }


class _BlockDumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_BlockDumper.add_representer(str, _BlockDumper.represent_str)
