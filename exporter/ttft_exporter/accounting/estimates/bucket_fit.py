"""Learns the mean and the variance of the values inside each bucket, from many polls.

A poll's sum is each bucket's count times that bucket's mean, plus noise. The counts vary from poll
to poll, so least squares tells the means apart, and the size of the noise gives the variances.
Both start from a guess, which counts for less as polls add up.
"""

from collections.abc import Mapping, Sequence
from operator import mul
from typing import NamedTuple

from ttft_exporter.accounting.estimates.shapes import Guess
from ttft_exporter.model.readings import Histogram
from ttft_exporter.model.sums import Sums

GUESSED_VARIANCE_POLLS = 1.5  # a guessed variance counts for as much as this many polls
LEAST_VARIANCE = 1 / 30  # of the guessed one, since a few polls can agree by chance


class Fitted(NamedTuple):
    """One value of the wanted bucket, given the sum of the poll that it came in."""

    mean: float
    variance: float
    miss: float  # that sum less the predicted one, in standard deviations


class BucketFit:
    def __init__(self) -> None:
        # The normal equations, by bucket, with each poll weighted by one over its noise.
        self._products: dict[int, Sums[int]] = {}
        self._totals: Sums[int] = Sums()
        self._variances: Sums[int] = Sums()  # each times its weight
        self._weights: Sums[int] = Sums()
        self._kept = 1.0

    def fade(self, kept: float) -> None:
        """Takes effect in the next update, so that it costs nothing until then."""
        self._kept *= kept

    def update(self, poll: Histogram, guesses: Mapping[int, Guess], wanted: int) -> Fitted:
        """There is a guess for each of the poll's filled buckets. Those with none are forgotten."""
        self._keep_only(guesses)
        buckets, at = list(guesses), list(guesses).index(wanted)
        counts = [poll.counts[bucket] for bucket in buckets]
        precision = [list(self._products[bucket].values()) for bucket in buckets]
        for row, guess in enumerate(guesses.values()):
            precision[row][row] += 1 / guess.doubt
        doubts = _inverse(precision)
        pulls = [self._totals[b] + guess.mean / guess.doubt for b, guess in guesses.items()]
        means = [_dot(row, pulls) for row in doubts]
        gains = [_dot(row, counts) for row in doubts]
        error, doubt = poll.total - _dot(counts, means), _dot(counts, gains)

        guessed = [guess.variance for guess in guesses.values()]
        mean = means[at] + gains[at] * error / (doubt + _dot(counts, guessed))
        guessed[at] = guesses[wanted].variance_at(mean, *poll.edges(wanted))
        variances = list(map(self._variance, buckets, guessed))
        noise = _dot(counts, variances)
        spread = noise + doubt

        for bucket, count, variance in zip(buckets, counts, variances, strict=True):
            if count:
                self._products[bucket].merge(dict(zip(buckets, counts, strict=True)), count / noise)
                self._totals[bucket] += count * poll.total / noise
                # A bucket's variance is learned from the polls whose noise is mostly its own.
                share = count * variance / spread
                self._variances[bucket] += variance * share * (share + error**2 / spread - 1)
                self._weights[bucket] += share**2

        shared = variances[at] + gains[at]  # the covariance of one value with the sum
        return Fitted(
            means[at] + shared * error / spread,
            variances[at] + doubts[at][at] - shared**2 / spread,
            error / spread**0.5,
        )

    def _variance(self, bucket: int, guessed: float) -> float:
        weighted = self._variances[bucket] + GUESSED_VARIANCE_POLLS * guessed
        learned = weighted / (self._weights[bucket] + GUESSED_VARIANCE_POLLS)
        return max(learned, LEAST_VARIANCE * guessed)

    def _keep_only(self, buckets: Mapping[int, object]) -> None:
        kept, self._kept = self._kept, 1.0

        def faded(sums: Mapping[int, float]) -> Sums[int]:
            return Sums({bucket: kept * sums.get(bucket, 0.0) for bucket in buckets})

        self._products = {bucket: faded(self._products.get(bucket, {})) for bucket in buckets}
        self._totals, self._variances = faded(self._totals), faded(self._variances)
        self._weights = faded(self._weights)


def _dot(left: Sequence[float], right: Sequence[float]) -> float:
    product: float = sum(map(mul, left, right))
    return product


def _inverse(rows: list[list[float]]) -> list[list[float]]:
    """Gauss-Jordan in place. The matrix is positive definite, so it needs no pivoting."""
    for k in range(len(rows)):
        pivot, rows[k][k] = rows[k][k], 1.0
        rows[k] = scaled = [cell / pivot for cell in rows[k]]
        for index, row in enumerate(rows):
            if index != k and (factor := row[k]):
                row[k] = 0.0
                rows[index] = [a - factor * b for a, b in zip(row, scaled, strict=True)]
    return rows
