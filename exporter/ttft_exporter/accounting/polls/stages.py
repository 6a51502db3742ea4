"""Splits TTFT where each stage is observed as it ends, a little before the first token.

A stage's samples wait here for first tokens. Some never get one: health checks, aborted requests,
and those that are not streamed. So the first tokens take the samples that best fit their own sum.
"""

import itertools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from ttft_exporter.accounting.estimates.placement import place
from ttft_exporter.accounting.steps import Finished
from ttft_exporter.model.phases import Phase, in_order
from ttft_exporter.model.readings import Histogram, Timer
from ttft_exporter.model.sums import Sums

KEEP_SECONDS = 300.0
MAX_KEPT = 1000
CHOICES_PER_STAGE = 5
# A scrape is not read at one instant, so a few of a step's samples can come a poll late.
FEW_MISSING = 0.2


class _Sample(NamedTuple):
    value: float
    requests: int
    at: float


class _Choice(NamedTuple):
    seconds: float
    taken: list[_Sample]
    left: list[_Sample]


class Stages:
    def __init__(self) -> None:
        self._kept: defaultdict[Timer, list[_Sample]] = defaultdict(list)
        self._latest: dict[Timer, Histogram] = {}
        self._usual_rest = 0.0  # of one request

    def add(self, timer: Timer, increase: Histogram | None, at: float) -> None:
        kept = [sample for sample in self._kept[timer] if abs(at - sample.at) < KEEP_SECONDS]
        if increase is not None and increase.count:
            self._latest[timer] = increase
            kept += [_Sample(*point, at) for point in place(increase)]
        self._kept[timer] = kept[-MAX_KEPT:]

    def split(
        self, ttfts: Histogram, stages: Mapping[Timer, Phase], rest: Phase, since: float
    ) -> Finished:
        count, parts = ttfts.count, {}
        if not count:
            return _finished(ttfts, stages, {}, rest, since)
        # No stage of these requests can have ended before the slowest of them arrived.
        earliest = since - min(ttfts.highest_edges()[1], ttfts.total)
        parted = {timer: _recent(self._kept[timer], earliest, count) for timer in stages}
        choices = [_choices(recent, count) for _, recent in parted.values()]
        is_exact = all(len(of_stage) == 1 for of_stage in choices)
        wanted = ttfts.total - count * self._usual_rest
        if rest is Phase.UNATTRIBUTED:  # it can be anything, so it says nothing of the stages
            wanted = min(sum(c[len(c) // 2].seconds for c in choices), ttfts.total)
        best = min(
            itertools.product(*choices), key=lambda of: abs(sum(c.seconds for c in of) - wanted)
        )
        for timer, choice in zip(stages, best, strict=True):
            self._kept[timer] = parted[timer][0] + choice.left
            taken, latest = choice.taken, self._latest.get(timer)
            missing = count - sum(sample.requests for sample in taken)
            is_exact &= not missing
            if missing > FEW_MISSING * count and rest is not Phase.UNATTRIBUTED:
                rest = Phase.UNATTRIBUTED  # it holds the stages that were not seen
            elif missing and latest and (stages[timer] is Phase.OVERHEAD or taken):
                taken = [*taken, _Sample(latest.total / latest.count, missing, since)]
            if taken and latest:
                parts[timer] = _histogram(taken, latest.bounds)
        finished = _finished(ttfts, stages, parts, rest, since)
        if is_exact:
            self._usual_rest += (finished.phases[rest] / count - self._usual_rest) / 4
        return finished

    def split_whole(
        self, ttfts: Histogram, stages: Mapping[Timer, Phase], rest: Phase, since: float
    ) -> Finished:
        """For one long step, in which each stage's mean is over its own count."""
        parts = {timer: part for timer, part in self._latest.items() if timer in stages}
        is_whole = parts.keys() == stages.keys() or not ttfts.count
        rest = rest if is_whole else Phase.UNATTRIBUTED
        return _finished(ttfts, stages, parts, rest, since, by_means=True)


def _recent(
    samples: list[_Sample], earliest: float, count: int
) -> tuple[list[_Sample], list[_Sample]]:
    """The old and the recent. If those are too few, an earlier step took them for older ones."""
    old, recent = sorted(samples, key=lambda sample: sample.at), []
    while old and (old[-1].at >= earliest or count > 0):
        recent.append(old.pop())
        count -= recent[-1].requests
    return old, recent


def _choices(samples: list[_Sample], count: int) -> list[_Choice]:
    """Runs of `count` samples, from the shortest to the longest."""
    samples = sorted(samples)
    surplus = max(sum(sample.requests for sample in samples) - count, 0)
    steps = CHOICES_PER_STAGE - 1
    choices = []
    for start in sorted({surplus * step // steps for step in range(steps + 1)}):
        taken, left, rank = [], [], 0
        for sample in samples:
            inside = max(min(rank + sample.requests, start + count) - max(rank, start), 0)
            rank += sample.requests
            taken += [sample._replace(requests=inside)] if inside else []
            if inside < sample.requests:
                left.append(sample._replace(requests=sample.requests - inside))
        choices.append(_Choice(sum(s.value * s.requests for s in taken), taken, left))
    return choices


def _histogram(samples: list[_Sample], bounds: tuple[float, ...]) -> Histogram:
    counts = [0] * len(bounds)
    for sample in samples:
        counts[bisect_left(bounds, sample.value)] += sample.requests
    return Histogram(bounds, tuple(counts), sum(s.value * s.requests for s in samples))


def _finished(
    ttfts: Histogram,
    stages: Mapping[Timer, Phase],
    parts: Mapping[Timer, Histogram],
    rest: Phase,
    since: float,
    *,
    by_means: bool = False,
) -> Finished:
    total = max(ttfts.total, 0.0)
    phases: Sums[Phase] = Sums(dict.fromkeys(stages.values(), 0.0))
    histograms = {}
    # Of two stages of one phase, the larger gives it its shape.
    for timer, part in sorted(parts.items(), key=lambda item: item[1].total):
        phases.add(
            stages[timer], max(part.total, 0) * (ttfts.count / part.count if by_means else 1)
        )
        histograms[stages[timer]] = part
    if (named := sum(phases.values())) > total:
        phases = Sums({phase: seconds * total / named for phase, seconds in phases.items()})
    phases.add(rest, max(total - named, 0.0))
    return Finished(
        since,
        ttfts.count,
        in_order(phases),
        histograms,
        None,
        remainder=rest,
        ttfts=ttfts,
        estimated=True,
    )
