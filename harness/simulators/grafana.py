"""Asks a store what Grafana would ask it for a dashboard. It is written from Grafana's source."""

import math
import re
from dataclasses import dataclass, field

from harness.real.stores import PrometheusApi
from ttft_exporter.config.units import parse_duration

ALL = None
SCRAPE_SECONDS = 15
_STEPS = (15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600)


def panels(dashboard):
    """Those of collapsed rows too."""
    for panel in dashboard["panels"]:
        yield from panel["panels"] if panel["type"] == "row" else [panel]


def units(dashboard):
    for config in (panel["fieldConfig"] for panel in panels(dashboard)):
        yield config["defaults"]["unit"]
        for override in config["overrides"]:
            yield from (each["value"] for each in override["properties"] if each["id"] == "unit")


def panel_named(dashboard, start_of_title):
    (panel,) = (p for p in panels(dashboard) if p["title"].startswith(start_of_title))
    return panel


@dataclass
class View:
    """A dashboard, opened on a time range. A variable that is not in `chosen` has its default."""

    store: PrometheusApi
    dashboard: dict
    start: float
    end: float
    chosen: dict = field(default_factory=dict)

    def __post_init__(self):
        self.options, self.values = {}, {}
        for variable in self.dashboard["templating"]["list"][1:]:
            name, options = variable["name"], self._options(variable)
            default = variable.get("current", {}).get("value")
            if variable.get("includeAll"):
                default = ALL
            elif default not in options:
                default = options[0] if options else ""
            self.options[name], self.values[name] = options, self.chosen.get(name, default)

    def expand(self, query, step=SCRAPE_SECONDS):
        built_in = {
            "$__rate_interval": f"{max(step + SCRAPE_SECONDS, 4 * SCRAPE_SECONDS)}s",
            "$__range": f"{round(self.end - self.start)}s",
            "$__from": str(round(self.start * 1000)),
        }
        for name, value in built_in.items():
            query = query.replace(name, value)
        return re.sub(r"\$\{(\w+):regex\}", lambda found: self._as_regex(found[1]), query)

    def request(self, panel, target):
        """The path and the parameters."""
        if target.get("instant"):
            return "query", {"query": self.expand(target["expr"]), "time": self.end}
        finest = parse_duration(panel["interval"])
        wanted = max((self.end - self.start) / panel["maxDataPoints"], finest)
        step = min(_STEPS, key=lambda step: abs(math.log(step / wanted)))
        return self._range_request(target["expr"], step)

    def annotation_request(self, annotation):
        return self._range_request(annotation["expr"], parse_duration(annotation["step"]))

    def ask(self, path, parameters):
        return self.store.api(path, **parameters)["result"]

    def result(self, panel, target):
        return self.ask(*self.request(panel, target))

    def exemplars(self, target):
        query = self.expand(target["expr"])
        return self.store.api("query_exemplars", query=query, start=self.start, end=self.end)

    def shown(self, start_of_title):
        """The last value of each series of a panel, by its legend."""
        panel, shown = panel_named(self.dashboard, start_of_title), {}
        for target in panel["targets"]:
            for series in self.result(panel, target):
                name = _legend(target["legendFormat"], series["metric"])
                assert name not in shown, f"{panel['title']} has two series named {name}"
                shown[name] = float((series.get("value") or series["values"][-1])[1])
        return shown

    def _range_request(self, query, step):
        start, end = (at - at % step for at in (self.start, self.end))
        query = self.expand(query, step)
        return "query_range", {"query": query, "start": start, "end": end, "step": step}

    def variable_request(self, variable):
        """None for one that only lists a label's values."""
        found = re.fullmatch(r"query_result\((.+)\)", variable["query"])
        return found and ("query", {"query": self.expand(found[1]), "time": self.end})

    def _options(self, variable):
        if not (request := self.variable_request(variable)):
            return self._label_values(variable["query"])
        lines = (
            "{" + ",".join(f'{k}="{v}"' for k, v in series["metric"].items()) + "} 1 0"
            for series in self.ask(*request)
        )
        found = (re.search(variable["regex"].strip("/"), line) for line in lines)
        return sorted(each[1] for each in found if each)

    def _label_values(self, query):
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
        parameters = {"match[]": self.expand(selector), "start": self.start, "end": self.end}
        return sorted(self.store.api(f"label/{label}/values", **parameters))

    def _as_regex(self, name):
        value = self.values[name]
        if value is ALL:
            return next(v for v in self.dashboard["templating"]["list"] if v["name"] == name)[
                "allValue"
            ]
        values = [value] if isinstance(value, str) else value
        escaped = [re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", each) for each in values]
        return escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"


def _legend(template, labels):
    return re.sub(r"\{\{(\w+)\}\}", lambda found: labels.get(found[1], ""), template)
