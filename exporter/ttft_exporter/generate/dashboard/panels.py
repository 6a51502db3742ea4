"""The few kinds of panel that the dashboards are made of."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from string import ascii_uppercase
from types import MappingProxyType
from typing import Any, NamedTuple

from ttft_exporter.generate.dashboard import sdk, styles
from ttft_exporter.generate.dashboard.sdk import common, model, options
from ttft_exporter.generate.dashboard.styles import Style

Queries = Mapping[str, str]  # by legend
Styles = Mapping[str, Style]  # by series name

# More points than a panel has room for only slow the queries down.
MAX_POINTS = 180
# Set on a query, it makes a rate's window four times this, whatever the data source assumes.
LEAST_STEP = "1m"
# Grafana runs the axis of a line at zero up to 100, which as a share is 10,000%.
_LEAST_TOP = {"percentunit": 0.05, "short": 1, "none": 1, "suffix:/s": 0.1, "s": 0.01}
_KNOWN_STYLES = {**styles.PHASES, **styles.QUANTILES, "budget": styles.LIMIT}


@dataclass(frozen=True)
class About:
    title: str
    description: str  # it says what bad looks like
    unit: str
    empty: str  # shown in place of a value: why there may be none, and how to get one


class Text(Enum):
    """What a tile shows of each series, and how large."""

    LIST = (common.BigValueTextMode.VALUE_AND_NAME, 18)
    STACKED = (common.BigValueTextMode.VALUE_AND_NAME, 28)
    SMALL_LIST = (common.BigValueTextMode.VALUE_AND_NAME, 15)
    NAME = (common.BigValueTextMode.NAME, 22)
    SENTENCES = (common.BigValueTextMode.NAME, 15)
    NOTE = (common.BigValueTextMode.VALUE, 13)


class Column(NamedTuple):
    title: str
    query: str
    unit: str
    style: Style = MappingProxyType({})


@dataclass(frozen=True)
class Panel:
    builder: Any
    width: int  # in proportion to the others on its line
    look: Style = field(default_factory=dict)  # of every series


def graph(
    about: About,
    queries: Queries,
    looks: Styles | None = None,
    *,
    stacked: bool = False,
    width: int = 1,
) -> Panel:
    panel = sdk.timeseries.Panel().min(0).max_data_points(MAX_POINTS).interval(LEAST_STEP)
    panel.line_width(1 if stacked else 2).fill_opacity(75 if stacked else 0)
    panel.show_points(common.VisibilityMode.NEVER)
    panel.legend(
        options.VizLegendOptions()
        .show_legend(True)
        .display_mode(common.LegendDisplayMode.LIST)
        .placement(common.LegendPlacement.BOTTOM)
    )
    panel.tooltip(
        options.VizTooltipOptions()
        .mode(common.TooltipDisplayMode.MULTI)
        .sort(common.SortOrder.NONE)
    )
    if stacked:
        panel.stacking(options.StackingConfig().mode(common.StackingMode.NORMAL))
    if about.unit == "none":  # a count
        panel.decimals(0)
    if about.unit in _LEAST_TOP:
        panel.axis_soft_max(_LEAST_TOP[about.unit])
    plain = map(styles.coloured, itertools.cycle(styles.PLAIN))
    named = (legend for legend in queries if "{{" not in legend)
    known = {legend: _KNOWN_STYLES.get(legend) or next(plain) for legend in named}
    _fill(panel, about, [_target(*each).range().interval(LEAST_STEP) for each in queries.items()])
    # The text for an empty panel would otherwise be in the tooltip of every gap.
    panel.override_by_field_type("number", [model.DynamicConfigValue("noValue", "-")])
    _restyle(panel, {**known, **(looks or {})})
    return Panel(panel, width, {"color": {"mode": "palette-classic"}})


def tile(
    about: About,
    queries: Queries,
    looks: Styles | None = None,
    *,
    look: Style = styles.coloured(styles.NEUTRAL),  # noqa: B008
    filled: bool = False,
    text: Text = Text.LIST,
    width: int = 1,
) -> Panel:
    """One figure for each series."""
    panel = sdk.stat.Panel().graph_mode(common.BigValueGraphMode.NONE).reduce_options(_last())
    mode, size = text.value
    colours = common.BigValueColorMode
    panel.color_mode(colours.BACKGROUND_SOLID if filled else colours.VALUE)
    panel.text_mode(mode).wide_layout(text in (Text.LIST, Text.SMALL_LIST))
    panel.orientation(common.VizOrientation.HORIZONTAL)
    panel.text(options.VizTextDisplayOptions().title_size(14).value_size(size))
    _fill(panel, about, [_target(*each).instant() for each in queries.items()])
    _restyle(panel, looks or {})
    return Panel(panel, width, look)


def bars(about: About, queries: Queries, looks: Styles, *, width: int = 1) -> Panel:
    """One bar for each series, on one scale, in the order of `looks`."""
    panel = sdk.bargauge.Panel().orientation(common.VizOrientation.HORIZONTAL).min(0)
    panel.display_mode(common.BarGaugeDisplayMode.GRADIENT).reduce_options(_last())
    panel.value_mode(common.BarGaugeValueMode.TEXT).show_unfilled(True)
    panel.name_placement(common.BarGaugeNamePlacement.LEFT).min_viz_height(12).max_viz_height(24)
    panel.sizing(common.BarGaugeSizing.MANUAL).text(options.VizTextDisplayOptions().value_size(14))
    _fill(panel, about, [_target(*each).instant() for each in queries.items()])
    _transform(panel, "joinByField", byField="Time", mode="outer")
    _transform(panel, "organize", indexByName=_places(["Time", *looks]))
    _restyle(panel, looks)
    return Panel(panel, width, styles.coloured(styles.GREY))


def table(
    about: About,
    labels: Mapping[str, tuple[str, Style]],
    columns: Sequence[Column],
    *,
    worst: str,
    width: int = 1,
) -> Panel:
    """A line for each set of labels, sorted by the column `worst`, falling.

    A column with no title is there only for the labels that its query brings.
    """
    panel = sdk.table.Panel().cell_height(common.TableCellHeight.SM).min_width(70)
    panel.sort_by([options.TableSortByFieldState().display_name(worst).desc(True)])
    targets = [_target("", c.query).instant().format(sdk.PromQueryFormat.TABLE) for c in columns]
    _fill(panel, about, targets)
    values = {f"Value #{ref}": c for ref, c in zip(ascii_uppercase, columns, strict=False)}
    _transform(panel, "merge")
    _transform(
        panel,
        "organize",
        excludeByName={"Time": True} | {name: True for name, c in values.items() if not c.title},
        indexByName=_places([*labels, *values]),
        renameByName={name: title for name, (title, _) in labels.items()}
        | {name: c.title for name, c in values.items() if c.title},
    )
    # The text for an empty table would otherwise fill each empty cell too.
    # A label's cell stays blank, because a link takes its text.
    names = {title: {"unit": "string", "noValue": "", **look} for title, look in labels.values()}
    _restyle(panel, names)
    _restyle(
        panel, {c.title: {"unit": c.unit, "noValue": "-", **c.style} for c in columns if c.title}
    )
    return Panel(panel, width, styles.steps(styles.NEUTRAL))


def heatmap(about: About, buckets: str, *, width: int = 1) -> Panel:
    panel = (
        sdk.heatmap.Panel().max_data_points(MAX_POINTS // 2).interval(LEAST_STEP).calculate(False)
    )
    panel.y_axis(sdk.heatmap.YAxisConfig().unit(about.unit))
    panel.cell_values(sdk.heatmap.CellValues().unit("reqps")).exemplars_color("#FF00FF")
    panel.color(
        sdk.heatmap.HeatmapColorOptions()
        .mode(sdk.HeatmapColorMode.SCHEME)
        .scheme("Blues")
        .steps(64)
        .exponent(0.5)
        .fill("blue")
    )
    target = _target("{{le}}", buckets).range().interval(LEAST_STEP)
    _fill(panel, about, [target.format(sdk.PromQueryFormat.HEATMAP).exemplar(True)])
    return Panel(panel, width)


def _target(legend: str, expression: str) -> Any:
    return sdk.prometheus.Dataquery().expr(expression).legend_format(legend).datasource(sdk.SOURCE)


def _fill(panel: Any, about: About, targets: Iterable[Any]) -> None:
    panel.title(about.title).description(about.description).unit(about.unit)
    panel.no_value(about.empty).datasource(sdk.SOURCE)
    for ref, target in zip(ascii_uppercase, targets, strict=False):
        panel.with_target(target.ref_id(ref))


def _restyle(panel: Any, looks: Styles) -> None:
    """A name between slashes is a regular expression."""
    for name, look in looks.items():
        override = panel.override_by_regexp if name.startswith("/") else panel.override_by_name
        override(name, [model.DynamicConfigValue(key, value) for key, value in look.items()])


def _transform(panel: Any, kind: str, **settings: Any) -> None:
    panel.with_transformation(model.DataTransformerConfig(id_val=kind, options=settings))


def _places(names: Iterable[str]) -> dict[str, int]:
    return {name: index for index, name in enumerate(names)}


def _last() -> Any:
    return options.ReduceDataOptions().calcs(["lastNotNull"])
