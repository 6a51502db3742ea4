"""Quantiles in constant memory, each with the range that the engine's buckets and sums allow."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Self

from ttft_exporter.model.sums import Sums

_BINS_PER_E = 40  # each bin is 2.5% wide
_SMALLEST = 1e-5


def fine_bin(seconds: float) -> int:
    return math.floor(math.log(seconds if seconds > _SMALLEST else _SMALLEST) * _BINS_PER_E)


class Quantiles:
    """A negative number of requests takes back what was added before."""

    def __init__(self) -> None:
        self._requests: Sums[int] = Sums()
        self._seconds: Sums[int] = Sums()
        self._at_least: Sums[int] = Sums()
        self._at_most: Sums[int] = Sums()

    @property
    def count(self) -> float:
        return sum(self._requests.values())

    def add(self, seconds: float, requests: int) -> None:
        self._requests.add(index := fine_bin(seconds), requests)
        self._seconds.add(index, seconds * requests)

    def add_range(self, least: float, most: float, requests: int) -> None:
        self._at_least.add(fine_bin(least), requests)
        self._at_most.add(fine_bin(most), requests)

    def add_exact(self, times: Iterable[float]) -> None:
        by_bin = defaultdict(list)
        for seconds in times:
            by_bin[fine_bin(seconds)].append(seconds)
        for index, like in by_bin.items():
            self._seconds.add(index, sum(like))
            for requests in (self._requests, self._at_least, self._at_most):
                requests.add(index, len(like))

    def merge(self, other: Self) -> None:
        self._requests.merge(other._requests)
        self._seconds.merge(other._seconds)
        self._at_least.merge(other._at_least)
        self._at_most.merge(other._at_most)

    def estimate(self, share: float) -> float | None:
        if self.count < 1:
            return None
        return _quantile(self._requests, share, lambda i: self._seconds[i] / self._requests[i])

    def bounds(self, share: float) -> tuple[float, float]:
        return (
            _quantile(self._at_least, share, lambda i: math.exp(i / _BINS_PER_E)),
            _quantile(self._at_most, share, lambda i: math.exp((i + 1) / _BINS_PER_E)),
        )


def _quantile(requests: Sums[int], share: float, value_of: Callable[[int], float]) -> float:
    """Interpolated between the two nearest ranks."""
    bins = sorted((index, count) for index, count in requests.items() if count > 0)

    def ranked(rank: float) -> float:
        for index, count in bins:
            if (rank := rank - count) < 0:
                return value_of(index)
        return value_of(bins[-1][0])

    rank = share * (sum(count for _, count in bins) - 1)
    below, above = ranked(math.floor(rank)), ranked(math.ceil(rank))
    return max(below + (above - below) * (rank % 1), 0.0)
