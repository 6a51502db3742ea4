"""Adds headroom and sized remedies to a report. A model that declines takes nothing from it."""

from collections.abc import Callable
from dataclasses import replace

from ttft_exporter.capacity.outlook import SPARE, Breach, Outlook
from ttft_exporter.capacity.remedies import Lever
from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.diagnosis.sizing import wording
from ttft_exporter.diagnosis.verdict import NOTHING_TO_DO
from ttft_exporter.model.phases import Phase

Assess = Callable[[ModelReport], Outlook | None]

_HARDWARE = frozenset((Lever.REPLICAS, Lever.GPU_SPEED))
_ANY_LIMIT = _HARDWARE | {Lever.SLOTS, Lever.KV_SCALE}
# No remedy may contradict the advice for its cause. The causes that are left out have their own.
_LEVERS = {
    None: _ANY_LIMIT,
    Cause.SLOTS_FULL: _HARDWARE | {Lever.SLOTS},
    Cause.KV_CACHE_FULL: _HARDWARE | {Lever.KV_SCALE},
    Cause.LONG_STEPS: _HARDWARE,
    Cause.DECODE_STARVES_PREFILL: _ANY_LIMIT,
    Cause.LONGER_PROMPTS: _ANY_LIMIT,
    Cause.LOST_CACHE_HITS: _ANY_LIMIT | {Lever.CACHE_HITS},
}
_FOR_CAPACITY = (Phase.OVERHEAD, Phase.QUEUE, Phase.PREFILL)


def breach_in(report: ModelReport) -> Breach | None:
    """The incident that the verdict is about."""
    verdict, timeline = report.verdict, report.timeline
    if not (timeline and (verdict.is_bad or verdict.early or report.ongoing)):
        return None
    largest = max(report.incidents or (), key=lambda e: e.score.breaches, default=None)
    since, until = timeline[0].start, timeline[-1].end
    if episode := report.ongoing or largest:
        # A breach is counted at its first token, and its request came that much earlier.
        since, until = (
            episode.start - report.budget.ttft,
            until if episode.is_ongoing else episode.end,
        )
    has_missed = verdict.is_bad or verdict.early or (episode and round(episode.score.breaches))
    is_for_capacity = has_missed and verdict.phase in _FOR_CAPACITY and not verdict.replicas
    return Breach(
        since, until, _LEVERS.get(verdict.cause, frozenset()) if is_for_capacity else frozenset()
    )


def with_outlook(report: ModelReport, outlook: Outlook | None) -> ModelReport:
    if outlook is None:
        return report
    verdict, engine, headroom = report.verdict, report.gauges.engine, outlook.headroom
    advice = verdict.advice
    if headroom and headroom.ratio < SPARE and not breach_in(report):
        advice = f"{advice.replace(NOTHING_TO_DO, 'The budget holds.')} {wording.warning(headroom)}"
    if said := outlook.sidecars_say:
        advice = f"{advice.replace(said, '').rstrip()} {said}"
    if outlook.remedies:
        advice = f"{advice} {wording.first_remedies(outlook, engine)}"
    figures = {"capacity": headroom, "remedies": outlook.remedies}
    return replace(
        report,
        outlook=outlook,
        verdict=replace(verdict, advice=advice.strip()),
        estimated=[*report.estimated, *(name for name, figure in figures.items() if figure)],
    )
