"""Estimates the phases of single requests from one step's histograms, for the tail's split.

Queue and prefill are each placed from their own histogram and paired as if independent. The
remainder (on vLLM, overhead) has no histogram. It is shared out by these requests' TTFTs,
since one request that waited out a stall may hold nearly all of it.
"""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Sequence

from ttft_exporter.accounting.estimates.placement import Point, place
from ttft_exporter.accounting.steps import Finished
from ttft_exporter.model.phases import Phase, Phases
from ttft_exporter.model.readings import Histogram

# More requests than this are described by this many groups of like ones.
MAX_GROUPS = 512
MAX_REMEMBERED = 8192
# First tokens whose sum is further than this from the finished requests' are not theirs.
SAME_REQUESTS_TOLERANCE = 0.25
# Overhead is mostly the wait for a step to end: about uniform, so its deviation is half its mean.
OVERHEAD_VARIATION = 0.5
_GOLDEN = (5**0.5 - 1) / 2


class Decoding:
    """The TTFTs of one scheduler's requests that have a first token and have not finished."""

    def __init__(self) -> None:
        self._points: deque[Point] = deque()
        self._requests = 0

    def add(self, points: Sequence[Point]) -> None:
        # Shuffled, so that any first few of them are a fair sample.
        self._points.extend(points[-1 - index] for index in _shuffled(len(points)))
        self._requests += sum(point.requests for point in points)
        while len(self._points) > MAX_REMEMBERED:
            self._requests -= self._points.popleft().requests

    def take(self, requests: int) -> list[Point]:
        taken = []
        while requests > 0 and self._points:
            value, available = self._points.popleft()
            if available > requests:
                self._points.appendleft(Point(value, available - requests))
            taken.append(Point(value, min(available, requests)))
            requests -= taken[-1].requests
            self._requests -= taken[-1].requests
        return taken

    def keep_at_most(self, requests: float) -> None:
        """Clients that hung up never finish."""
        self.take(self._requests - int(requests))


def estimate_requests(
    finished: Finished, first_tokens: Iterable[Point], most_groups: int = MAX_GROUPS
) -> list[tuple[Phases, float]]:
    """Phases per request, and how many requests had them. They add up to the step's own sums."""
    count = finished.requests
    if count <= 0:
        return []
    groups = min(count, most_groups)  # of equal size, so that any pairing keeps every sum
    means = {phase: seconds / count for phase, seconds in finished.phases.items()}
    rows = [dict(means) for _ in range(groups)]
    for turn, (phase, histogram) in enumerate(finished.histograms.items()):
        values = _regroup(place(histogram), groups, means[phase])
        order = _shuffled(groups) if turn else range(groups)
        for row, index in zip(rows, order, strict=True):
            row[phase] = values[index]
    if finished.remainder is Phase.PREFILL and finished.ttfts and groups > 1:
        rows = _less_queue(finished, finished.ttfts, [row[Phase.QUEUE] for row in rows]) or rows
    elif finished.remainder in means and groups > 1:
        ttfts = place(finished.ttfts) if finished.ttfts else sorted(first_tokens)
        _share_out_remainder(rows, ttfts, finished)
    if recast := finished.recast:
        return [(recast.of_request(row), count / groups) for row in rows]
    return [(row, count / groups) for row in rows]


def _less_queue(
    finished: Finished, ttfts: Histogram, queues: list[float]
) -> list[dict[Phase, float]] | None:
    """TTFT has finer buckets than the queue, so it is placed instead.

    Prefill is then taken from it, as evenly as leaves each queue time in its own bucket.
    """
    buckets, prefill = finished.histograms[Phase.QUEUE], finished.phases[Phase.PREFILL]
    totals = _regroup(place(ttfts), len(queues), sum(finished.phases.values()) / finished.requests)
    edges = [buckets.edges(bisect_left(buckets.bounds, queue)) for queue in queues]
    ranges = [
        (max(total - high, 0.0), max(total - low, 0.0))
        for total, (low, high) in zip(totals, edges, strict=True)
    ]
    wanted, below, above = prefill * len(queues) / finished.requests, 0.0, totals[-1]
    for _ in range(30):
        level = (below + above) / 2
        prefills = [min(max(level, least), most) for least, most in ranges]
        below, above = (level, above) if sum(prefills) < wanted else (below, level)
    if not (whole := sum(prefills)):
        return None
    prefills = [part * wanted / whole for part in prefills]
    return [
        {Phase.QUEUE: max(total - part, 0.0), Phase.PREFILL: part}
        for total, part in zip(totals, prefills, strict=True)
    ]


def _share_out_remainder(
    rows: list[dict[Phase, float]], first_tokens: Sequence[Point], finished: Finished
) -> None:
    ttft = sum(finished.phases.values()) / finished.requests
    seen = sum(point.requests for point in first_tokens)
    if seen < finished.requests * (1 - SAME_REQUESTS_TOLERANCE):
        return
    mean_seen = sum(point.value * point.requests for point in first_tokens) / seen
    if abs(mean_seen - ttft) > SAME_REQUESTS_TOLERANCE * ttft:
        return
    rest = rows[0][finished.remainder]
    totals = _regroup(first_tokens, len(rows), ttft)
    _narrow(rows, finished, _variance(totals) - (OVERHEAD_VARIATION * rest) ** 2)
    rows.sort(key=lambda row: sum(row.values()))
    unexplained = [
        max(total - (sum(row.values()) - rest), 0.0)
        for row, total in zip(rows, totals, strict=True)
    ]
    if (whole := sum(unexplained)) > 0:
        for row, part in zip(rows, unexplained, strict=True):
            row[finished.remainder] = rest * len(rows) * part / whole


def _narrow(rows: list[dict[Phase, float]], finished: Finished, variance: float) -> None:
    """A phase that lies in one bucket has a guessed spread, which must fit within TTFT's."""
    spreads = {phase: _variance([row[phase] for row in rows]) for phase in finished.histograms}
    guessed = [p for p, h in finished.histograms.items() if max(h.counts) == h.count]
    room = variance - sum(spread for phase, spread in spreads.items() if phase not in guessed)
    if (wanted := sum(spreads[phase] for phase in guessed)) <= max(room, 0):
        return
    kept = math.sqrt(max(room, 0) / wanted)
    for phase in guessed:
        mean = finished.phases[phase] / finished.requests
        for row in rows:
            row[phase] = mean + kept * (row[phase] - mean)


def _variance(values: Sequence[float]) -> float:
    mean = sum(values) / len(values)
    return sum((value - mean) ** 2 for value in values) / len(values)


def _regroup(points: Sequence[Point], groups: int, mean: float) -> list[float]:
    """The means of equal slices of ascending points, scaled so that their own mean is `mean`."""
    size = sum(point.requests for point in points) / groups
    sums, position = [0.0] * groups, 0.0
    for value, requests in points:
        end = position + requests
        for group in range(int(position / size), min(int(end / size) + 1, groups)):
            overlap = min(end, (group + 1) * size) - max(position, group * size)
            sums[group] += value * max(overlap, 0.0)
        position = end
    whole = sum(sums)
    return [part * mean * groups / whole if whole else mean for part in sums]


def _shuffled(count: int) -> list[int]:
    """A fixed permutation that spreads neighbours evenly."""
    return sorted(range(count), key=lambda index: index * _GOLDEN % 1)
