"""Explains a window of a whole fleet from Prometheus: its sidecars' series, or its engines' own."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.history import MAX_SLICES
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.report import ModelReport, Report
from ttft_exporter.diagnosis.whole_path import with_whole_paths
from ttft_exporter.explain.observed import Observed, joined, side_by_side
from ttft_exporter.explain.prometheus.engines import EngineSeries
from ttft_exporter.explain.prometheus.sidecars import observe_sidecars
from ttft_exporter.explain.prometheus.source_choice import SourceChoice, Watched, choose_sources
from ttft_exporter.model.errors import UnreadableError, naming
from ttft_exporter.model.status import State
from ttft_exporter.model.text import duration
from ttft_exporter.plumbing.address import Address
from ttft_exporter.series.engines.targets import find_engines
from ttft_exporter.series.grouping import FleetSplit
from ttft_exporter.series.promql import selecting
from ttft_exporter.series.queries import BRIDGE_MS
from ttft_exporter.series.resolution import Span
from ttft_exporter.sources.prometheus import Prometheus

_NO_SERIES = (
    "it has no requests from a sidecar in that window, and no engine's own series, such as "
    "vllm:time_to_first_token_seconds_count; check the times, its retention, that it scrapes the "
    "engines or their sidecars, and --selector or monitoring.selector"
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
    by: Sequence[str] = (),
    on_progress: Callable[[float], None] = lambda _: None,
) -> Observed:
    """`on_progress` gets the share of the work that is done."""
    span = Span(round(start * 1000), round(end * 1000))
    grouping = FleetSplit(config.monitoring.group_by, tuple(by))
    with naming(str(address)), contextlib.closing(Prometheus(address)) as prometheus:
        watched = _watched(prometheus, config, span)
        choice = _choice(prometheus, config, span, grouping, watched)
        share = 1.0 if not choice.engines else 0.5 if watched else 0.0  # the sidecars' part
        observed = observe_sidecars(
            prometheus,
            config,
            span,
            grouping,
            own_budgets=own_budgets,
            slices=slices,
            left_out=choice.overruled,
            on_progress=lambda done: on_progress(done * share),
        )
        if choice.engines:
            series = EngineSeries(prometheus, config, span, grouping, choice.engines)
            parts = series.read(slices, lambda done: on_progress(share + done * (1 - share)))
            # Two windows cannot have the same labels.
            taken = {labels for labels, window in observed.windows.items()}
            parts = {(*k, ("source", "engines")) if k in taken else k: p for k, p in parts.items()}
            observed = joined([observed, side_by_side(parts).noting(*series.notes)])
        if not observed.report.models:
            raise UnreadableError((choice.engines and series.problem) or _NO_SERIES)
    warnings = (f"Prometheus warns: {text}." for text in sorted(prometheus.warnings))
    unused = [name for name in by if not any(name in dict(labels) for labels in observed.windows)]
    lacking = (f"No series has the label {name!r}, so --by {name} did nothing." for name in unused)
    report = _of_fleet(observed.report, start, end)
    return replace(observed, report=report).noting(*choice.notes, *lacking, *warnings)


def _watched(prometheus: Prometheus, config: Config, span: Span) -> list[Watched]:
    info = selecting(c.ENGINE_INFO, config.monitoring.selector)
    found = prometheus.series(f"last_over_time({info}[{span.survey.step_ms}ms])", span.survey)
    return [(labels, {index for index, _ in values}) for labels, values in found]


def _choice(
    prometheus: Prometheus, config: Config, span: Span, grouping: FleetSplit, watched: list[Watched]
) -> SourceChoice:
    survey = span.survey
    try:
        engines = find_engines(prometheus, config.monitoring.selector, survey, grouping.group_by)
    except UnreadableError as error:
        if not watched:
            raise
        return SourceChoice(notes=[f"Engines that have no sidecar are left out: {error}."])
    window = {i for i in range(survey.points) if survey.time(i) * 1000 > span.start_ms}
    return choose_sources(engines, watched, grouping.group_by, window)


def _as_last_seen(model: ModelReport, end: float) -> ModelReport:
    """An incident of pods that are long gone is not still going on."""
    if not model.ongoing or (unseen := end - model.timeline[-1].end) <= BRIDGE_MS / 1000:
        return model
    note = (
        f"The series stop {duration(unseen)} before the end of the window, in the middle of an "
        "incident. It may have lasted longer than is shown."
    )
    incidents = [replace(incident, is_ongoing=False) for incident in model.incidents or ()]
    return replace(model, incidents=incidents, notes=[*model.notes, note])


def _of_fleet(report: Report, start: float, end: float) -> Report:
    models = with_whole_paths([_as_last_seen(model, end) for model in report.models])
    return replace(
        report,
        # In a large fleet, what is over budget must not scroll by among the rest.
        models=sorted(models, key=lambda model: not model.verdict.is_bad),
        start=start,
        end=end,
        engines={name: s for name, s in report.engines.items() if s.state is not State.READY},
        cold_starts=[start for start in report.cold_starts if start.ready_at <= end],
    )
