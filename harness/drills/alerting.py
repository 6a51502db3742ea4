"""Has promtool evaluate the shipped paging alerts, and a plain one beside them, in simulated time.

promtool reports an alert only when a test did not expect it, so the test expects none.
"""

import json
import re
from typing import NamedTuple

import yaml

from harness.drills.service import SCRAPE_SECONDS
from harness.real.promtool import run_rule_test
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.config.units import parse_duration
from ttft_exporter.generate import generated_files

PLAIN, PLAIN_FOR_5M = "PlainP95", "PlainP95For5m"
_P95_OVER_BUDGET = (
    "histogram_quantile(0.95, sum by (namespace, le) "
    "(rate(vllm:time_to_first_token_seconds_bucket[5m]))) "
    "> on (namespace) max by (namespace) (ttft_budget_seconds)"
)
_REPORT = re.compile(r"alertname: (\w+), time: (\w+),(.*?)(?=alertname: \w+, time: |\Z)", re.S)
_ALERT = re.compile(r"Labels:\{(.*)\}\s+Annotations:\{(.*)\}")
_PAIR = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
_RISING = ("_total", "_sum", "_count", "_bucket")


class Firing(NamedTuple):
    at: float
    alert: str
    labels: dict
    annotations: dict

    @property
    def is_plain(self):
        return self.alert in (PLAIN, PLAIN_FOR_5M)


def firings(folder, scrapes, start, end, lead_in=0, repeats=0):
    """Each evaluation at which an alert was firing. The lead-in is played `repeats` times more."""
    groups = yaml.safe_load(generated_files(Monitoring())["alerts/ttft-budget.rules.yml"])["groups"]
    paging = [
        r for g in groups for r in g["rules"] if r.get("labels", {}).get("severity") == "critical"
    ]
    plain = [
        {"alert": PLAIN, "expr": _P95_OVER_BUDGET},
        {"alert": PLAIN_FOR_5M, "expr": _P95_OVER_BUDGET, "for": "5m"},
    ]
    groups.append({"name": "plain", "rules": plain})
    read, zero = set(re.findall(r"[\w:]+", json.dumps(groups))), start - repeats * lead_in
    test = {
        "interval": f"{SCRAPE_SECONDS}s",
        "input_series": [
            {"series": series, "values": _values(name, samples, start, end, lead_in, repeats)}
            for name, series, samples in scrapes
            if name in read
        ],
        "alert_rule_test": [
            {"eval_time": f"{at - zero}s", "alertname": rule["alert"]}
            for at in range(start, end + 1, SCRAPE_SECONDS)
            for rule in (*paging, *plain)
        ],
    }
    done = run_rule_test(folder, groups, SCRAPE_SECONDS, test)
    said = done.stdout
    found = [
        Firing(zero + parse_duration(time), alert, *(dict(_PAIR.findall(part)) for part in parts))
        for alert, time, got in _REPORT.findall(said)
        for parts in _ALERT.findall(got)
    ]
    if bool(done.returncode) != bool(found) or re.search(r"rule: .*, err: ", said):
        raise RuntimeError(f"promtool did not evaluate the rules: {said[-2000:]}")
    return found


def _values(name, samples, start, end, lead_in, repeats):
    ticks = range(start + SCRAPE_SECONDS, end + 1, SCRAPE_SECONDS)
    lead = [float(samples[at]) for at in ticks if at <= start + lead_in and at in samples]
    if len(lead) * SCRAPE_SECONDS < lead_in:  # it came later
        lead = []
    rise = lead[-1] if lead and name.endswith(_RISING) else 0.0
    values = [f"{value + lap * rise:f}" for lap in range(repeats) for value in lead]
    values = ["_", *(values or ["_"] * (repeats * lead_in // SCRAPE_SECONDS))]
    for at in ticks:
        if at in samples:
            values.append(f"{float(samples[at]) + repeats * rise:f}")
        else:
            values.append("stale" if at - SCRAPE_SECONDS in samples else "_")
    return " ".join(values)
