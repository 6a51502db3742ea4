"""Which gateway stands before a model, and the budget that it is held to.

A gateway is joined to a model's sidecars on the `group_by` labels and the model's name, and on
nothing looser: a wrong join would blame the wrong service.
"""

from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.gateways.histograms import HISTOGRAMS
from ttft_exporter.generate.rules.gateways.series import (
    AT_ENGINE,
    AT_GATEWAY,
    JOINED,
    MARGIN,
    MINUTE,
    SEEN,
    VANTAGE,
)
from ttft_exporter.generate.rules.promql import (
    Grouping,
    Rule,
    block,
    by,
    labelled,
    lately,
    on,
    record,
)

_BUDGET = n.BUDGET + AT_GATEWAY


def rules(s: Grouping) -> list[Rule]:
    model, budget = on(*s.model), (*s.model, "budget")

    def remembered(name: str) -> str:
        now, before = name + AT_ENGINE, lately(name + AT_GATEWAY, "1h")
        return f"max {by(*budget)} " + block(f"{now}\nor {model} {before}")

    def of_that_budget(name: str, comment: str) -> Rule:
        return record(name, f"{remembered(name)}\nand {on(*budget)} {_BUDGET}", comment, **VANTAGE)

    return [
        *_seen(s),
        record(
            n.BUDGET,
            f"topk {by(*s.model)} (1, {remembered(n.BUDGET)})\nand {model} {SEEN}",
            "A gateway does not know a prompt's size, so it is held to the model's loosest budget. "
            "That is remembered, since the sidecars go when a service scales to zero.",
            **VANTAGE,
        ),
        of_that_budget(n.ALLOWED, "The share that this budget's target allows over it."),
        of_that_budget(n.PAGE_AT, "This budget's page_at."),
        record(
            JOINED,
            f"group {by(*budget)} ({_BUDGET})\n* {model} group_left (gateway) {SEEN}",
            "The models that have both a gateway and a budget. Only these are judged.",
        ),
        _margins(),
    ]


def _seen(s: Grouping) -> list[Rule]:
    rules = []
    for index, gateway in enumerate(s.monitoring.gateways):
        histogram = HISTOGRAMS[gateway]
        present = f"present_over_time({histogram.series('count')}[5m])"
        query = f"group {by(*s.model)} {block(histogram.by_model(s, 'group', present))}"
        comment = f"The models that {gateway} serves."
        if earlier := "|".join(s.monitoring.gateways[:index]):
            query += f'\nunless {on(*s.model)} {SEEN}{{gateway=~"{earlier}"}}'
            comment = f"The models that {gateway} serves, unless a gateway above does."
        rules.append(record(SEEN, query, comment, gateway=gateway))
    return rules


def _margins() -> Rule:
    buckets = lately(MINUTE.beyond + '{le!="+Inf"}', "5m")
    lone = f'label_replace(group without (gateway) ({buckets}), "bound", "$1", "le", "(.+)")'
    histograms = f"{lone}\nor {labelled(lone, le='+Inf')}"
    bounds = (
        f'label_replace(histogram_quantile(1, {block(histograms)}), "le", "$1", "bound", "(.+)")'
    )
    return record(
        MARGIN,
        f"max without (bound) ({bounds})\n- ignoring (le) group_left () {_BUDGET}",
        "How far each bucket's bound is above the budget; negative below it. PromQL cannot read "
        "the label le as a number, but the top quantile of a lone bucket is its bound.",
    )
