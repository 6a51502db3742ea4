"""The queries of variables and annotations."""

from typing import NamedTuple

from ttft_exporter import catalogue as c
from ttft_exporter.generate.dashboard import recorded, verdicts
from ttft_exporter.generate.dashboard.scopes import ModelScope, ReplicaScope, chosen, series


class Variable(NamedTuple):
    name: str
    title: str
    query: str
    description: str
    many: bool = True
    default: str = ""
    pattern: str = ""  # picks a computed value out of a query's result; nobody chooses it


def place_and_model(models: ModelScope) -> list[Variable]:
    """From raw series, so that they fill even when the recording rules are missing."""
    names = f'__name__=~"{c.ENGINE_INFO}|{c.PROBE_REQUESTS}"'
    variables = []
    for index, label in enumerate((*models.group_by, "model_name")):
        known = series("", names, models.monitoring.selector, *models.place[:index])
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
            pattern=r'/^\{model_name="(.*)"\} /',
        ),
    ]


def replica(replicas: ReplicaScope) -> list[Variable]:
    engines = replicas.engines()
    of_sidecar = f"{engines.removesuffix('}')}, {chosen('instance', 'instance')}}}"
    return [
        Variable("instance", "Sidecar", _values(engines, "instance"), "Its address.", many=False),
        Variable("target", "Engine", _values(of_sidecar, "target"), "Its name there.", many=False),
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
