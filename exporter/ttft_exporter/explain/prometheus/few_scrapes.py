"""Takes back a limit that a few scrapes cannot prove.

A GPU that is too slow fills the slots and the cache too. It takes many scrapes to learn what a step
costs and so rule that out, unless the engine spent little of its time on prompts.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from ttft_exporter.diagnosis.advice import Cause, Proviso, advise
from ttft_exporter.diagnosis.episodes import Episode
from ttft_exporter.diagnosis.moments import Moment
from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.diagnosis.review.days import review
from ttft_exporter.model.phases import Phase

ENOUGH_SCRAPES = 8
FEW_PROMPTS = 0.5  # being computed at once on a replica, on average
_OR_THE_GPU = {Cause.SLOTS_FULL: Proviso.SLOTS_AND_GPU, Cause.KV_CACHE_FULL: Proviso.MEMORY_AND_GPU}


def without_unproven_limits(model: ModelReport) -> ModelReport:
    incidents = [_checked(incident, model) for incident in model.incidents or ()]
    verdict, (start, end) = model.verdict, model.worst_stretch or (-math.inf, math.inf)
    pairs = zip(model.incidents or (), incidents, strict=True)
    own = [
        new
        for old, new in pairs
        if old.cause is verdict.cause and old.start < end and old.end > start
    ]
    if own:
        remedy = None if any(incident.cause for incident in own) else own[0].remedy
    else:
        moments = [m for m in model.timeline if m.start < end and m.end > start]
        remedy = _instead(verdict.cause, moments, verdict.replicas, model)
    if remedy and verdict.cause:
        advice = verdict.advice.replace(verdict.remedy, remedy)
        model = replace(model, verdict=replace(verdict, cause=None, remedy=remedy, advice=advice))
    if model.review and (again := review(model.timeline, (), incidents, model.budget)):
        model = replace(model, review=replace(model.review, spending=again.spending))
    return replace(model, incidents=incidents) if incidents else model


def _checked(incident: Episode, model: ModelReport) -> Episode:
    remedy = _instead(incident.cause, incident.moments_of(model.timeline), incident.replicas, model)
    return replace(incident, cause=None, remedy=remedy) if remedy else incident


def _instead(
    cause: Cause | None, moments: Sequence[Moment], blamed: Sequence[str], model: ModelReport
) -> str | None:
    """The advice that allows for both, or None if the cause stands."""
    if cause is None or cause not in _OR_THE_GPU or len(moments) >= ENOUGH_SCRAPES:
        return None
    seconds = sum(moment.seconds for moment in moments) * (len(blamed or model.replicas) or 1)
    prefill = sum(moment.split.phases.get(Phase.PREFILL, 0) for moment in moments)
    if 0 < prefill < FEW_PROMPTS * seconds:
        return None
    return advise(Phase.QUEUE, None, model.gauges.engine, _OR_THE_GPU[cause])
