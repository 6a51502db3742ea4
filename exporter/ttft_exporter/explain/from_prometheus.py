"""Explains a window of a whole fleet from the series that Prometheus keeps of its sidecars."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.history import MAX_SLICES
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.report import ModelReport, Period, Report
from ttft_exporter.diagnosis.whole_path import with_whole_paths
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.explain.observed import LabelSet, Observed
from ttft_exporter.explain.past import FineHistory
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.errors import UnreadableError, naming
from ttft_exporter.model.status import State
from ttft_exporter.model.text import percent
from ttft_exporter.plumbing.address import Address
from ttft_exporter.series.queries import (
    EARLIER_SLICES,
    Grids,
    Group,
    GroupSeries,
    fetch,
    period_totals,
)
from ttft_exporter.series.read_gauges import BUDGETS, budget_of
from ttft_exporter.series.reader import SeriesReader
from ttft_exporter.series.view import View
from ttft_exporter.sources.prometheus import Prometheus

LOW_COVERAGE = 0.9
_REJUDGED = (
    "The budgets that you gave differ from the sidecars', so requests are judged again from their "
    "histograms, as an estimate."
)
_NO_SERIES = (
    "it has no requests from a sidecar in that window; check the times, its retention, that it "
    "scrapes the sidecars, and monitoring.selector"
)


def explain_prometheus(
    address: Address, config: Config, start: float, end: float, *, own_budgets: bool
) -> Report:
    return observe_prometheus(address, config, start, end, own_budgets=own_budgets).report


def observe_prometheus(
    address: Address,
    config: Config,
    start: float,
    end: float,
    *,
    own_budgets: bool,
    slices: int = MAX_SLICES,
) -> Observed:
    grids, monitoring = Grids.over(start, end, slices - 2 * EARLIER_SLICES), config.monitoring
    with naming(str(address)), contextlib.closing(Prometheus(address)) as prometheus:
        fetched = fetch(prometheus, monitoring, grids)
        rejudged = {v for v, series in fetched.items() if own_budgets and _differ(series, config)}
        windows = {
            values: _of_group(series, grids, config if values in rejudged else None)
            for values, series in fetched.items()
        }
        groups = {values: _report(w, fetched[values], grids) for values, w in windows.items()}
        if not any(report.models for report in groups.values()):
            raise UnreadableError(_NO_SERIES)
        totals, notes = defaultdict[Group, View](View), [_REJUDGED] if rejudged else []
        try:
            if len(rejudged) < len(groups):
                totals = period_totals(prometheus, monitoring, grids)
                totals.update(dict.fromkeys(rejudged, View()))  # they are by the sidecars' budgets
        except UnreadableError as error:  # a period can be more than the server will read
            notes.append(f"The error budget of the whole period is left out: {error}.")
    reports = [
        _labelled(
            _with_error_budgets(report, totals[values], monitoring.period_days),
            dict(_label_set(monitoring.group_by, values)),
        )
        for values, report in groups.items()
    ]
    models = with_whole_paths([model for report in reports for model in report.models])
    starts = [s for report in reports for s in report.cold_starts if s.ready_at <= end]
    report = Report(
        # In a large fleet, what is over budget must not scroll by among the rest.
        sorted(models, key=lambda model: not model.verdict.is_bad),
        start,
        end,
        {n: s for r in reports for n, s in r.engines.items() if s.state is not State.READY},
        sorted(starts, key=lambda s: s.ready_at),
        notes=[*notes, *(f"Prometheus warns: {text}." for text in sorted(prometheus.warnings))],
    )
    return Observed(report, {_label_set(monitoring.group_by, v): w for v, w in windows.items()})


def _label_set(names: Sequence[str], values: Group) -> LabelSet:
    return tuple((name, value) for name, value in zip(names, values, strict=True) if value)


def _differ(series: GroupSeries, config: Config) -> bool:
    """Whether any request was judged by other budgets than these. If not, its count is better."""
    for index, added in series.added.items():
        settings = series.settings[index].only(*BUDGETS).grouped("instance", "budget")
        judged = added.only(c.BUDGET_REQUESTS).grouped("model_name", "instance", "budget")
        for model, instance, name in judged:
            theirs = budget_of(model, name, settings[instance, name])
            if theirs is None or _terms(theirs) not in map(_terms, config.budgets_for(model)):
                return True
    return False


def _terms(budget: Budget) -> object:
    return budget.ttft, budget.target, budget.per_token, frozenset(budget.phases.items())


def _of_group(series: GroupSeries, grids: Grids, config: Config | None) -> Window:
    """Of the series that have one set of values of the `group_by` labels."""
    slices, instants = grids.slices, grids.instants
    history = FineHistory(slices=slices.points + 1, width=slices.step, origin=slices.time(-1))
    reader = SeriesReader(history, config)
    # Each value goes in the middle of the time that it stands for, clear of the slices' edges.
    for index in range(slices.points):
        at = slices.time(index) - slices.step / 2
        reader.take(at, slices.step, series.added[index], series.settings[index])
    for index, troubles in series.troubles.items():
        reader.sample(instants.time(index) - instants.step / 2, instants.step, troubles)
    # Another budget would have had other verdicts.
    verdicts = {} if config else {grids.verdicts.time(i): v for i, v in series.verdicts.items()}
    since = slices.time(EARLIER_SLICES - 1) + 0.001
    return reader.window(since, series.at_end[0], verdicts=verdicts)


def _report(window: Window, series: GroupSeries, grids: Grids) -> Report:
    report = window.report()
    return replace(report, models=[_with_coverage(m, series, grids) for m in report.models])


def _with_coverage(model: ModelReport, series: GroupSeries, grids: Grids) -> ModelReport:
    metric, labels = c.ENGINE_INFO, {"serving_role": str(model.pool.role)}
    if probe := model.labels.get("probe"):
        metric, labels = c.PROBE_REQUESTS, {"target": probe}
    views = (view.where(model_name=model.pool.model, **labels) for view in series.coverage.values())
    coverage = min(sum(view.get(metric) or 0 for view in views) / grids.instants.points, 1.0)
    note = (
        f"There is no data for {percent(1 - coverage)} of the window: nothing was running, "
        "read or scraped. These figures are of the rest."
    )
    notes = [*model.notes, note] if coverage < LOW_COVERAGE else model.notes
    return replace(model, coverage=coverage, notes=notes)


def _with_error_budgets(report: Report, totals: View, days: float) -> Report:
    """As model:ttft_error_budget_remaining:ratio has it: of the requests that the period saw."""
    models = []
    for model in report.models:
        own = totals.where(
            model_name=model.pool.model,
            serving_role=model.pool.role,
            budget=model.budget.name,
            vantage=model.vantage,
        )
        own = own.where(target=model.labels["probe"]) if "probe" in model.labels else own
        requests, breaches = own.get(c.BUDGET_REQUESTS), own.get(c.BREACHES) or 0
        spent = min(breaches / requests, 1) / (1 - model.budget.target) if requests else None
        models.append(replace(model, period=Period(days, spent)))
    return replace(report, models=models)


def _labelled(report: Report, labels: Mapping[str, str]) -> Report:
    prefix = "".join(f"{value}/" for value in labels.values())
    return Report(
        [replace(model, labels={**labels, **model.labels}) for model in report.models],
        engines={prefix + name: status for name, status in report.engines.items()},
        cold_starts=[replace(s, target=prefix + s.target) for s in report.cold_starts],
    )
