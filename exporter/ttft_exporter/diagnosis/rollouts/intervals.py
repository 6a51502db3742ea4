"""How far chance could have moved a figure, found by leaving out each block of time in turn."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple, TypeVar

CONFIDENCE = 0.95
MIN_BLOCKS = 4
_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)

T = TypeVar("T")


class Effect(NamedTuple):
    """An estimate, and its interval."""

    estimate: float
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    def mapped(self, rising: Callable[[float], float]) -> "Effect":
        return Effect(*map(rising, self))

    def widened(self, below: float, above: float | None = None) -> "Effect":
        """By an error that does not depend on chance; the same on both sides unless told."""
        low = math.hypot(self.estimate - self.low, below)
        high = math.hypot(self.high - self.estimate, below if above is None else above)
        return Effect(self.estimate, self.estimate - low, self.estimate + high)


def measured(
    figure: Callable[[T, T], float | None], before: Sequence[T], after: Sequence[T]
) -> Effect | None:
    """Each side is given whole, and then without each of its blocks.

    None if there are too few blocks, or if the figure cannot do without one of them.
    """
    if min(len(before), len(after)) <= MIN_BLOCKS or (value := figure(before[0], after[0])) is None:
        return None
    variances = by_freedom = 0.0
    for values in (
        [figure(rest, after[0]) for rest in before[1:]],
        [figure(before[0], rest) for rest in after[1:]],
    ):
        if len(known := [each for each in values if each is not None]) < len(values):
            return None
        variances += (variance := jackknife_variance(known))
        by_freedom += variance**2 / (len(known) - 1)
    half = _student(variances**2 / by_freedom) * math.sqrt(variances) if by_freedom else 0.0
    return Effect(value, value - half, value + half)


def log_ratio(before: float | None, after: float | None) -> float | None:
    return math.log(after / before) if before and after and min(before, after) > 0 else None


def jackknife_variance(values: Sequence[float]) -> float:
    mean = fmean(values)
    return (len(values) - 1) * fmean((value - mean) ** 2 for value in values)


def pooled(changes: Iterable[Effect | None]) -> Effect | None:
    """Of separate measurements of one change. If they disagree, the interval covers them all."""
    known = [change.widened(1e-6) for change in changes if change]
    if not known:
        return None
    weights = [change.width**-2 for change in known]
    estimate = fmean([change.estimate for change in known], weights)
    if max(change.low for change in known) > min(change.high for change in known):
        return Effect(estimate, min(c.low for c in known), max(c.high for c in known))
    shares = [
        (weight / sum(weights), change) for weight, change in zip(weights, known, strict=True)
    ]
    below = math.hypot(*(share * (c.estimate - c.low) for share, c in shares))
    above = math.hypot(*(share * (c.high - c.estimate) for share, c in shares))
    return Effect(estimate, estimate - below, estimate + above)


def _student(freedom: float) -> float:
    """Student's quantile, by Cornish and Fisher's series: within 1% from 3 degrees of freedom."""
    z = _Z
    terms = ((z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96)
    third = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    return z + sum(term / freedom**power for power, term in enumerate((*terms, third), 1))
