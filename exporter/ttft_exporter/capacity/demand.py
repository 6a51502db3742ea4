"""The requests that were offered, ready to be replayed at another rate or on other replicas."""

import math
import random
import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Self

from ttft_exporter.capacity.declined import DeclinedError
from ttft_exporter.capacity.fitting import Fit
from ttft_exporter.capacity.simulation import Replayed
from ttft_exporter.capacity.watched import FEWEST_FIRST_TOKENS, grouped

# Few requests are worked out several times over, so that no one guess at their times decides.
ENOUGH_TO_JUDGE, MOST_GUESSES, MOST_JUDGED = 1500, 5, 5000
# A load must be borne for this long, and for this many answers in a row.
SUSTAINED_SECONDS, SUSTAINED_ANSWERS, MOST_SUSTAINED = 120.0, 8, 8000
# The rate has changed, and not just varied, if it differs this much for this long.
NEW_LEVEL, LEVEL_SECONDS, LONGEST_BURST_SECONDS = 1.5, 15.0, 60.0
FEWEST_FOR_A_FALL = 250
_BIN_SECONDS, _BURSTY, _SIGNIFICANT = 5.0, 1.7, 25.0


@dataclass(frozen=True, slots=True)
class Demand:
    """One scheduler's."""

    requests: Sequence[Replayed]  # from time 0
    seconds: float  # after which they can come again
    rate: float
    # When the rate was at its highest level and at its last, on the polls' clock.
    peak: tuple[float, float]
    last: tuple[float, float]
    is_bursty: bool
    group: int
    answer_seconds: float  # today
    seen: int  # requests that it rests on

    @classmethod
    def of(cls, fit: Fit, since: float) -> Self:
        """Of those with no token before `since`. Where the rate changed, it takes the highest."""
        watched = fit.watched
        first_tick = bisect_right(watched.seen.times, since - watched.start) - 1
        waiting = (r.at for r in watched.seen.requests if (r.timed_in or 0) >= first_tick)
        since = max(min(since - watched.start, next(waiting, math.inf)), 0.0)
        times = [r.at for r in watched.seen.requests if r.is_new]
        since = min([since, *times[-FEWEST_FIRST_TOKENS:]])
        times = [at for at in times if at >= since]
        if len(times) < FEWEST_FIRST_TOKENS:
            raise DeclinedError(
                f"It needs at least {FEWEST_FIRST_TOKENS} arrivals, and has seen {len(times)}."
            )
        if not watched.seen.are_answers_known:
            raise DeclinedError("It needs more time: most of the answers have not finished yet.")
        width = min(_BIN_SECONDS, (times[-1] - times[0]) / 12)
        edges = _levels(times, max(width, watched.seconds / len(watched.ticks)))
        # The silence around bursts is part of such traffic; around a steady load it is not.
        is_bursty, edges = not edges, edges or [since, watched.seconds]
        counts = [bisect_left(times, b) - bisect_left(times, a) for a, b in pairwise(edges)]
        rates = [count / (b - a) for count, (a, b) in zip(counts, pairwise(edges), strict=True)]
        rate = max(rates)
        starts = [0.0, *accumulate(count / rate for count in counts)]

        def levelled(at: float) -> float:
            level = min(max(bisect_right(edges, at), 1), len(rates)) - 1
            within = min(max(at, edges[0]), edges[-1]) - edges[level]
            return starts[level] + within * rates[level] / rate

        group, requests = watched.group, list[Replayed]()
        guesses = min(math.ceil(ENOUGH_TO_JUDGE * group / len(times)), MOST_GUESSES)
        # Bursts at its two ends must not join into one that never was.
        period = starts[-1] + is_bursty * max(b - a for a, b in pairwise(times))
        for guess in range(guesses):
            seen = watched.again(guess)
            new = [r for r in seen.requests if r.is_new and r.at >= since]
            some = grouped(new, group, fit.costs.clumping)
            requests += [Replayed(levelled(r.at) + guess * period, *r[1:]) for r in some]
        seconds = guesses * period
        if len(requests) > MOST_JUDGED and not is_bursty:  # the latest are as good as all
            cut = requests[-MOST_JUDGED - 1].at
            requests = [r._replace(at=r.at - cut) for r in requests[-MOST_JUDGED:]]
            seconds -= cut
        answer_seconds = statistics.fmean(r.answer for r in requests)
        answer_seconds *= watched.seconds / watched.seen.steps
        levels = list(pairwise(watched.start + min(edge, watched.seconds) for edge in edges))
        return cls(
            requests,
            seconds,
            rate,
            levels[rates.index(rate)],
            levels[-1],
            is_bursty,
            group,
            answer_seconds,
            len(times),
        )

    def busiest(self, seconds: float) -> float:
        """Its highest rate over so many seconds."""
        times = [request.at for request in self.requests]
        most = max(bisect_left(times, at + seconds) - index for index, at in enumerate(times))
        return most * self.group / seconds

    def times(self, traffic: float) -> Self:
        """The same requests, closer together or further apart."""
        requests = [Replayed(at / traffic, c, p, a) for at, c, p, a in self.requests]
        return replace(
            self, requests=requests, seconds=self.seconds / traffic, rate=self.rate * traffic
        )

    def shared_among(self, replicas: float) -> Self:
        """What each gets if requests go to one at random. Their turns follow one another."""
        if replicas <= 1:
            return self.times(1 / replicas)
        turns: list[list[Replayed]] = [[] for _ in range(math.ceil(replicas))]
        chance = random.Random(0)
        for at, computed, prompt, answer in self.requests:
            drawn = chance.random() * replicas
            # The last turn is filled up from the first, so that it too has a whole share.
            for turn in {int(drawn), int(drawn + replicas)} & set(range(len(turns))):
                turns[turn].append(Replayed(at + turn * self.seconds, computed, prompt, answer))
        requests = [request for turn in turns for request in turn]
        return replace(
            self, requests=requests, seconds=len(turns) * self.seconds, rate=self.rate / replicas
        )

    def with_cache_hits(self, share: float) -> Self:
        return replace(self, requests=hitting(self.requests, share))

    def sustained(self) -> tuple[list[Replayed], int]:
        """Repeated until the engine has settled; and how many come first only to fill it."""
        wanted = max(SUSTAINED_SECONDS, SUSTAINED_ANSWERS * self.answer_seconds)
        copies = min(math.ceil(wanted / self.seconds), MOST_SUSTAINED // len(self.requests) + 1)
        filling = min(2 * self.answer_seconds, self.seconds)
        first = bisect_left(self.requests, (self.seconds - filling,))
        requests = [Replayed(at - self.seconds, c, p, a) for at, c, p, a in self.requests[first:]]
        unjudged = len(requests)
        requests += self.requests
        for copy in range(1, copies):
            later = copy * self.seconds
            requests += [Replayed(at + later, c, p, a) for at, c, p, a in self.requests]
        return requests, unjudged


def cache_hits(requests: Sequence[Replayed]) -> float:
    computed, prompts = sum(r.computed for r in requests), sum(r.prompt for r in requests)
    return min(max(1 - computed / (prompts or 1), 0.0), 0.999)


def hitting(requests: Sequence[Replayed], share: float) -> list[Replayed]:
    """With this share of prompt tokens in the cache. The KV that they hold is taken to stay."""
    if share >= (today := cache_hits(requests)):
        left = (1 - share) / (1 - today)
        return [r._replace(computed=max(r.computed * left, 1)) for r in requests]
    kept = share / today
    return [r._replace(computed=r.prompt - (r.prompt - r.computed) * kept) for r in requests]


def _levels(times: Sequence[float], width: float) -> list[float]:
    """The times at which the rate changed, with the first and the last. Empty for bursts."""
    start = times[0]
    end = times[-1] + max((times[-1] - start) / len(times), 1e-3)
    bins = max(int((end - start) / width), 1)
    edges = [start + (end - start) * index / bins for index in range(bins + 1)]
    before = [bisect_left(times, edge) for edge in edges]
    shortest = math.ceil(LEVEL_SECONDS / width)

    def mean(first: int, last: int) -> float:
        return (before[last] - before[first]) / (last - first)

    def evidence(first: int, cut: int, last: int) -> float:
        low, high = sorted((mean(first, cut), mean(cut, last)))
        if high < NEW_LEVEL * low or not low:
            return 0.0
        parts = ((first, cut), (cut, last))
        return 2 * sum(
            (b - a) * mean(a, b) * math.log(mean(a, b) / mean(first, last)) for a, b in parts
        )

    def cuts(first: int, last: int) -> list[int]:
        possible = range(first + shortest, last - shortest + 1)
        best, cut = max(((evidence(first, at, last), at) for at in possible), default=(0, 0))
        return [*cuts(first, cut), cut, *cuts(cut, last)] if best > _SIGNIFICANT else []

    found = [0, *cuts(0, bins), bins]
    # About 1 for arrivals at random around each level, which may itself waver by a tenth.
    spreads = sorted(
        (before[at + 1] - before[at] - level) ** 2 / (level + (0.1 * level) ** 2)
        for first, last in pairwise(found)
        for level in [mean(first, last)]
        for at in range(first, last)
    )
    means = [mean(first, last) for first, last in pairwise(found)]
    has_spike = any(
        means[at - 1] < means[at] > means[at + 1]
        and edges[found[at + 1]] - edges[found[at]] < LONGEST_BURST_SECONDS
        for at in range(1, len(means) - 1)
    )
    has_silence = any(
        3 * means[at] < min(max(means[:at]), max(means[at:])) for at in range(1, len(means) - 1)
    )
    # Among few requests the end of a burst looks like a fall, which would promise too much room.
    is_unsure = len(times) < FEWEST_FOR_A_FALL and means[-1] < max(means)
    # A change seldom falls on the edge of a bin, so one bin is left out for each.
    is_bursty = statistics.fmean(spreads[: bins - len(means) + 1]) > _BURSTY
    return (
        []
        if is_bursty or has_spike or has_silence or is_unsure
        else [edges[index] for index in found]
    )
