"""The queries of variables and annotations."""

from typing import NamedTuple

from ttft_exporter import catalogue as c
from ttft_exporter.generate.dashboard import recorded, verdicts
from ttft_exporter.generate.dashboard.scopes import (
    RANGE,
    ModelScope,
    ReplicaScope,
    chosen,
    grouped,
    series,
)
from ttft_exporter.generate.dashboard.standings import STANDING
from ttft_exporter.generate.rules import names as n


class Variable(NamedTuple):
    name: str
    title: str
    query: str  # it gives series with one label, whose values are the options; none for a text box
    description: str
    many: bool = True
    default: str = ""
    is_hidden: bool = False


def place_and_model(models: ModelScope) -> list[Variable]:
    """Raw series fill them if rules are missing, and recorded ones if a model's pods are gone."""
    variables = []
    for index, label in enumerate((*models.group_by, "model_name")):
        place = models.place[:index]
        scraped = series(c.BUDGET_REQUESTS, models.monitoring.selector, *place)
        known = f"{scraped} or {_in_range(series(STANDING, *place))}"
        name = "model" if label == "model_name" else label
        about = f"The label {label}. All includes series without it."
        title = name.replace("_", " ").capitalize()
        variables.append(Variable(name, title, grouped("group", [label], known), about))
    return variables


def focus(models: ModelScope) -> list[Variable]:
    """Models with different budgets cannot share a verdict or a stack, so one is shown."""
    models = models.all_models()
    replicas, budgets = (_in_range(models.all_roles().select(x)) for x in (n.REPLICAS, n.BUDGET))
    pools = "Prefill and decode pools are never added up; `both` is an engine that does both."
    vantages = "Whose TTFT the verdict is about: the engine's, the gateway's or a probe's (client)."
    shown = "Of the selected models, the one in the worst state."
    return [
        Variable("role", "Pool", f"group by (serving_role) ({replicas})", pools, many=False),
        Variable(
            "vantage", "Seen from", f"group by (vantage) ({budgets})", vantages, False, "engine"
        ),
        Variable("shown", "Shown", verdicts.worst_model(models), shown, many=False, is_hidden=True),
    ]


def replica(replicas: ReplicaScope) -> list[Variable]:
    def among_engines(label: str, title: str, description: str, *matchers: str) -> Variable:
        query = grouped("group", [label], replicas.engines(RANGE, *matchers))
        return Variable(label, title, query, description, many=False)

    return [
        among_engines("instance", "Sidecar", "Its address."),
        among_engines("target", "Engine", "Its name there.", chosen("instance", "instance")),
    ]


def alerts(models: ModelScope) -> str:
    """An alert that is about no one model shows for all."""
    model = "shown" if models.one_model else "model"
    labels = [*((label, label) for label in models.group_by), ("model_name", model)]
    about = (chosen(label, variable, or_absent=True) for label, variable in labels)
    firing = series("ALERTS", 'alertname=~"TTFT.+"', 'alertstate="firing"', *about)
    return f"max by (alertname, model_name) ({firing})"


def starts(models: ModelScope) -> str:
    """When each ended, in milliseconds."""
    ready_at = models.select(recorded.READY_AT, has_role=False)
    return f"max by (model_name) ({ready_at}) * 1000 > $__from"


def _in_range(selector: str) -> str:
    return f"last_over_time({selector}[{RANGE}])"
