"""The budget dashboard."""

import json
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate import queries as q
from ttft_exporter.generate.queries import RANGE, RATE
from ttft_exporter.phases import COLOURS, Phase

with warnings.catch_warnings():
    # The classic schema is deprecated in the SDK, but it is the one that Grafana 11 reads.
    warnings.simplefilter("ignore", DeprecationWarning)
    from grafana_foundation_sdk.builders import bargauge, dashboard, prometheus, stat, timeseries
    from grafana_foundation_sdk.builders import common as options
    from grafana_foundation_sdk.cog.encoder import JSONEncoder
    from grafana_foundation_sdk.models import common
    from grafana_foundation_sdk.models import dashboard as model

UID = "ttft-budget"
ENGINE_PHASES = (Phase.OVERHEAD, Phase.QUEUE, Phase.PREFILL, Phase.UNATTRIBUTED)
_SOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")
_NEUTRAL = {"mode": "fixed", "fixedColor": "text"}


def dashboards(monitoring: Monitoring) -> dict[str, dict[str, Any]]:
    """Each dashboard's JSON by its UID."""
    return {UID: budget_dashboard()}


def budget_dashboard() -> dict[str, Any]:
    board = (
        dashboard.Dashboard("TTFT budget")
        .uid(UID)
        .description("Is time to first token within budget, and if not, which phase is guilty?")
        .tags(["ttft-exporter"])
        .readonly()
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .time("now-1h", "now")
        .refresh("30s")
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
    )
    for name, label in {
        "cluster": "cluster",
        "namespace": "namespace",
        "model": "model_name",
    }.items():
        board.with_variable(_variable(name, label))
    for number, panel in enumerate((*_headlines(), *_waterfalls(), *_over_time()), 1):
        board.with_panel(panel.id(number))
    document: dict[str, Any] = json.loads(JSONEncoder().encode(board.build()))
    return document


def _variable(name: str, label: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(_SOURCE)
        .query(f"label_values({c.ENGINE_INFO}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .multi(True)
        .include_all(True)
        .all_value(".*")  # also matches where Prometheus adds no such label
        .current(model.VariableOption(text="All", value="$__all"))
    )


def _headlines() -> Iterator[Any]:
    def headline(title: str, description: str, unit: str, queries: Mapping[str, str]) -> Any:
        panel = stat.Panel().graph_mode(common.BigValueGraphMode.NONE).span(6).height(5)
        panel.text_mode(common.BigValueTextMode.VALUE_AND_NAME).reduce_options(_last_value())
        panel.color_scheme(
            dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("text")
        )
        return _filled(panel, title, description, unit, queries, instant=True)

    yield headline(
        "Requests over budget",
        "Over the whole time range. Bad: more than the share that is allowed.",
        "percentunit",
        {
            "over (estimate)": q.over_budget(c.BREACHES, RANGE),
            "allowed": f"min(1 - ({q.of_budgets_in_use(c.BUDGET_TARGET)}))",
        },
    )
    yield headline(
        "Guilty phase",
        "The phase with the largest share of the slow requests' overrun; an estimate without "
        "records. It follows at the finish. Unattributed means that the engine does not say.",
        "percentunit",
        {"{{phase}}": q.guilty_phase(RANGE)},
    ).no_value("No slow request finished")
    yield headline(
        "TTFT p95 (estimate)",
        "Over the whole time range. Bad: above the budget.",
        "s",
        {"p95": q.ttft_quantile(0.95, RANGE), "budget": f"min({q.of_budgets_in_use(c.BUDGET)})"},
    )
    yield headline(
        "Engines",
        "Engines of every model by state, now. Bad: stalled, down or unreadable.",
        "none",
        {"{{state}}": f"sum by (state) ({q.selected(c.STATE)}) > 0"},
    )


def _waterfalls() -> Iterator[Any]:
    groups = {
        "Mean request": (c.PHASE_SECONDS, c.ATTRIBUTED),
        "Mean request over budget (estimate)": (c.SLOW_PHASE_SECONDS, c.SLOW_REQUESTS),
    }
    for title, metrics in groups.items():
        panel = bargauge.Panel().orientation(common.VizOrientation.HORIZONTAL).span(12).height(6)
        panel.display_mode(common.BarGaugeDisplayMode.BASIC).reduce_options(_last_value()).min(0)
        yield _filled(
            panel.no_value("No such request finished"),
            title,
            "Finished requests by phase; the phases add up to their TTFT. Bad: a long queue. "
            "Large overhead is mostly hidden queueing behind other requests' steps.",
            "s",
            {phase.value: q.mean_phases(*metrics, RANGE, phase) for phase in ENGINE_PHASES},
            instant=True,
        )


def _over_time() -> Iterator[Any]:
    def graph(title: str, description: str, unit: str, queries: Mapping[str, str]) -> Any:
        panel = timeseries.Panel().span(12).height(8).min(0)
        panel.legend(
            options.VizLegendOptions()
            .show_legend(True)
            .display_mode(common.LegendDisplayMode.LIST)
            .placement(common.LegendPlacement.BOTTOM)
        )
        return _filled(panel, title, description, unit, queries, instant=False)

    budget = {"budget": f"min({q.of_budgets_in_use(c.BUDGET)})"}
    phases = {p.value: q.mean_phases(c.PHASE_SECONDS, c.ATTRIBUTED, RATE, p) for p in ENGINE_PHASES}
    yield (
        graph(
            "Mean TTFT by phase",
            "By when requests finished, so one decode late. Bad: the stack nears the budget line.",
            "s",
            phases | budget,
        )
        .fill_opacity(70)
        .stacking(options.StackingConfig().mode(common.StackingMode.NORMAL))
    )
    yield graph(
        "TTFT quantiles (estimate)",
        "By when the first token came. Bad: p95 above the budget line.",
        "s",
        {f"p{round(share * 100)}": q.ttft_quantile(share, RATE) for share in (0.5, 0.95, 0.99)}
        | budget,
    )
    yield graph(
        "Backlog",
        "The earliest sign of a queue. Bad: waiting stays above zero.",
        "none",
        {"waiting": q.rate(c.WAITING_SECONDS, RATE), "running": f"sum({q.selected(c.RUNNING)})"},
    )
    yield graph(
        "KV cache and prefix cache",
        "Bad: the KV cache near 100% while requests wait, or hits falling while prefill grows.",
        "percentunit",
        {"fullest KV cache": f"max({q.selected(c.KV_USAGE)})", "local hits": q.hit_ratio(RATE)},
    )
    yield graph(
        "Time between tokens",
        "Decode is not part of TTFT. Bad: a rise, since slow decodes hold their slots for longer.",
        "s",
        {"mean": q.time_per_token(RATE)},
    )
    yield graph(
        "Requests by outcome",
        "Bad: anything but ok. Aborted is a lower bound.",
        "reqps",
        {"{{outcome}}": q.rate(c.REQUESTS, RATE, "outcome")},
    )


def _last_value() -> options.ReduceDataOptions:
    return options.ReduceDataOptions().calcs(["lastNotNull"])


def _filled(
    panel: Any,
    title: str,
    description: str,
    unit: str,
    queries: Mapping[str, str],
    *,
    instant: bool,
) -> Any:
    panel.title(title).description(description).unit(unit).datasource(_SOURCE)
    for index, (legend, expression) in enumerate(queries.items()):
        query = prometheus.Dataquery().expr(expression).legend_format(legend)
        query.ref_id(chr(ord("A") + index)).datasource(_SOURCE)
        panel.with_target(query.instant() if instant else query.range())
        if style := _style(legend, instant):
            values = [model.DynamicConfigValue(key, value) for key, value in style.items()]
            panel.override_by_name(legend, values)
    return panel


def _style(legend: str, instant: bool) -> dict[str, Any]:
    if legend in COLOURS:
        return {"color": {"mode": "fixed", "fixedColor": COLOURS[Phase(legend)]}}
    if legend != "budget" or instant:
        return {}
    return {
        "color": _NEUTRAL,
        "custom.fillOpacity": 0,
        "custom.lineStyle": {"fill": "dash", "dash": [10, 10]},
        "custom.stacking": {"mode": "none"},
    }
