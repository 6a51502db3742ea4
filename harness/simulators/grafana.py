"""Asks a store what Grafana would ask it for a dashboard.

Grafana's own code handles the variables. Steps and windows, which its server picks, follow its
source.
"""

import math
import re
from dataclasses import dataclass, field

from harness.real.scenes import Scene
from harness.real.stores import PrometheusApi
from ttft_exporter.config.units import parse_duration

SCRAPE_SECONDS = 15  # what a data source assumes unless it is told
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
    """A whole title goes before longer ones that start with it."""
    found = [p for p in panels(dashboard) if p["title"].startswith(start_of_title)]
    (panel,) = [p for p in found if p["title"] == start_of_title] or found
    return panel


def promtool_query(dashboard, title, target=0, **chosen):
    """A panel's query over an hour, where there is no server to fill the variables from."""
    scene = Scene(dashboard["templating"]["list"], 0, 3600)
    for name, value in ({"role": "both", "vantage": "engine"} | chosen).items():
        scene.settle(name, [f'{{label="{value}"}} 1 0'], None)
    query = panel_named(dashboard, title)["targets"][target]["expr"]
    return scene.interpolate(query).replace("$__range", "1h")


@dataclass
class View:
    """A dashboard, opened on a time range. `chosen` has the variables that its URL sets."""

    store: PrometheusApi
    dashboard: dict
    start: float
    end: float
    chosen: dict = field(default_factory=dict)

    def __post_init__(self):
        variables = self.dashboard["templating"]["list"]
        self.scene, self.options, self.values = Scene(variables, self.start, self.end), {}, {}
        for variable in variables:
            name = variable["name"]
            settled = self.scene.settle(name, self._lines(variable), self.chosen.get(name))
            self.values[name] = settled["value"]
            if "options" in settled:
                self.options[name] = settled["options"]

    def expand(self, query, step=SCRAPE_SECONDS, scrape=SCRAPE_SECONDS):
        built_in = {
            "$__rate_interval": max(step + scrape, 4 * scrape),
            "$__interval": step,
            "$__range": self.end - self.start,
        }
        query = self.scene.interpolate(query)
        for name, seconds in built_in.items():
            query = query.replace(name, f"{round(seconds)}s")
        return query

    def request(self, panel, target):
        """The path and the parameters."""
        if target.get("instant"):
            return "query", {"query": self.expand(target["expr"]), "time": self.end}
        finest = parse_duration(panel["interval"])
        wanted = max((self.end - self.start) / panel["maxDataPoints"], finest)
        step = min(_STEPS, key=lambda step: abs(math.log(step / wanted)))
        # A query's own least step stands in for the scrape interval; a panel's does not.
        scrape = parse_duration(target.get("interval", f"{SCRAPE_SECONDS}s"))
        return self._range_request(target["expr"], step, scrape)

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

    def reads(self, start_of_title):
        """The words of a tile that shows its series' names."""
        renamed = {
            override["matcher"]["options"]: each["value"]
            for override in panel_named(self.dashboard, start_of_title)["fieldConfig"]["overrides"]
            for each in override["properties"]
            if each["id"] == "displayName"
        }
        (name,) = self.shown(start_of_title)
        return renamed.get(name, name)

    def _range_request(self, query, step, scrape=SCRAPE_SECONDS):
        start, end = (at - at % step for at in (self.start, self.end))
        query = self.expand(query, step, scrape)
        return "query_range", {"query": query, "start": start, "end": end, "step": step}

    def _lines(self, variable):
        """What the Prometheus data source makes of a variable's query."""
        if variable["type"] != "query":
            return []
        query = self.expand(re.fullmatch(r"query_result\((.+)\)", variable["query"])[1])
        return [
            "{" + ",".join(f'{k}="{v}"' for k, v in series["metric"].items()) + "} 1 0"
            for series in self.store.query(query, time=self.end)
        ]


def _legend(template, labels):
    return re.sub(r"\{\{(\w+)\}\}", lambda found: labels.get(found[1], ""), template)
