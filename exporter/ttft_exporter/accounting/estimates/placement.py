"""Estimates the single values behind a histogram from its buckets and its sum.

One poll's increase holds few requests, so the sum says far more than the buckets do: it fixes a
lone value exactly. For several, each bucket's density is tilted exponentially, by one common
slope, until the sum is met. That is the assumption that adds least (maximum entropy).
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ttft_exporter.model.readings import Histogram

MAX_POINTS_PER_BUCKET, FEW_POINTS_PER_BUCKET = 12, 4
# Values with no neighbours in the next bucket sit closer together than an even spread would.
SPREAD_BY_NEIGHBOURS = (0.35, 0.7, 1.0)
EMPTY_BUCKET = 0.02  # stands in for a count of 0, which has no logarithm


class Point(NamedTuple):
    value: float
    requests: int


class _Bucket(NamedTuple):
    low: float
    width: float
    requests: int
    spread: float
    lean: float


@lru_cache(maxsize=16)  # a step's first tokens are placed for several purposes
def place(histogram: Histogram, per_bucket: int = MAX_POINTS_PER_BUCKET) -> tuple[Point, ...]:
    """In ascending order. They keep each bucket's count, and the sum where the buckets allow."""
    count = histogram.count
    if count <= 0:
        return ()
    least, most = histogram.total_range()
    total = min(max(histogram.total, least), most)
    if count == 1 or len(histogram.bounds) == 1:
        return (Point(total / count, count),)
    buckets = _filled_buckets(histogram, total - least)
    slope = _slope(buckets, total - least)
    return tuple(point for bucket in buckets for point in _spread(bucket, slope, per_bucket))


def recount(histogram: Histogram, ladder: tuple[float, ...], *, finely: bool) -> dict[int, int]:
    """The counts in another ladder's buckets, by index. Values are placed only if they must be."""
    counts: dict[int, int] = {}
    homes = _homes(histogram.bounds, ladder)
    moved = [(homes[index], count) for index, count in enumerate(histogram.counts) if count]
    if any(home < 0 for home, _ in moved):
        points = place(histogram) if finely else place(histogram, FEW_POINTS_PER_BUCKET)
        moved = [(bisect_left(ladder, value), requests) for value, requests in points]
    for home, count in moved:
        counts[home] = counts.get(home, 0) + count
    return counts


@lru_cache(maxsize=64)
def _homes(bounds: tuple[float, ...], ladder: tuple[float, ...]) -> list[int]:
    """For each bucket, the one of the ladder that holds all of it, or -1."""
    homes = [bisect_left(ladder, bound) for bound in bounds]
    lows = [bisect_right(ladder, bound) for bound in (0.0, *bounds[:-1])]
    return [home if home == low else -1 for home, low in zip(homes, lows, strict=True)]


def count_over(histogram: Histogram, threshold: float) -> tuple[int, int]:
    """The fewest and the most values that can be above the threshold, given buckets and sum."""
    above, within, low, high = 0, 0, 0.0, 0.0
    others_least = others_most = 0.0
    for index, count in enumerate(histogram.counts):
        if not count:
            continue
        bottom, top = histogram.edges(index)
        if bottom < threshold < top:
            within, low, high = count, bottom, top
            continue
        above += count if bottom >= threshold else 0
        others_least += count * bottom
        others_most += count * top
    if not within:
        return above, above
    least, most = histogram.total_range()
    if not least <= histogram.total <= most:  # torn: the sum proves nothing
        return above, above + within
    noise = 1e-6  # the sum is a difference of two large floats
    excess = histogram.total - others_most - within * threshold - noise
    fewest = max(math.ceil(excess / (high - threshold)), 1) if excess > 0 else 0
    room = histogram.total - others_least - within * low - noise
    most_over = max(math.floor(room / (threshold - low)), 0)
    return above + min(fewest, within), above + min(max(most_over, fewest), within)


def envelope(histogram: Histogram) -> Iterator[tuple[float, float, int]]:
    """The least and the most that the values can be, rank by rank, and for how many of them."""
    least, most = histogram.total_range()
    total = histogram.total
    for index, count in enumerate(histogram.counts):
        low, high = histogram.edges(index)
        for start, end in _groups(count):
            # A value is lowest when all above it are as high as can be, and the other way round.
            floor = high - (most - total) / (start + 1) if math.isfinite(most) else low
            ceiling = low + (total - least) / (count - end + 1)
            if histogram.count == 1:
                floor = ceiling
            yield min(max(floor, low), high), max(min(ceiling, high), low), end - start


def likely_over(histogram: Histogram, threshold: float) -> int:
    fewest, most = count_over(histogram, threshold)
    if fewest == most:
        return fewest
    placed = sum(point.requests for point in place(histogram) if point.value > threshold)
    return min(max(placed, fewest), most)


def _filled_buckets(histogram: Histogram, surplus: float) -> list[_Bucket]:
    counts = histogram.counts
    buckets = []
    for index, count in enumerate(counts):
        if count:
            low, high = histogram.edges(index)
            width = max(low, 2 * surplus / count) if math.isinf(high) else high - low
            neighbours = (index > 0 and counts[index - 1] > 0) + any(counts[index + 1 : index + 2])
            spread = SPREAD_BY_NEIGHBOURS[neighbours]
            lean = _lean(histogram, index) if neighbours else 0.0
            buckets.append(_Bucket(low, width, count, spread, lean))
    return buckets


def _lean(histogram: Histogram, index: int) -> float:
    """How the log of the density changes across a bucket, going by those on either side."""
    finite = len(histogram.bounds) - 2
    if not 0 < index <= finite or histogram.bounds[index - 1] <= 0:
        return 0.0

    def centre_and_log_density(bucket: int) -> tuple[float, float]:
        low, high = histogram.edges(bucket)
        return (low + high) / 2, math.log((histogram.counts[bucket] + EMPTY_BUCKET) / (high - low))

    left, on_left = centre_and_log_density(index - 1)
    right, on_right = centre_and_log_density(min(index + 1, finite))
    low, high = histogram.edges(index)
    return (on_right - on_left) / (right - left) * (high - low)


def _mean_position(tilt: float) -> float:
    """The mean on [0, 1] of a density proportional to exp(tilt * x)."""
    if abs(tilt) < 1e-4:
        return 0.5 + tilt / 12
    if tilt < 0:
        return 1 - _mean_position(-tilt)
    return -1 / math.expm1(-tilt) - 1 / tilt


def _quantile_position(tilt: float, share: float) -> float:
    if abs(tilt) < 1e-4:
        return share
    if tilt > 0:
        return 1 - _quantile_position(-tilt, 1 - share)
    return math.log1p(share * math.expm1(tilt)) / tilt


def _spread_of_position(tilt: float) -> float:
    """Its variance, which is also how fast that mean moves with the tilt."""
    if abs(tilt) < 1e-2:
        return 1 / 12
    return 1 / tilt**2 - (0.25 / math.sinh(tilt / 2) ** 2 if abs(tilt) < 100 else 0.0)


def _slope(buckets: list[_Bucket], surplus: float) -> float:
    """Newton's method on asinh(slope), since the slope spans many orders of magnitude either way.

    A step that leaves the bracket is replaced by bisection.
    """
    low, high, guess = -25.0, 25.0, 0.0
    for _ in range(40):
        slope, excess, rise = math.sinh(guess), -surplus, 0.0
        for _, width, requests, _, lean in buckets:
            tilt = lean + slope * width
            excess += requests * width * _mean_position(tilt)
            rise += requests * width * width * _spread_of_position(tilt)
        if abs(excess) <= 1e-10 * surplus:
            break
        low, high = (guess, high) if excess < 0 else (low, guess)
        newton = math.asinh(slope - excess / rise) if rise > 0 else low
        guess = newton if low < newton < high else (low + high) / 2
    return math.sinh(guess)


@lru_cache(maxsize=1024)
def _groups(count: int, most: int = MAX_POINTS_PER_BUCKET) -> list[tuple[int, int]]:
    """Cuts a bucket's ranks into a few even ranges."""
    groups = min(count, most)
    return [(count * group // groups, count * (group + 1) // groups) for group in range(groups)]


def _spread(bucket: _Bucket, slope: float, most_points: int) -> list[Point]:
    tilt = bucket.lean + slope * bucket.width
    mean = _mean_position(tilt)
    if bucket.requests == 1:
        return [Point(bucket.low + bucket.width * mean, 1)]
    groups = _groups(bucket.requests, most_points)
    sizes = [end - start for start, end in groups]
    positions = [_quantile_position(tilt, sum(group) / 2 / bucket.requests) for group in groups]
    centre = sum(p * size for p, size in zip(positions, sizes, strict=True)) / bucket.requests
    # Moving the quantiles onto the mean must not push one out of the bucket.
    scale = bucket.spread
    for position in (positions[0], positions[-1]):
        if (offset := position - centre) != 0:
            scale = min(scale, 0.999 * ((1 - mean) if offset > 0 else mean) / abs(offset))
    return [
        Point(bucket.low + bucket.width * (mean + scale * (position - centre)), size)
        for position, size in zip(positions, sizes, strict=True)
    ]
