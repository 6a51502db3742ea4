"""Explains a window of a whole fleet from the series that Prometheus keeps of its sidecars."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.history import History
from ttft_exporter.config import Config
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.diagnosis.report import ModelReport, Period, Report
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.explain.observed import Observed, side_by_side, with_coverage
from ttft_exporter.explain.prometheus.peaks import with_peaks
from ttft_exporter.explain.prometheus.source_choice import Service
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.readings import Pool
from ttft_exporter.series import resolution
from ttft_exporter.series.engines.families import Family
from ttft_exporter.series.engines.targets import find_engines, labels_of_copies
from ttft_exporter.series.grids import MAX_SLICES, Grids
from ttft_exporter.series.grouping import FleetSplit, Group
from ttft_exporter.series.promql import one_of
from ttft_exporter.series.queries import GroupSeries, fetch, period_totals
from ttft_exporter.series.read_gauges import BUDGETS, budget_of
from ttft_exporter.series.reader import SeriesReader
from ttft_exporter.series.resolution import Span
from ttft_exporter.series.signals import breach_signal, histogram_signal, silence_signal
from ttft_exporter.series.view import View
from ttft_exporter.sources.prometheus import Prometheus

MOST_PEAKS = 12  # each takes dozens of queries
_REJUDGED = (
    "The budgets that you gave differ from the sidecars', so requests are judged again from their "
    "histograms, as an estimate."
)


def observe_sidecars(
    prometheus: Prometheus,
    config: Config,
    span: Span,
    grouping: FleetSplit,
    *,
    own_budgets: bool,
    slices: int,
    left_out: Collection[Service],
    on_progress: Callable[[float], None],
) -> Observed:
    grids, notes = _grids(prometheus, config, span, own_budgets, slices)
    monitoring = replace(config.monitoring, group_by=grouping.of_sidecars)
    copied_by = _copied_by(prometheus, monitoring, span)
    fetched = fetch(prometheus, monitoring, grids, on_progress, copied_by)
    for values, series in fetched.items():
        series.leave_out({model for of, model in left_out if of == values[: len(of)]})
    rejudged = {v for v, series in fetched.items() if own_budgets and _differ(series, config)}
    notes += [_REJUDGED] if rejudged else []
    totals = defaultdict[Group, View](View)
    try:
        if len(rejudged) < len(fetched):
            totals = period_totals(prometheus, monitoring, span.end_ms)
            totals.update(dict.fromkeys(rejudged, View()))  # they are by the sidecars' budgets
    except UnreadableError as error:  # a period can be more than the server will read
        notes.append(f"The error budget of the whole period is left out: {error}.")
    rereads = itertools.count()

    def reread(values: Group, _: Pool, then: Span) -> Window:
        if next(rereads) >= MOST_PEAKS:
            raise UnreadableError(
                f"that is done for {MOST_PEAKS} reports at most; give a --selector"
            )
        pairs = zip(monitoring.group_by, values, strict=True)
        # A sidecar's budgets are those of all its targets.
        own = [one_of(name, [value]) for name, value in pairs if name != "target"]
        narrow = replace(monitoring, selector=", ".join(filter(None, (monitoring.selector, *own))))
        closer = Grids.even(then, MAX_SLICES)
        series = fetch(prometheus, narrow, closer, lambda _: None, copied_by).get(values)
        return _window(series or GroupSeries(), closer, config if values in rejudged else None)

    parts = {}
    for values, series in fetched.items():
        window = _window(series, grids, config if values in rejudged else None)
        report = _with_totals(window.report(), series, span, totals[values], monitoring)
        parts[grouping.labels_of_sidecars(values)] = with_peaks(
            Observed(report, {(): window}), partial(reread, values)
        )
    return side_by_side(parts).noting(*notes)


def _copied_by(prometheus: Prometheus, monitoring: Monitoring, span: Span) -> set[str]:
    kinds, apart = [Family(c.FIRST_TOKEN.name, "")], monitoring.group_by
    sidecars = find_engines(prometheus, monitoring.selector, span.survey, apart, kinds)
    return {name for name in labels_of_copies(sidecars) - set(c.MODEL) if name.isidentifier()}


def _grids(
    prometheus: Prometheus, config: Config, span: Span, own_budgets: bool, slices: int
) -> tuple[Grids, list[str]]:
    even = Grids.even(span, slices)
    if even.own[0].step_ms <= 2 * resolution.MINUTE_MS:
        return even, []
    signals = [
        breach_signal(config.monitoring),
        silence_signal(config.monitoring, c.FIRST_TOKEN.name),
    ]
    if own_budgets:
        budgets = [budget.ttft for budget in config.budgets]
        name = c.FIRST_TOKEN.name
        signals.append(histogram_signal(prometheus, config.monitoring, span.survey, name, budgets))
    troubles, notes = resolution.find_troubles(prometheus, signals, span, MAX_SLICES)
    return replace(even, own=resolution.around(troubles, span, even.own[0].step_ms)), notes


def _differ(series: GroupSeries, config: Config) -> bool:
    """Whether any request was judged by other budgets than these. If not, its count is better."""
    for step, added in series.added.items():
        settings = series.settings[step].only(*BUDGETS).grouped("instance", "budget")
        judged = added.only(c.BUDGET_REQUESTS).grouped("model_name", "instance", "budget")
        for model, instance, name in judged:
            theirs = budget_of(model, name, settings[instance, name])
            if theirs is None or _terms(theirs) not in map(_terms, config.budgets_for(model)):
                return True
    return False


def _terms(budget: Budget) -> object:
    return budget.ttft, budget.target, budget.per_token, frozenset(budget.phases.items())


def _window(series: GroupSeries, grids: Grids, config: Config | None) -> Window:
    """Of the series that have one set of values of the `group_by` labels."""
    history = History(edges=resolution.edges_of(grids.slices))
    reader = SeriesReader(history, config)
    # Each value goes in the middle of the time that it stands for, clear of the slices' edges.
    for end, seconds in (step for grid in grids.slices for step in grid.steps()):
        step = end, seconds
        reader.take(
            end - seconds / 2, seconds, series.added.pop(step, View()), series.settings[step]
        )
        history.pack()
    for (end, seconds), troubles in series.troubles.items():
        reader.sample(end - seconds / 2, seconds, troubles)
    # Another budget would have had other verdicts.
    verdicts = {} if config else {end: view for (end, _), view in series.verdicts.items()}
    at_end = next(iter(series.at_end.values()), View())
    return reader.window(grids.earlier.last_ms / 1000 + 0.001, at_end, verdicts=verdicts)


def _with_totals(
    report: Report, series: GroupSeries, span: Span, totals: View, monitoring: Monitoring
) -> Report:
    models = (with_coverage(m, _seconds_seen(m, series) / span.seconds) for m in report.models)
    days = monitoring.period_days
    return replace(report, models=[replace(m, period=_period(m, totals, days)) for m in models])


def _seconds_seen(model: ModelReport, series: GroupSeries) -> float:
    metric, labels = c.ENGINE_INFO, {"serving_role": str(model.pool.role)}
    if probe := model.labels.get("probe"):
        metric, labels = c.PROBE_REQUESTS, {"target": probe}
    return sum(
        seconds * (view.where(model_name=model.pool.model, **labels).get(metric) or 0)
        for (_, seconds), view in series.coverage.items()
    )


def _period(model: ModelReport, totals: View, days: float) -> Period:
    """As model:ttft_error_budget_remaining:ratio has it: of the requests that the period saw."""
    own = totals.where(
        model_name=model.pool.model,
        serving_role=model.pool.role,
        budget=model.budget.name,
        vantage=model.vantage,
    )
    own = own.where(target=model.labels["probe"]) if "probe" in model.labels else own
    requests, breaches = own.get(c.BUDGET_REQUESTS), own.get(c.BREACHES) or 0
    spent = min(breaches / requests, 1) / (1 - model.budget.target) if requests else None
    return Period(days, spent)
