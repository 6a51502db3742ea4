"""Has promtool check what the shipped rules make of made-up series."""

import re

from harness.real.promtool import run_rule_test
from harness.simulators.made_up_series import MadeUpSeries
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.dashboard import dashboard_rule_groups
from ttft_exporter.generate.rules import rule_files


class RuleTest:
    """Collects what is expected of a fleet; `run` has promtool check it."""

    def __init__(self, folder, files=None, step=15, only=None):
        self.fleet, self.files, self.monitoring = MadeUpSeries(), files, Monitoring()
        self.step = self.scrape = step
        self.only = only  # the one alert to evaluate
        self._folder, self._queries, self._alerts, self._end = folder, [], [], 0

    def gives(self, at, query, values):
        """`values` maps labels in PromQL's form to a value, which is compared to three places."""
        self._end = max(self._end, at)
        samples = [{"labels": f"{{{k}}}", "value": v} for k, v in values.items()]
        rounded = f"round(1000 * ({query})) / 1000"
        self._queries.append({"expr": rounded, "eval_time": f"{at}s", "exp_samples": samples})

    def check_sums(self, at, values):
        """Runs at once. `values` maps a series to its sum, or to None if it must be absent."""
        for series, value in values.items():
            self.gives(at, f"sum({series})", {} if value is None else {"": value})
        self.run()

    def fires(self, at, *alerts):
        """These, each once, and no others."""
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        self.gives(at, query, {f'alertname="{alert}"': 1 for alert in alerts})

    def has_fired(self, until, *alerts):
        """These at some time, each with one set of labels, and no others."""
        query = f'count by (alertname) (max_over_time(ALERTS{{alertstate="firing"}}[{until + 1}s]))'
        self.gives(until, query, {f'alertname="{alert}"': 1 for alert in alerts})

    def says(self, at, alert, labels, **annotations):
        """Only the annotations that are given are compared."""
        self._end = max(self._end, at)
        expected = [{"exp_labels": labels, "exp_annotations": annotations}]
        self._alerts.append({"eval_time": f"{at}s", "alertname": alert, "exp_alerts": expected})

    def run(self):
        assert self._queries or self._alerts
        result = self._promtool()
        assert result.returncode == 0, result.stdout[-3000:]

    def message(self, at, alert):
        """promtool shows an alert's annotations only when they are not as expected."""
        self._queries = []
        self.says(at, alert, {}, description="")
        return self._promtool().stdout.partition("got:")[2]

    def _groups(self):
        """Without the rules that cannot affect what is expected, which are most of a run's time."""
        made = rule_files(self.monitoring)
        made["ttft-dashboards"] = dashboard_rule_groups(self.monitoring)
        groups = [group for stem in self.files or made for group in made[stem]]
        rules = [rule for group in groups for rule in group["rules"]]
        kept = {a["alertname"]: a["exp_alerts"][0]["exp_annotations"] for a in self._alerts}
        for rule in (rule for rule in rules if "alert" in rule):
            rule["annotations"] = {k: rule["annotations"][k] for k in kept.get(rule["alert"], ())}
        needed = [*kept, *_recorded_in(self._queries)]
        if "ALERTS" in str(self._queries):
            needed += [self.only] if self.only else [r["alert"] for r in rules if "alert" in r]
        for name in needed:
            needed += _recorded_in([r for r in rules if _name(r) == name]) - set(needed)
        return [g | {"rules": [r for r in g["rules"] if _name(r) in needed]} for g in groups]

    def _promtool(self):
        series = [
            {"series": name, "values": " ".join(_words(values))}
            for name, values in self.fleet.samples(self._end, self.scrape)
        ]
        test = {
            "interval": f"{self.scrape}s",
            "input_series": series,
            "promql_expr_test": self._queries,
            "alert_rule_test": self._alerts,
        }
        return run_rule_test(self._folder, self._groups(), self.step, test)


def _recorded_in(content):
    return set(re.findall(r"(?:model|replica|workload):\w+:\w+", str(content)))


def _name(rule):
    return rule.get("record") or rule["alert"]


def _words(values):
    for before, value in zip([None, *values], values, strict=False):
        yield f"{value:f}" if value is not None else "_" if before is None else "stale"
