"""Runs one drawn incident past the product, and marks its verdict."""

from typing import NamedTuple

from harness.interventions.evidence import false_sentences
from harness.interventions.incidents import Incident, draw
from harness.interventions.runs import run
from harness.interventions.truth import Truth, watch


class Score(NamedTuple):
    incident: Incident
    kind: str  # the least change that ends it
    cause: str | None
    mark: str  # right, wrong or none
    sentences: int
    false: list


def score(seed):
    """None if this seed's service has no incident."""
    truth = Truth(draw(seed))
    if not truth.is_incident:
        return None
    watched = run(truth.incident, is_watched=True)
    return score_report(truth, watched, watch(watched))


def score_report(truth, watched, report):
    verdict = report.verdict
    mark = "none" if not verdict.cause else "right" if truth.bears_out(verdict) else "wrong"
    false = false_sentences(truth, watched, report)
    return Score(truth.incident, truth.kind, verdict.cause, mark, len(verdict.evidence), false)
