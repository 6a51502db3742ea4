"""A long window is read too coarsely to learn an engine from, so its peak is read again."""

from collections.abc import Callable
from dataclasses import replace

from ttft_exporter.accounting.history import Subject
from ttft_exporter.capacity.fleet import Logs
from ttft_exporter.capacity.outlook import Outlook
from ttft_exporter.capacity.watched import LONGEST_POLL_SECONDS
from ttft_exporter.diagnosis.planning.coarse_ticks import ticks_of_slices
from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.diagnosis.review.days import peak_load
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.explain.observed import Observed
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.readings import Pool
from ttft_exporter.series.resolution import MINUTE_MS, Span

UP_TO_THE_PEAK_MS = 30 * MINUTE_MS
_OTHER_BUDGETS = "The sidecars estimate it only for their own budgets."
_NO_REQUESTS = "No request was judged in the half hour up to it."

Reread = Callable[[Pool, Span], Window]  # raises UnreadableError


def with_peaks(observed: Observed, reread: Reread) -> Observed:
    """A day's report gets the capacity at its peak, and a plan gets the polls of that time."""
    whole, models, closer = observed.windows[()], [], dict[Pool, Window]()
    for model in observed.report.models:
        is_coarse = any(m.end - m.start > LONGEST_POLL_SECONDS for m in model.timeline)
        is_wanted = model.vantage == "engine" and (model.review or is_coarse)
        if is_wanted and (peak := peak_load(model.timeline)):
            end_ms = round(peak.end * 1000)
            try:
                closer[model.pool] = reread(model.pool, Span(end_ms - UP_TO_THE_PEAK_MS, end_ms))
                model = _with_capacity(model, closer[model.pool])
            except UnreadableError as error:
                model = _with_outlook(model, Outlook(declined=f"It was not read: {error}."))
        models.append(model)

    def ticks(pool: Pool) -> Logs:
        window = closer.get(pool, whole)
        return window.ticks(pool) if window.ticks else ticks_of_slices(window, pool)

    return Observed(replace(observed.report, models=models), {(): replace(whole, ticks=ticks)})


def _with_capacity(model: ModelReport, then: Window) -> ModelReport:
    if not model.review:
        return model
    if not then.assess:
        return _with_outlook(model, Outlook(declined=_OTHER_BUDGETS))
    return _with_outlook(model, then.sized_model(Subject(model.pool)).outlook)


def _with_outlook(model: ModelReport, outlook: Outlook) -> ModelReport:
    if not (model.review and (peak := model.review.peak)):
        return model
    declined = "" if outlook.headroom else outlook.declined or _NO_REQUESTS
    headroom = outlook.headroom and replace(outlook.headroom, offered=peak.per_second)
    peak = replace(peak, headroom=headroom, declined=declined)
    return replace(model, review=replace(model.review, peak=peak))
