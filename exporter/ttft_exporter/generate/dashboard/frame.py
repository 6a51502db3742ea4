"""What every dashboard has around its panels: grid, variables, annotations and links."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ttft_exporter.generate.dashboard import sdk, styles
from ttft_exporter.generate.dashboard.panels import Panel
from ttft_exporter.generate.dashboard.scopes import ModelScope
from ttft_exporter.generate.dashboard.sdk import dashboard, model
from ttft_exporter.generate.dashboard.selection import Variable, alerts, starts
from ttft_exporter.model.phases import COLOURS, Phase

BUDGET, FLEET, REPLICA, COLD_STARTS = (
    f"ttft-{name}" for name in ("budget", "fleet", "replica", "cold-starts")
)
TITLES = {
    BUDGET: "TTFT budget",
    FLEET: "TTFT fleet",
    REPLICA: "TTFT replica",
    COLD_STARTS: "TTFT cold starts",
}
OF_REPLICA = {"model": "model_name", "instance": "instance", "target": "target"}  # by variable
_COLUMNS = 24


class Line(NamedTuple):
    """Panels side by side, over the whole width."""

    height: int
    panels: Sequence[Panel]


class Row(NamedTuple):
    title: str  # empty for the first screen
    lines: Sequence[Line]
    collapsed: bool = False


def assemble(
    uid: str,
    description: str,
    models: ModelScope,
    variables: Sequence[Variable],
    rows: Sequence[Row],
    since: str = "now-1h",
) -> dict[str, Any]:
    made = dashboard.Dashboard(TITLES[uid]).uid(uid).description(description).readonly()
    made.tags(["ttft-exporter"]).tooltip(model.DashboardCursorSync.CROSSHAIR)
    made.time(since, "now").refresh("1m")
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    # Without this, Grafana opens the first data source in the alphabet.
    source.current(model.VariableOption(text="default", value="default"))
    for variable in (source, *map(_variable, variables)):
        made.with_variable(variable)
    for other, title in TITLES.items():
        if other != uid:
            link = dashboard.DashboardLink(title).type(model.DashboardLinkType.LINK)
            made.link(link.url(f"/d/{other}").keep_time(True).include_vars(True))
    document = sdk.as_json(made)
    document["annotations"] = {"list": _annotations(models)}
    document["panels"] = list(_placed(rows))
    for link in document["links"]:
        link.pop("placement", None)  # it would hide the link in a menu
    for each in document["templating"]["list"]:
        for key in ("auto", "auto_count", "auto_min"):  # only interval variables have these
            each.pop(key, None)
        # A hidden one is worked out afresh, so a pasted link must not pin it.
        each["skipUrlSync"] = each.get("hide") == model.VariableHide.HIDE_VARIABLE
    return document


def link_from_row(uid: str, models: ModelScope, labels: Mapping[str, str]) -> str:
    return _link(uid, models, labels, "__data.fields")


def link_from_series(uid: str, models: ModelScope, labels: Mapping[str, str]) -> str:
    return _link(uid, models, labels, "__field.labels")


def _link(uid: str, models: ModelScope, labels: Mapping[str, str], clicked: str) -> str:
    """To a dashboard, with the time range, and with each variable set from a label."""
    labels = {name: name for name in models.group_by} | dict(labels)
    settings = [
        f"var-{name}=${{{clicked}.{label}:percentencode}}" for name, label in labels.items()
    ]
    return f"/d/{uid}?" + "&".join(["${__url_time_range}", "${datasource:queryparam}", *settings])


def pool_columns(
    models: ModelScope, model_look: styles.Style
) -> dict[str, tuple[str, styles.Style]]:
    """The first columns of a table: each label's title and look."""
    return {
        "model_name": ("Model", {**model_look, "custom.minWidth": 255}),
        **{
            label: (label.replace("_", " ").capitalize(), {"custom.minWidth": 98})
            for label in models.group_by
        },
        "serving_role": ("Pool", {}),
    }


def replica_columns(models: ModelScope) -> dict[str, tuple[str, styles.Style]]:
    link = link_from_row(REPLICA, models, OF_REPLICA)
    return {
        "instance": ("Sidecar", {**styles.linked("Open this replica", link), **styles.wide(140)}),
        "target": ("Engine", styles.wide(130)),
        **pool_columns(models, {}),
    }


def _variable(variable: Variable) -> Any:
    default = model.VariableOption(text=variable.default, value=variable.default)
    if not variable.query:
        box = dashboard.TextBoxVariable(variable.name).label(variable.title).current(default)
        return box.default_value(variable.default).description(variable.description)
    made = dashboard.QueryVariable(variable.name).label(variable.title).datasource(sdk.SOURCE)
    # Not label_values(): for some data sources Grafana rewrites its matchers, and breaks them.
    made.query(f"query_result({variable.query})").regex(r'/^\{\w+="(.*)"\} /')
    made.description(variable.description)
    made.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    made.sort(model.VariableSort.ALPHABETICAL_ASC)
    if variable.many:
        # Unlike `.+`, this also matches where Prometheus adds no such label.
        made.multi(True).include_all(True).all_value(".*")
        made.current(model.VariableOption(text="All", value="$__all"))
    elif variable.default:
        made.current(default)
    if variable.is_hidden:
        made.hide(model.VariableHide.HIDE_VARIABLE)
    return made


def _annotations(models: ModelScope) -> list[dict[str, Any]]:
    def annotation(name: str, colour: str, **query: Any) -> dict[str, Any]:
        made = sdk.as_json(
            dashboard.AnnotationQuery().name(name).icon_color(colour).datasource(sdk.SOURCE)
        )
        made.pop("placement", None)
        return made | {"enable": True, "step": "60s", "textFormat": "{{model_name}}", **query}

    return [
        annotation("Alerts", styles.BAD, expr=alerts(models), titleFormat="{{alertname}}"),
        annotation(
            "Cold starts",
            COLOURS[Phase.COLD_START],
            expr=starts(models),
            titleFormat="A cold start ended",
            useValueForTime=True,
        ),
    ]


def _placed(rows: Sequence[Row]) -> Iterator[dict[str, Any]]:
    ids, top = itertools.count(1), 0
    for row in rows:
        head = None
        if row.title:
            head = sdk.as_json(dashboard.Row(row.title).collapsed(row.collapsed))
            head |= {"id": next(ids), "gridPos": {"x": 0, "y": top, "w": _COLUMNS, "h": 1}}
            top += 1
        panels = []
        for line in row.lines:
            panels += [{**panel, "id": next(ids)} for panel in _side_by_side(line, top)]
            top += line.height
        if head:
            yield head | {"panels": panels if row.collapsed else []}
        if not row.collapsed:
            yield from panels


def _side_by_side(line: Line, top: int) -> Iterator[dict[str, Any]]:
    reaches = list(itertools.accumulate((panel.width for panel in line.panels), initial=0))
    edges = [round(_COLUMNS * reach / reaches[-1]) for reach in reaches]
    for panel, (left, right) in zip(line.panels, itertools.pairwise(edges), strict=True):
        made = sdk.as_json(panel.builder)
        made["fieldConfig"]["defaults"] |= panel.look
        made["options"].pop("footer", None)  # the SDK's tables have it, but not Grafana's
        yield made | {"gridPos": {"x": left, "y": top, "w": right - left, "h": line.height}}
