"""Dashboards and rules. They hold no threshold: budgets are read from the sidecar's metrics."""

import json

import yaml

from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.dashboard import dashboards
from ttft_exporter.generate.rules import rule_files

HEADER = "# Made by `ttft generate`; changes here are lost when it runs again.\n"


def generated_files(monitoring: Monitoring) -> dict[str, str]:
    """Each file's text by its path. The output is the same, byte for byte, on every run."""
    rules = rule_files(monitoring)
    return {
        **{
            f"dashboards/{uid}.json": json.dumps(dashboard, indent=2, sort_keys=True) + "\n"
            for uid, dashboard in dashboards(monitoring).items()
        },
        **{f"alerts/{stem}.rules.yml": _yaml({"groups": groups}) for stem, groups in rules.items()},
    }


def _yaml(content: object) -> str:
    return HEADER + yaml.dump(content, Dumper=_BlockDumper, sort_keys=False, width=1000)


class _BlockDumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", str(data), style)

    def ignore_aliases(self, data: object) -> bool:
        return True


_BlockDumper.add_representer(str, _BlockDumper.represent_str)
_BlockDumper.add_multi_representer(str, _BlockDumper.represent_str)
