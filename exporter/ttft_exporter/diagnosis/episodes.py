"""Tells apart the incidents of one window, and picks the one that the verdict is about."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ttft_exporter.accounting.workload import Work
from ttft_exporter.diagnosis.incidents import MIN_BLAMED_BREACHES
from ttft_exporter.diagnosis.stretches import Slice

# Slices with over this share of breaches are one incident, unless a calm this long lies between.
BAD_SHARE, CALM_SECONDS = 0.1, 180.0
ONGOING_SECONDS = 60.0


class Episode(NamedTuple):
    calm_from: float  # the end of the one before
    began: float
    until: float
    is_ongoing: bool


def one_of_several(window: Sequence[Slice], is_queueing: bool) -> Episode | None:
    """The one that is going on, or else the largest. None unless there are several."""
    runs: list[list[Slice]] = []
    for piece in window:
        is_bad = (piece.whole.ratio(Work.BREACHES, Work.JUDGED) or 0) > BAD_SHARE
        if is_bad or (is_queueing and piece is window[-1]):
            if not runs or piece.start - runs[-1][-1].end >= CALM_SECONDS:
                runs.append([])
            runs[-1].append(piece)
    real = [run for run in runs if _breaches(run) >= MIN_BLAMED_BREACHES]
    if is_queueing and runs and runs[-1] not in real:
        real.append(runs[-1])
    if len(real) < 2:
        return None
    is_ongoing = window[-1].end - real[-1][-1].end <= ONGOING_SECONDS
    index = len(real) - 1 if is_ongoing else max(range(len(real)), key=lambda i: _breaches(real[i]))
    # Requests are split when they finish, so some of each calm goes with the incident before it.
    return Episode(
        real[index - 1][-1].end + CALM_SECONDS / 3 if index else -math.inf,
        real[index][0].start,
        math.inf if is_ongoing else real[index][-1].end + CALM_SECONDS / 3,
        is_ongoing,
    )


def _breaches(run: Sequence[Slice]) -> float:
    return sum(piece.whole.get(Work.BREACHES, 0) for piece in run)
