"""What the catalogue says of a metric."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

ENGINE = ("target",)
MODEL = ("target", "model_name", "serving_role")
JUDGED = (*MODEL, "budget", "vantage")

Kind = Literal["counter", "gauge", "histogram"]


@dataclass(frozen=True, slots=True)
class Metric:
    name: str
    kind: Kind
    labels: tuple[str, ...]
    help: str

    def __str__(self) -> str:
        return self.name


# In the order of the reference and of /metrics.
SECTIONS: dict[str, list[Metric]] = {
    "TTFT and its phases": [],
    "Budgets": [],
    "Verdicts": [],
    "Capacity": [],
    "Prefill and the prefix cache": [],
    "Decode": [],
    "Traffic and backlog": [],
    "Engine state": [],
    "Cold starts": [],
    "Probes": [],
    "GPUs": [],
    "The sidecar itself": [],
}


def section(title: str) -> Callable[[str, Kind, tuple[str, ...], str], Metric]:
    def define(name: str, kind: Kind, labels: tuple[str, ...], help_text: str) -> Metric:
        metric = Metric(f"ttft_{name}", kind, labels, help_text)
        SECTIONS[title].append(metric)
        return metric

    return define
