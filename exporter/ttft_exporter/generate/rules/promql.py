"""The pieces that rules are made of. All of it runs on Prometheus 2.42 and on vmalert 1.79."""

import textwrap
from dataclasses import dataclass
from typing import Any

from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring

Rule = dict[str, Any]
Group = dict[str, Any]

# Groups set their own interval: paging must be quick, and sums over time count on it.
FAST_SECONDS, CAUSE_SECONDS, SLOW_SECONDS, COUNT_SECONDS = 15, 30, 60, 300
UNSEEN_FOR = "90s"  # spans a failed scrape, even where they are a minute apart
HELD_FOR = "150s"  # spans that, and the further scrape that a restarted sidecar's rates need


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
        return f"sum {by(*labels)} {block(last_minute(self.raw(metric)))}"

    def of_budget(self, gauge: str, judged: c.Metric = c.BUDGET_REQUESTS) -> str:
        """Each sidecar's own budget, put on the models that it judges."""
        extra = [name for name in c.BUDGET_REQUESTS.labels if name not in c.BUDGET.labels]
        joined = f"ignoring ({', '.join(extra)}) group_left ()"
        return f"0 * {self.raw(judged)}\n+ {joined}\n{gauge}"


def last_minute(series: str) -> str:
    """A minute holds no rate where scrapes are a minute apart; the last two scrapes do."""
    return f"rate({series}[1m])\nor (irate({series}[3m]) and {series})"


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
    """How many events a rate that is recorded by a fast group stands for."""
    return f"{FAST_SECONDS} * {over_time(rate, window)}"


def record(name: str, query: str, **labels: str) -> Rule:
    return {"record": name, "expr": query, **({"labels": labels} if labels else {})}


def group(name: str, seconds: int, rules: list[Rule]) -> Group:
    return {"name": f"ttft-{name}", "interval": f"{seconds}s", "rules": rules}
