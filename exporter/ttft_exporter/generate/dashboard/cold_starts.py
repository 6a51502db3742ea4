"""TTFT cold starts: how often, where their time goes, and what they cost."""

from typing import Any

from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.dashboard import frame, headline, selection, styles
from ttft_exporter.generate.dashboard import queries as q
from ttft_exporter.generate.dashboard import replica_queries as r
from ttft_exporter.generate.dashboard.frame import Line, Row
from ttft_exporter.generate.dashboard.panels import About, Column, Panel, bars, graph, table, tile
from ttft_exporter.generate.dashboard.scopes import ModelScope, ReplicaScope, grouped
from ttft_exporter.generate.dashboard.styles import BAD, NEUTRAL
from ttft_exporter.generate.rules import names as n
from ttft_exporter.model.cold_start import StartStep
from ttft_exporter.model.phases import Phase

STEPS = tuple(step.value for step in StartStep)
POD_STEPS = ("scheduling", "init", "image_pull", "engine")
_NO_START = "No start was seen in this time range."
_NO_STEPS = "No start with steps. For steps, give the sidecar the engine's log: --engine.log."
_SECONDS = "suffix: s"  # Grafana's own unit would give "1.38 mins"
_COLD = styles.PHASES[Phase.COLD_START]


def build(monitoring: Monitoring) -> dict[str, Any]:
    models, replicas = ModelScope(monitoring), ReplicaScope(monitoring)
    rows = [
        Row("", [Line(4, _headline(models, replicas)), Line(8, _steps(models, replicas))]),
        Row("Each start", [Line(7, [_each_start(models, replicas)])]),
        Row("How often, and who waited?", [Line(8, _over_time(models))]),
    ]
    question = "How long do engines take to start, and what does that cost in budget?"
    variables = selection.place_and_model(models)
    return frame.assemble(frame.COLD_STARTS, question, models, variables, rows, since="now-24h")


def _headline(models: ModelScope, replicas: ReplicaScope) -> list[Panel]:
    starts = r.risen(replicas, c.COLD_STARTS)
    counts = tile(
        About(
            "Starts seen",
            "In the time range. A failed start ended before the engine ever answered. Bad: any "
            "failed, or many more than your rollouts and scaling explain.",
            "none",
            "No engine",
        ),
        {"finished": starts, "failed": r.risen(replicas, c.FAILED_STARTS)},
        {"failed": styles.steps(NEUTRAL, (1, BAD))},
        width=4,
    )
    time = tile(
        About(
            "Time to start",
            "From the engine's process start to its first answer. Bad: longer than your "
            "autoscaler or startup probe allows for.",
            _SECONDS,
            "No start",
        ),
        {
            "mean": q.ratio(r.risen(replicas, c.COLD_START_SECONDS), starts),
            "longest in progress": r.longest_under_way(replicas),
        },
        width=5,
    )
    cost = tile(
        About(
            "Starting with no replica ready (estimate)",
            "For the worst pool. Every request in that time breaks the budget, unseen by the "
            f"engine. Its cost is in the error budget of {models.monitoring.period_days} days, if "
            "traffic is even. Bad: any; keep a replica warm.",
            _SECONDS,
            "None seen",
        ),
        {
            "time": f"max({r.unserved_seconds(models)})",
            "of the error budget": f"max({r.unserved_share_of_budget(models)})",
        },
        {"of the error budget": {"unit": "percentunit", "decimals": 2}},
        width=7,
    )
    return [counts, time, cost, headline.engines(models), headline.data(models, 4)]


def _steps(models: ModelScope, replicas: ReplicaScope) -> list[Panel]:
    seconds = r.risen(replicas, c.COLD_START_STEP_SECONDS, "step")
    engine = bars(
        About(
            "The mean start, by step",
            "`other` is time that no logged step accounts for. Bad: download or compile, which a "
            "cache on a volume would remove.",
            _SECONDS,
            _NO_STEPS,
        ),
        _with_total(q.for_each(f"({seconds} > 0)", r.risen(replicas, c.COLD_STARTS))),
        dict.fromkeys(STEPS, _COLD) | {"total": styles.TOTAL},
    )
    pod = bars(
        About(
            "The mean pod's start, from its creation",
            "Of the pods that ran in the time range. Bad: scheduling, which is a wait for a GPU, "
            "or image_pull.",
            _SECONDS,
            "Needs kube-state-metrics, and a pod label on the sidecar's series.",
        ),
        _with_total(r.pod_steps(models)),
        dict.fromkeys(POD_STEPS, styles.coloured(styles.GREY))
        | {"engine": _COLD, "total": styles.TOTAL},
    )
    return [engine, pod]


def _with_total(steps: str) -> dict[str, str]:
    """A lone bar would lose its name."""
    return {"{{step}}": steps, "total": f"sum({steps})"}


def _each_start(models: ModelScope, replicas: ReplicaScope) -> Panel:
    about = About(
        f"The last start of each engine, newest {r.RANKED}",
        "Under Timed, `about` marks an estimate. The penalty is an estimate of the extra TTFT of "
        "the first requests. Bad: a step much longer than on the other lines.",
        "none",
        _NO_START,
    )

    def column(title: str, metric: c.Metric, match: str = "") -> Column:
        look = {"decimals": 1, "custom.minWidth": max(28 + 7 * len(title), 70)}
        return Column(title, r.of_last_start(replicas, metric, match), _SECONDS, look)

    estimated = r.of_last_start(replicas, c.LAST_COLD_START_ESTIMATED)
    columns = [
        Column(
            "Ready at",
            f"1000 * {r.of_last_start(replicas, c.READY_AT)}",
            "dateTimeAsIso",
            styles.wide(160),
        ),
        Column("Timed", estimated, "none", styles.worded({0: ("exactly", ""), 1: ("about", "")})),
        column("Total", c.LAST_COLD_START),
        *(column(step, c.LAST_COLD_START_STEP, f'step="{step}"') for step in STEPS),
        column("Penalty", c.COLD_START_PENALTY),
    ]
    labels = frame.replica_columns(models)
    # The steps need the room. Hidden columns still serve the link.
    labels["model_name"] = ("Model", {"custom.minWidth": 180})
    for label in (*models.group_by, "serving_role"):
        labels[label] = (labels[label][0], styles.HIDDEN)
    return table(about, labels, columns, worst="Ready at")


def _over_time(models: ModelScope) -> list[Panel]:
    states = graph(
        About(
            "Replicas by state",
            "Each point has the fewest that were ready since the point before, and the most in "
            "each other state. Bad: none is ready, or replicas keep going back to starting.",
            "none",
            "No engine.",
        ),
        r.replicas_by_state(models),
        styles.STATES,
    )
    waited = graph(
        About(
            "Requests that waited for a start (estimate)",
            "The share of the hour before that broke the budget while no replica was ready, as "
            "the gateway saw it. Bad: near the share that the budget allows.",
            "percentunit",
            "Needs a gateway's TTFT histogram in this Prometheus, and the gateway rules.",
        ),
        {"{{model_name}}": grouped("max", ["model_name"], models.select(n.COLD_START_SHARE))},
    )
    return [states, waited]
