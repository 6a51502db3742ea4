"""The budget dashboard's row that sets a canary beside the stable version."""

from dataclasses import dataclass

from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.dashboard import queries as q
from ttft_exporter.generate.dashboard.causes import HEIGHT, UNREPORTED
from ttft_exporter.generate.dashboard.frame import Line, Row
from ttft_exporter.generate.dashboard.panels import About, graph
from ttft_exporter.generate.dashboard.scopes import ReplicaScope
from ttft_exporter.generate.dashboard.selection import Variable
from ttft_exporter.model.phases import Phase

_SIDE = "compared"
_SIDES = (
    "There is a line for each value of the label in Compare by. Replicas without that label are "
    "grouped by ReplicaSet, or else by job."
)


def variable(monitoring: Monitoring) -> Variable:
    name = "compare_by"
    while name in monitoring.group_by:  # each of those has a variable too
        name += "_"
    about = "The label that tells a canary from the stable version. Prometheus must add it."
    return Variable(name, "Compare by", "", about, many=False, default="track")


@dataclass(frozen=True)
class SideScope(ReplicaScope):
    """The replicas of the model that is shown, labelled with their side of a rollout."""

    def _rates(self, metric: c.Metric, match: str, suffix: str) -> str:
        return self.sided(super()._rates(metric, match, suffix))

    def sided(self, query: str) -> str:
        label = f"${{{variable(self.monitoring).name}}}"
        for source, pattern in (("job", "(.+)"), ("pod", "(.+)-[^-]+"), (label, "(.+)")):
            query = f'label_replace({query}, "{_SIDE}", "$1", "{source}", "{pattern}")'
        return query


def row(monitoring: Monitoring) -> Row:
    sides = SideScope(monitoring, (_SIDE,), shown_model=True)
    first_tokens = sides.rate(c.FIRST_TOKEN, suffix="_count")
    replicas = f"count by ({_SIDE}) ({sides.sided(sides.select(c.RUNNING))})"
    results = {
        "Requests over budget, by version (estimate)": (
            "Bad: the canary is above the stable version under like traffic. `ttft compare` says "
            "whether a difference is more than chance.",
            "percentunit",
            q.per(sides, c.BREACHES, c.BUDGET_REQUESTS, q.ENGINE),
        ),
        "Mean time in the queue, by version": (
            "Bad: longer on the canary at the same load, so that it serves fewer requests at once.",
            "s",
            q.engine_time(sides, Phase.QUEUE),
        ),
        "Mean prefill time, by version": (
            "Bad: longer on the canary for prompts of the same length.",
            "s",
            q.engine_time(sides, Phase.PREFILL),
        ),
    }
    traffic = {
        "Is the load alike? Requests served by one replica": (
            "Bad: the lines differ, so the load may explain a longer queue.",
            "reqps",
            f"{first_tokens} / {replicas}",
        ),
        "Are the prompts alike? Uncached tokens in a prompt": (
            "Bad: the lines differ, as when a new replica's cache is still empty, so the prompts "
            "may explain a longer prefill.",
            "short",
            q.per_finish(sides, c.FINISHED_COMPUTED_TOKENS),
        ),
    }
    lines = [
        Line(
            HEIGHT,
            [
                graph(About(title, f"{_SIDES} {bad}", unit, UNREPORTED), {f"{{{{{_SIDE}}}}}": x})
                for title, (bad, unit, x) in line.items()
            ],
        )
        for line in (results, traffic)
    ]
    return Row("Canary against stable: is the new version slower?", lines, collapsed=True)
