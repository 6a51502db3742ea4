"""Where a query reads: the recorded series of whole models, or the raw series of replicas."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.dashboard import recorded

RATE, RANGE = "$__rate_interval", "$__range"
POOL = ("model_name", "serving_role")


def chosen(label: str, variable: str, or_absent: bool = False) -> str:
    """A raw string, because Grafana does not escape a double quote in a variable's value."""
    return f"{label}=~`${{{variable}:regex}}{'|' if or_absent else ''}`"


def series(name: object, *matchers: str) -> str:
    return f"{name}{{{', '.join(filter(None, matchers))}}}"


def grouped(operator: str, labels: Iterable[str], inner: str) -> str:
    by = ", ".join(labels)
    return f"{operator} by ({by}) ({inner})" if by else f"{operator}({inner})"


MODEL = chosen("model_name", "model")
SHOWN = chosen("model_name", "shown")
ROLE = chosen("serving_role", "role")


@dataclass(frozen=True)
class QueryScope(ABC):
    monitoring: Monitoring
    by: tuple[str, ...] = ()
    whole_range: bool = False
    among: str = ""  # a clause such as `and on (...) ...`, applied before adding up

    @property
    def group_by(self) -> tuple[str, ...]:
        return self.monitoring.group_by

    @property
    def place(self) -> list[str]:
        return [chosen(label, label) for label in self.group_by]

    def per(self, *labels: str) -> Self:
        return replace(self, by=(*self.by, *labels))

    def over_range(self) -> Self:
        """One value for the time range. Its rates are only for dividing by each other."""
        return replace(self, whole_range=True)

    def only(self, labels: Iterable[str], others: str) -> Self:
        return replace(self, among=f" and on ({', '.join(labels)}) {others}")

    def rate(self, metric: c.Metric, match: str = "", suffix: str = "") -> str:
        return grouped("sum", self.by, self._rates(metric, match, suffix) + self.among)

    def level(self, metric: c.Metric) -> str:
        return grouped(recorded.LEVELS[metric], self.by, self._levels(metric) + self.among)

    @abstractmethod
    def limit(self, gauge: c.Metric, match: str = "") -> str:
        """The tightest of the budgets that requests here are judged against."""

    @abstractmethod
    def _rates(self, metric: c.Metric, match: str, suffix: str) -> str: ...

    @abstractmethod
    def _levels(self, metric: c.Metric) -> str: ...


@dataclass(frozen=True)
class ModelScope(QueryScope):
    """Its cost follows the number of models, not of replicas."""

    one_role: bool = False
    one_model: bool = False  # of those that are selected, the one in the worst state

    def select(self, name: str, *matchers: str, has_role: bool = True) -> str:
        role = ROLE if self.one_role and has_role else ""
        return series(name, *self.place, SHOWN if self.one_model else MODEL, role, *matchers)

    def summed(self, rates: str) -> str:
        return f"sum_over_time({rates}[{RANGE if self.whole_range else '5m'}])"

    def all_models(self) -> Self:
        return replace(self, one_model=False)

    def all_roles(self) -> Self:
        return replace(self, one_role=False)

    def limit(self, gauge: c.Metric, match: str = "") -> str:
        limits = self.select(recorded.LIMITS[gauge], match)
        if self.whole_range:
            limits = f"last_over_time({limits}[{RANGE}])"
        return grouped("min", self.by, limits + self.among)

    def _rates(self, metric: c.Metric, match: str, suffix: str) -> str:
        name = recorded.rate_of(metric, suffix)
        rates = self.select(name, match, has_role="serving_role" in metric.labels)
        return self.summed(rates) if self.whole_range else rates

    def _levels(self, metric: c.Metric) -> str:
        return self.select(recorded.level_of(metric))


@dataclass(frozen=True)
class ReplicaScope(QueryScope):
    """It needs no recording rule."""

    just_one: bool = False
    shown_model: bool = False  # and the chosen pool

    def select(self, metric: c.Metric, *matchers: str, suffix: str = "") -> str:
        models = [SHOWN, ROLE] if self.shown_model else [MODEL]
        narrowing = models if "model_name" in metric.labels else []
        if self.just_one:
            narrowing += [chosen(n, n) for n in ("instance", "target") if _has(metric, n)]
        selector = self.monitoring.selector
        return series(f"{metric}{suffix}", selector, *self.place, *narrowing, *matchers)

    def engines(self, window: str, *matchers: str) -> str:
        """Of the chosen models. With all chosen, also those that have not yet named a model."""
        chosen = (self.monitoring.selector, *self.place, MODEL, *matchers)
        either = (series(c.ENGINE_INFO, *chosen), series(c.STATE, *chosen, 'state="ready"'))
        return f"({' or '.join(f'last_over_time({each}[{window}])' for each in either)})"

    def limit(self, gauge: c.Metric, match: str = "") -> str:
        judging = f"({self.select(c.BUDGET_REQUESTS)} > 0)"
        return f"min({self.select(gauge, match)} and on (instance, budget) {judging})"

    def _rates(self, metric: c.Metric, match: str, suffix: str) -> str:
        window = RANGE if self.whole_range else RATE
        return f"rate({self.select(metric, match, suffix=suffix)}[{window}])"

    def _levels(self, metric: c.Metric) -> str:
        return self.select(metric)


def _has(metric: c.Metric, label: str) -> bool:
    return label == "instance" or label in metric.labels
