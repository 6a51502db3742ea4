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


class Variable(NamedTuple):
    name: str
    title: str
    query: str
    description: str
    many: bool = True
    default: str = ""
    pattern: str = ""  # picks a computed value out of a query's result
    is_hidden: bool = False


def place_and_model(models: ModelScope) -> list[Variable]:
    """From raw series, so that they fill even when the recording rules are missing."""
    variables = []
    for index, label in enumerate((*models.group_by, "model_name")):
        # Engines and probes both have it.
        known = series(c.BUDGET_REQUESTS, models.monitoring.selector, *models.place[:index])
        name = "model" if label == "model_name" else label
        about = f"The label {label}. All includes series without it."
        title = name.replace("_", " ").capitalize()
        variables.append(Variable(name, title, _values(known, label), about))
    return variables


def focus(models: ModelScope) -> list[Variable]:
    """Models with different budgets cannot share a verdict or a stack, so one is shown."""
    models = models.all_models()
    engines = ReplicaScope(models.monitoring).select(c.ENGINE_INFO)
    judged = models.all_roles().select(recorded.rate_of(c.BUDGET_REQUESTS))
    pools = "Prefill and decode pools are never added up; `both` is an engine that does both."
    vantages = "Whose TTFT the verdict is about: the engine's, the gateway's or a probe's (client)."
    return [
        Variable("role", "Pool", _values(engines, "serving_role"), pools, many=False),
        Variable("vantage", "Seen from", _values(judged, "vantage"), vantages, False, "engine"),
        Variable(
            "shown",
            "Shown",
            f"query_result({verdicts.worst_model(models)})",
            "Of the selected models, the one in the worst state.",
            many=False,
            pattern=_value_of("model_name"),
            is_hidden=True,
        ),
    ]


def replica(replicas: ReplicaScope) -> list[Variable]:
    def among_engines(label: str, title: str, description: str, *matchers: str) -> Variable:
        # label_values() takes one metric, and not every store lets a pattern match names.
        query = f"query_result({grouped('group', [label], replicas.engines(RANGE, *matchers))})"
        return Variable(label, title, query, description, many=False, pattern=_value_of(label))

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


def _values(selector: str, label: str) -> str:
    return f"label_values({selector}, {label})"


def _value_of(label: str) -> str:
    return rf'/^\{{{label}="(.*)"\}} /'
