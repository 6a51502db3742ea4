"""Finds where a rate or a share moved to another level and stayed there."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

# Standard errors. The best of a hundred places is tried, so chance alone reaches three.
SURE = 5.0
# A level that lasts less than this is a burst.
LEAST_SAMPLES, LEAST_SECONDS = 3, 10.0


class Portion(NamedTuple):
    """So much `amount` for so much `per`, such as requests and seconds, from `start` to `end`."""

    start: float
    end: float
    amount: float
    per: float


class Shift(NamedTuple):
    at: float
    before: float
    after: float


def find_shifts(
    portions: Sequence[Portion], is_marked: Callable[[float, float], bool], *, is_count: bool
) -> list[Shift]:
    """Cuts the series where its two sides differ most, and each side again.

    `is_marked` says whether two levels are far enough apart to tell of.
    """
    portions = [portion for portion in portions if portion.per > 0]
    amounts = [0.0, *itertools.accumulate(portion.amount for portion in portions)]
    pers = [0.0, *itertools.accumulate(portion.per for portion in portions)]

    def level(first: int, last: int) -> float:
        return (amounts[last] - amounts[first]) / (pers[last] - pers[first])

    def contrast(first: int, cut: int, last: int) -> float:
        left, right = pers[cut] - pers[first], pers[last] - pers[cut]
        return (level(first, cut) - level(cut, last)) ** 2 * left * right / (left + right)

    def lasts(first: int, last: int) -> bool:
        seconds = portions[last - 1].end - portions[first].start
        return last - first >= LEAST_SAMPLES and seconds >= LEAST_SECONDS

    def cuts(first: int, last: int) -> list[int]:
        places = [n for n in range(first + 1, last) if lasts(first, n) and lasts(n, last)]
        if not places:
            return []
        cut = max(places, key=lambda n: contrast(first, n, last))
        noise = _noise(portions[first:cut], portions[cut:last])
        # Independent arrivals vary by their mean at least, however even a short sample looks.
        noise = max(noise, level(first, last) * is_count)
        if contrast(first, cut, last) <= SURE**2 * noise:
            return []
        return [*cuts(first, cut), cut, *cuts(cut, last)]

    edges = [0, *cuts(0, len(portions)), len(portions)]
    while True:
        around = list(zip(edges, edges[1:], edges[2:], strict=False))
        slight = [(a, b, c) for a, b, c in around if not is_marked(level(a, b), level(b, c))]
        if not slight:
            return [Shift(portions[b].start, level(a, b), level(b, c)) for a, b, c in around]
        edges.remove(min(slight, key=lambda three: contrast(*three))[1])


def _noise(*sides: Sequence[Portion]) -> float:
    """The variance for one of `per`. Neighbours tell it, since another shift hardly moves them."""
    squares = [
        (a.amount / a.per - b.amount / b.per) ** 2 * a.per * b.per / (a.per + b.per)
        for side in sides
        for a, b in itertools.pairwise(side)
    ]
    # A variance from few neighbours can be far too low.
    return math.fsum(squares) / len(squares) * (1 + 8 / len(squares))
