"""The pieces that rules are made of. All of it runs on Prometheus 2.42 and on vmalert 1.79."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring

Group = dict[str, Any]

# The intervals of the groups that page nobody. The others' is `monitoring.interval`.
SLOW_SECONDS, COUNT_SECONDS = 60, 300
# Sums over time step through a series at this pace, so they hold at any evaluation interval.
STEP_SECONDS = 15
UNSEEN_FOR = "90s"  # spans a failed scrape, even where they are a minute apart
HELD_FOR = "150s"  # spans that, and the further scrape that a restarted sidecar's rates need


class Rule(dict[str, Any]):
    """A rule's fields, and the comment that is written above it."""

    def __init__(self, fields: Mapping[str, Any], comment: str) -> None:
        super().__init__(fields)
        self.comment = comment


@dataclass(frozen=True, slots=True)
class Grouping:
    """The user's labels and selector, as parts of queries."""

    monitoring: Monitoring

    @property
    def place(self) -> tuple[str, ...]:
        return self.monitoring.group_by

    @property
    def model(self) -> tuple[str, ...]:
        return (*self.place, "model_name")

    @property
    def pool(self) -> tuple[str, ...]:
        return (*self.model, "serving_role")

    @property
    def judged(self) -> tuple[str, ...]:
        return (*self.pool, "budget", "vantage")

    def raw(self, metric: c.Metric | str, *matchers: str) -> str:
        chosen = ", ".join(filter(None, (self.monitoring.selector, *matchers)))
        return f"{metric}{{{chosen}}}" if chosen else str(metric)

    def rate(self, metric: c.Metric | str, labels: tuple[str, ...], *matchers: str) -> str:
        return f"sum {by(*labels)} (rate({self.raw(metric, *matchers)}[5m]))"

    def recent_rate(self, metric: c.Metric | str, labels: tuple[str, ...]) -> str:
        """A rate begins at its window's first sample, so the window must outlast the interval."""
        window = "1m" if self.monitoring.interval <= 45 else "75s"
        return f"sum {by(*labels)} {block(last_minute(self.raw(metric), window))}"

    def rate_now(self, metric: c.Metric | str, labels: tuple[str, ...]) -> str:
        return f"sum {by(*labels)} {block(last_scrapes(self.raw(metric)))}"

    def of_budget(self, gauge: str, judged: c.Metric = c.BUDGET_REQUESTS) -> str:
        """Each sidecar's own budget, put on the models that it judges."""
        extra = [name for name in c.BUDGET_REQUESTS.labels if name not in c.BUDGET.labels]
        joined = f"ignoring ({', '.join(extra)}) group_left ()"
        return f"0 * {self.raw(judged)}\n+ {joined}\n{gauge}"


def last_minute(series: str, window: str = "1m") -> str:
    """A minute holds no rate where scrapes are a minute apart; the last two scrapes do."""
    return f"rate({series}[{window}])\nor (irate({series}[3m]) and {series})"


def last_scrapes(series: str) -> str:
    """Over the last two scrapes, or over 20 s where that holds more."""
    return last_minute(series, "20s")


def by(*labels: str) -> str:
    return f"by ({', '.join(dict.fromkeys(labels))})"


def on(*labels: str) -> str:
    return f"on ({', '.join(dict.fromkeys(labels))})"


def block(query: str) -> str:
    return f"(\n{textwrap.indent(query, '  ')}\n)" if "\n" in query else f"({query})"


def either(*queries: str) -> str:
    """Where several give the same labels, the first one's value."""
    return "\nor\n".join(map(block, queries))


def labelled(query: str, **labels: str) -> str:
    for label, value in labels.items():
        query = f'label_replace({query}, "{label}", "{value}", "", "")'
    return query


def per(amount: str, count: str, *spread_over: str) -> str:
    """Absent, not NaN, when nothing was counted."""
    matching = f" ignoring ({', '.join(spread_over)}) group_left ()" if spread_over else ""
    return f"{amount}\n/{matching}\n({count} > 0)"


def over_time(series: str, window: str) -> str:
    return f"sum_over_time({series}[{window}])"


def lately(series: str, window: str) -> str:
    return f"last_over_time({series}[{window}])"


def count_of(rate: str, window: str) -> str:
    """How many events a recorded rate stands for."""
    return f"{STEP_SECONDS} * sum_over_time({rate}[{window}:{STEP_SECONDS}s])"


def seconds_of(condition: str, window: str) -> str:
    """For how much of the window it held."""
    return f"{STEP_SECONDS} * count_over_time({block(condition)}[{window}:{STEP_SECONDS}s])"


def record(name: str, query: str, comment: str = "", **labels: str) -> Rule:
    return Rule({"record": name, "expr": query, **({"labels": labels} if labels else {})}, comment)


def group(name: str, seconds: int, rules: list[Rule]) -> Group:
    return {"name": f"ttft-{name}", "interval": f"{seconds}s", "rules": rules}
