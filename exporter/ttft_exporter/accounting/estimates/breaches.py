"""Estimates how many of a poll's first tokens were over a budget that lies inside a bucket.

Earlier polls say where values lie inside that bucket, but only while the traffic is like theirs.
The less a poll looks like them, the more they are forgotten and the poll is placed by itself.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence

from ttft_exporter.accounting.estimates.bucket_fit import BucketFit
from ttft_exporter.accounting.estimates.placement import count_over, likely_over
from ttft_exporter.accounting.estimates.shapes import FORGOTTEN, guess, share_over
from ttft_exporter.model.readings import NO_BUCKETS, Histogram

MEMORY = 0.997  # what is left of the past after each poll: about five minutes of them count
# A misfit of 1 is what chance alone gives. These are the most that still count as steady traffic,
# in the mean of the last ten polls and in a single one.
STEADY_MISFIT, STEADY_MISFIT_ONCE, WORST_MISFIT = 1.5, 10.0, 20.0
# In standard deviations: one sum that is this far off, or several on one side, mean a change.
JUMP, SHIFT = 5.0, 3.5
# Sums whose misses are correlated by more than this from poll to poll are drifting.
DRIFTING = 0.25
# Sums also vary when all requests move together, which says nothing of the spread among them.
# So a learned variance is held to this multiple of what the neighbouring buckets suggest.
WIDEST_WHEN_DRIFTING, WIDEST_WHEN_STEADY = 0.8, 6.0


class BreachEstimator:
    """For one scheduler. It must see every poll, in order."""

    def __init__(self) -> None:
        self._bounds: tuple[float, ...] = NO_BUCKETS
        self._counts: list[float] = []
        self._fit = BucketFit()
        self._misfit = 1.0
        self._misses = _Misses()

    def expected_over(self, poll: Histogram, threshold: float) -> float:
        """Never outside the fewest and the most that the poll allows."""
        if not poll.count:
            return 0
        likeness = self._remember(poll)
        index = bisect_left(poll.bounds, threshold)
        low, high = poll.edges(index)
        if high == threshold or not poll.counts[index]:
            return sum(poll.counts[index + 1 :])
        least, most = poll.total_range()
        if low <= 0 or math.isinf(most) or math.isinf(high) or not least <= poll.total <= most:
            return likely_over(poll, threshold)  # no shape to learn, or a torn sum
        # Polls that leave no doubt are learned from too, or the rest would be a biased sample.
        share = self._share_over(poll, threshold, index, likeness)
        certain, possible = count_over(poll, threshold)
        learned = sum(poll.counts[index + 1 :]) + share * poll.counts[index]
        if likeness < 1:
            learned += (1 - likeness**2) * (likely_over(poll, threshold) - learned)
        return min(max(learned, certain), possible)

    def _remember(self, poll: Histogram) -> float:
        """Returns how like the past the poll's counts are, from 0 to 1."""
        if poll.bounds != self._bounds or not self._counts:
            self._start_from(poll)
            return 1.0
        misfit = _misfit(poll.counts, self._counts)
        self._misfit += (min(misfit, WORST_MISFIT) - self._misfit) / 10
        likeness = 1 / max(self._misfit / STEADY_MISFIT, misfit / STEADY_MISFIT_ONCE, 1)
        kept = MEMORY * likeness
        self._counts = [
            kept * past + count if count or past > FORGOTTEN else 0.0
            for past, count in zip(self._counts, poll.counts, strict=True)
        ]
        self._fit.fade(kept)
        return likeness

    def _start_from(self, poll: Histogram) -> None:
        self._bounds, self._counts, self._fit = poll.bounds, list(poll.counts), BucketFit()
        self._misses.shift = 0.0

    def _share_over(self, poll: Histogram, threshold: float, index: int, likeness: float) -> float:
        for is_first_try in (True, False):
            guesses = guess(self._bounds, self._counts)
            mean, variance, miss = self._fit.update(poll, guesses, index)
            if is_first_try and abs(miss) > JUMP:
                self._start_from(poll)
            else:
                break
        steadiness = likeness**2 / (1 + (self._misses.correlation / DRIFTING) ** 4)
        widest = WIDEST_WHEN_DRIFTING + (WIDEST_WHEN_STEADY - WIDEST_WHEN_DRIFTING) * steadiness
        self._misses.add(miss)
        self._fit.fade(1 / max(abs(self._misses.shift) / SHIFT, 1) ** 2)
        low, high = poll.edges(index)
        variance = min(variance, widest * guesses[index].variance_at(mean, low, high))
        return share_over(threshold, low, high, mean, variance)


class _Misses:
    """How recent sums differed from the predicted ones, in standard deviations."""

    def __init__(self) -> None:
        self.shift = 0.0  # of the last five or so, scaled so that chance alone gives 1
        self._last = self._products = self._squares = 0.0

    @property
    def correlation(self) -> float:
        """Of each with the one before, over the last thirty or so. A few show none."""
        return max(self._products, 0.0) / (self._squares + 5)

    def add(self, miss: float) -> None:
        self.shift = 0.8 * self.shift + 0.6 * miss
        self._products = 0.97 * self._products + miss * self._last
        self._squares = 0.97 * self._squares + miss**2
        self._last = miss


def _misfit(counts: Sequence[int], past: Sequence[float]) -> float:
    """Chi-squared for each degree of freedom, on square roots so that rare buckets are calm."""
    requests, remembered = sum(counts), sum(past)
    squares = buckets = 0.0
    for count, before in zip(counts, past, strict=True):
        if count or before:
            usual = before * requests / remembered
            squares += 4 * (math.sqrt(count + 3 / 8) - math.sqrt(usual + 3 / 8)) ** 2
            buckets += min((count + usual) / 2, 1)
    return squares * remembered / (remembered + requests) / max(buckets - 1, 1)


def expected_among(
    rest: Histogram, polls: Sequence[Histogram], expected: float, threshold: float
) -> float:
    """For a part of some polls' values: of those in doubt, the same share as in the whole."""
    wholes = [_by_buckets(poll, threshold) for poll in polls]
    above, in_doubt = (sum(column) for column in zip(*wholes, strict=True))
    if not in_doubt or rest.bounds != polls[0].bounds:
        return likely_over(rest, threshold)
    share = (expected - above) / in_doubt
    above, in_doubt = _by_buckets(rest, threshold)
    certain, possible = count_over(rest, threshold)
    return float(min(max(above + share * in_doubt, certain), possible))


def _by_buckets(poll: Histogram, threshold: float) -> tuple[int, int]:
    """The values in buckets above the threshold, and in one that straddles it."""
    index = bisect_left(poll.bounds, threshold)
    return sum(poll.counts[index + 1 :]), poll.counts[index] * (poll.bounds[index] > threshold)


class Rounding:
    """Makes whole requests of expected ones, and carries the remainder so that none is lost."""

    def __init__(self) -> None:
        self._carried = 0.5

    def whole(self, expected: float) -> int:
        requests, part = divmod(expected, 1)
        extra, self._carried = divmod(self._carried + part, 1)
        return int(requests + extra)
