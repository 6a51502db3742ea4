"""How values probably lie inside one bucket, going by the counts around it or by two moments."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

FORGOTTEN = 0.01  # a count that has faded below this is empty
# Counts that fall by the first factor and then rise by the second have reached another peak.
FALL, RISE = 0.7, 1.5
# How far the mean may be from the guess, as shares of an even spread's variance: between well
# filled neighbours, and in addition beside an empty one.
DOUBT_ON_A_SLOPE, DOUBT_ALONE = 0.02, 0.6
_NORMAL = NormalDist()


class Guess(NamedTuple):
    mean: float
    variance: float  # of the values
    doubt: float  # the variance of that mean

    def variance_at(self, mean: float, low: float, high: float) -> float:
        """A peak nearer to an edge must be narrower, or more of it would have crossed."""
        margin = (high - low) / 1000
        mean = min(max(mean, low + margin), high - margin)
        room = min(math.log(edge / mean) / math.log(edge / self.mean) for edge in (low, high))
        return self.variance * (room * mean / self.mean) ** 2


def guess(bounds: Sequence[float], counts: Sequence[float]) -> dict[int, Guess]:
    """For each filled bucket that has a finite width."""
    edges = list(pairwise((0.0, *bounds)))
    densities = [
        count / math.log(high / low) if count and 0 < low < high < math.inf else count
        for count, (low, high) in zip(counts, edges, strict=True)
    ]
    return {
        index: _guess(low, high, counts, densities, index)
        for index, (low, high) in enumerate(edges)
        if counts[index] and low < high < math.inf
    }


def _guess(
    low: float, high: float, counts: Sequence[float], densities: list[float], index: int
) -> Guess:
    """From the lognormal that leaves as much of the bucket's peak on each side as was counted."""
    even = (high - low) ** 2 / 12
    if not 0 < low < 0.99 * high:  # it has no logarithm, or is too thin to have a slope
        return Guess((low + high) / 2, even, even)
    sides = min(densities[index - 1], densities[index + 1])
    isolation = max(1 - sides / (densities[index] + 1), 0.0)
    doubt = even * (DOUBT_ON_A_SLOPE + DOUBT_ALONE * isolation**2)

    below, above = (_rest_of_peak(counts, densities, index, step) for step in (-1, 1))
    peak = below + counts[index] + above
    start, end = _edge_score(below, peak), -_edge_score(above, peak)
    width = math.log(high / low)
    if end - start < width / 2:  # too flat a part of the peak to tell its slope
        return Guess((high - low) / width, even, doubt)
    sigma = width / (end - start)
    median = low * math.exp(-start * sigma)
    mass, first, second = (
        median**power
        * math.exp((power * sigma) ** 2 / 2)
        * (_cdf(end - power * sigma) - _cdf(start - power * sigma))
        for power in range(3)
    )
    return Guess(first / mass, second / mass - (first / mass) ** 2, doubt)


def _cdf(score: float) -> float:
    return math.erfc(-score / math.sqrt(2)) / 2  # unlike erf, it is precise far below 0


def _edge_score(beyond: float, peak: float) -> float:
    """In standard deviations. An edge that nothing crossed is taken to be one further out."""
    return _NORMAL.inv_cdf((beyond + 0.5) / (peak + 1)) - 1 / (1 + beyond) ** 2


def _rest_of_peak(counts: Sequence[float], densities: list[float], index: int, step: int) -> float:
    """The values on one side of a bucket, as far as a gap or a valley."""
    values, has_fallen, last = 0.0, False, densities[index]
    while 0 <= (index := index + step) < len(counts) and counts[index] > FORGOTTEN:
        density = densities[index]
        if has_fallen and density > RISE * last:
            break
        has_fallen |= density < FALL * last
        values, last = values + counts[index], density
    return values


def share_over(threshold: float, low: float, high: float, mean: float, variance: float) -> float:
    """Of a beta distribution over the bucket: a peak, a slope or a heap at each end."""
    width = high - low
    centre = min(max((mean - low) / width, 1e-4), 1 - 1e-4)
    sharpness = centre * (1 - centre) / max(variance / width**2, 1e-9) - 1
    sharpness = min(max(sharpness, 0.05), 2000)
    return _beta_cdf((high - threshold) / width, (1 - centre) * sharpness, centre * sharpness)


def _beta_cdf(x: float, a: float, b: float) -> float:
    """By its hypergeometric series, from the end at which the terms only shrink."""
    flipped = x > (a + 1) / (a + b + 2)
    if flipped:
        x, a, b = 1 - x, b, a
    if x <= 0:
        return float(flipped)
    scale = math.lgamma(a + b) - math.lgamma(a + 1) - math.lgamma(b)
    term = series = 1.0
    for n in range(500):
        term *= x * (a + b + n) / (a + 1 + n)
        series += term
        if term < 1e-5 * series:
            break
    part = series * math.exp(scale + a * math.log(x) + b * math.log1p(-x))
    return 1 - part if flipped else part
