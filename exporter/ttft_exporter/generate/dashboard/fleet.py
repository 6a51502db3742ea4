"""TTFT fleet: which model, and which of its replicas."""

from typing import Any

from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.dashboard import causes, frame, headline, selection, styles, verdicts
from ttft_exporter.generate.dashboard import queries as q
from ttft_exporter.generate.dashboard import replica_queries as r
from ttft_exporter.generate.dashboard.frame import Line, Row
from ttft_exporter.generate.dashboard.panels import About, Column, Panel, graph, table
from ttft_exporter.generate.dashboard.scopes import POOL, ModelScope, ReplicaScope
from ttft_exporter.model.phases import Phase

_POOL = "{{model_name}} ({{serving_role}})"


def build(monitoring: Monitoring) -> dict[str, Any]:
    models, replicas = ModelScope(monitoring), ReplicaScope(monitoring)
    top = [
        Line(8, [headline.budgets(models)]),
        Line(8, [*_side_by_side(models), headline.engines(models, 3), headline.data(models, 3)]),
    ]
    rows = [
        Row("", top),
        Row("Which replicas are slow?", [Line(9, [_ranking(models, replicas)])]),
        Row("Is the load spread evenly?", [Line(8, _imbalance(replicas))]),
        Row("Prefill and decode pools: which one is short?", [Line(8, _pools(models))], True),
    ]
    question = "Which models and replicas are slow to their first token?"
    return frame.assemble(frame.FLEET, question, models, selection.place_and_model(models), rows)


def _side_by_side(models: ModelScope) -> list[Panel]:
    pools, empty = models.per(*POOL), causes.UNREPORTED
    return [
        graph(
            About(
                "Burn rate (estimate)",
                "The share of requests over budget at the engine, as a multiple of what the target "
                "allows. Bad: above 1.",
                "suffix:x",
                empty,
            ),
            {_POOL: verdicts.burn_by_pool(models)},
            width=9,
        ),
        graph(
            About("TTFT p95 (estimate)", "Bad: one model leaves its usual level.", "s", empty),
            {_POOL: q.quantile(pools, 0.95)},
            width=9,
        ),
    ]


def _ranking(models: ModelScope, replicas: ReplicaScope) -> Panel:
    about = About(
        f"The {r.RANKED} slowest replicas, and any that is stalled",
        "Means over the time range; waiting and KV are at its end. Bad: one far above the others "
        "of its model. With more requests than they, blame the routing; with as many, its GPU.",
        "none",
        "No replica has served a request.",
    )
    now, scope = r.each(replicas), r.each(replicas).over_range()
    labels = frame.replica_columns(models) | {"state": ("State", styles.STATE_CELL)}
    columns = [
        Column("Mean TTFT", q.mean(scope, c.FIRST_TOKEN), "s"),
        Column("Queue", q.engine_time(scope, Phase.QUEUE), "s"),
        Column("Prefill", q.engine_time(scope, Phase.PREFILL), "s"),
        Column("Requests", scope.rate(c.FIRST_TOKEN, suffix="_count"), "reqps", {"decimals": 1}),
        Column("Waiting", now.level(c.WAITING), "short"),
        Column("KV cache", now.level(c.KV_USAGE), "percentunit", {"decimals": 0}),
        Column("", r.state(now), "none"),
    ]
    ranked = [each._replace(query=r.of_slowest(replicas, each.query)) for each in columns]
    return table(about, labels, ranked, worst="Mean TTFT")


def _imbalance(replicas: ReplicaScope) -> list[Panel]:
    each = r.each(replicas)
    measures = {
        "Busiest replica against the mean": (
            "By first tokens. Bad: well above 1: the routing is uneven.",
            each.rate(c.FIRST_TOKEN, suffix="_count"),
        ),
        "Slowest replica against the mean": (
            "By mean TTFT. Bad: well above 1 while the load is even: one replica is slow.",
            q.mean(each, c.FIRST_TOKEN),
        ),
    }
    return [
        graph(
            About(title, description, "suffix:x", "No requests."),
            {_POOL: r.against_peers(replicas, measure)},
        )
        for title, (description, measure) in measures.items()
    ]


def _pools(models: ModelScope) -> list[Panel]:
    pools = models.per(*POOL).only(POOL, verdicts.split_pools(models))
    empty = "No prefill or decode pool. If there is one, give its engines a serving_role."
    measures = {
        "Waiting": (
            "Bad: a backlog in the prefill pool; in the decode pool it may be a wait for KV.",
            "short",
            pools.level(c.WAITING),
        ),
        "Mean TTFT in each pool": (
            "They do not add up to the service's TTFT, which only a gateway or a probe sees. "
            "Bad: a rise in either.",
            "s",
            q.engine_time(pools, *q.INSIDE),
        ),
        "KV cache in use": (
            "On the fullest replica. Bad: the decode pool near 100%, which holds up prefill too.",
            "percentunit",
            pools.level(c.KV_USAGE),
        ),
    }
    return [
        graph(About(title, description, unit, empty), {_POOL: query})
        for title, (description, unit, query) in measures.items()
    ]
