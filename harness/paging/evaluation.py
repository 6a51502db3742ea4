"""Has promtool evaluate the generated rules and the baselines, and reads back when alerts fired.

promtool evaluates every group at one interval, and shows a query's result only when a test did
not expect it, so the test expects none.
"""

import math
import re
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml

from harness.paging import baselines
from harness.paging.tape import GRID_SECONDS
from harness.real.promtool import run_rule_test
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate import generated_files

STEP = Monitoring().interval
SLOW_BURN = "TTFTBudgetSlowBurn"
_FIRING = 'ALERTS{alertstate="firing"}'
_BEFORE = f"{_FIRING} offset {STEP}s"
# One series for each moment at which an alert began or ended, with that moment as a label.
_EDGES = [
    {
        "record": "alert_edge",
        "expr": f'count_values without () ("at", timestamp({now} unless {other}))',
        "labels": {"edge": edge},
    }
    for edge, now, other in (("began", _FIRING, _BEFORE), ("ended", _BEFORE, _FIRING))
]


class Firing(NamedTuple):
    labels: dict
    began: float
    ended: float  # infinite if it was firing at the end

    @property
    def alert(self):
        return self.labels["alertname"]


@cache
def generated(path_ending):
    files = generated_files(Monitoring(gateways=()))  # no scenario has one
    return [yaml.safe_load(text) for path, text in files.items() if path.endswith(path_ending)]


@cache
def rule_groups(all_warnings):
    """The alerts that page, the warnings that are asked for, and every rule that they rest on."""
    groups = [group for file in generated(".rules.yml") for group in file["groups"]]
    rules = [rule for group in groups for rule in group["rules"]]
    needed = [
        rule["alert"]
        for rule in rules
        if "alert" in rule
        and (all_warnings or rule["alert"] == SLOW_BURN or rule["labels"]["severity"] == "critical")
    ]
    for name in needed:
        needed += _words(rule for rule in rules if _name(rule) == name) - set(needed)
    kept = [
        group | {"rules": [_unworded(rule) for rule in group["rules"] if _name(rule) in needed]}
        for group in groups
    ]
    return [*(group for group in kept if group["rules"]), baselines.group()]


def names_read(all_warnings):
    return _words(rule for group in rule_groups(all_warnings) for rule in group["rules"])


def firings(series, seconds, all_warnings):
    """By namespace, in order of time."""
    groups = [*rule_groups(all_warnings), {"name": "edges", "rules": _EDGES}]
    query = {"expr": f"last_over_time(alert_edge[{seconds + 1}s])", "eval_time": f"{seconds}s"}
    test = {"interval": f"{GRID_SECONDS}s", "input_series": series, "promql_expr_test": [query]}
    with tempfile.TemporaryDirectory() as folder:
        done = run_rule_test(Path(folder), groups, STEP, test)
    edges = re.findall(r'\{__name__="alert_edge", (.*?)\} ', done.stdout)
    if bool(done.returncode) != bool(edges) or "err: " in done.stdout:
        raise RuntimeError(f"promtool did not evaluate the rules: {done.stdout[-2000:]}")
    moments = defaultdict(list)
    for edge in edges:
        labels = dict(re.findall(r'(\w+)="([^"]*)"', edge))
        at, _ = float(labels.pop("at")), labels.pop("edge")
        moments[tuple(labels.items())].append(at)
    found = defaultdict(list)
    for labels, times in moments.items():
        times = [*sorted(times), math.inf]
        for began, ended in zip(times[::2], times[1::2], strict=False):
            found[dict(labels)["namespace"]].append(Firing(dict(labels), began, ended))
    return {name: sorted(some, key=lambda f: f.began) for name, some in found.items()}


def _name(rule):
    return rule.get("record") or rule["alert"]


def _words(rules):
    return {word for rule in rules for word in re.findall(r"[\w:]+", rule["expr"])}


def _unworded(rule):
    """Annotations run queries of their own, and decide nothing."""
    return {key: value for key, value in rule.items() if key != "annotations"}
