"""Cuts what was watched into short blocks of time, by which a replay is compared with it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ttft_exporter.capacity.reconstruction import Inferred, Reconstruction
from ttft_exporter.capacity.watched import Watched

MOST_BLOCKS = 60
# Few requests are worked out several times over, so that no one guess at their times decides.
ENOUGH_TO_FIT, MOST_GUESSES = 800, 3


class TimeBlock(NamedTuple):
    number: int
    end: float
    first_tokens: float
    ttft: float  # their mean; 0 if it cannot be compared
    gaps: float
    gap_seconds: float


class GuessedRequests(NamedTuple):
    served: Sequence[Inferred]
    members: Sequence[Sequence[int]]  # by block: the replayed requests whose TTFT it has


def blocks_of(watched: Watched) -> list[TimeBlock]:
    ticks, seen, width = watched.ticks, watched.seen, _width(watched)
    # Those that came before the first poll waited for a time that is not known.
    old = {r.timed_in // width for r in seen.requests if not r.is_new and r.timed_in is not None}
    blocks = []
    for number, first in enumerate(range(0, len(ticks), width)):
        gaps = seconds = 0.0
        for index, tick in enumerate(some := ticks[first : first + width], first):
            if tick.gaps > 0:
                gaps, seconds = gaps + tick.gaps, seconds + tick.gap_seconds
            elif math.isnan(tick.gaps) and tick.output_tokens > tick.first_tokens:
                streaming = (seen.decoding[index] + seen.decoding[index + 1]) / 2
                gaps += tick.output_tokens - tick.first_tokens
                seconds += tick.seconds * min(streaming, tick.running + 1)
        count, ttft = sum(tick.first_tokens for tick in some), 0.0
        if count and number not in old:
            ttft = sum(tick.ttft_seconds for tick in some) / count
        blocks.append(TimeBlock(number, seen.times[first + len(some)], count, ttft, gaps, seconds))
    return blocks


def guesses_of(watched: Watched) -> list[GuessedRequests]:
    served = sum(tick.first_tokens for tick in watched.ticks)
    count = min(math.ceil(ENOUGH_TO_FIT / served), MOST_GUESSES)
    return [_guess(watched, watched.again(number)) for number in range(count)]


def _guess(watched: Watched, seen: Reconstruction) -> GuessedRequests:
    served, group, width = (
        [r for r in seen.requests if not r.has_left],
        watched.group,
        _width(watched),
    )
    members: list[list[int]] = [[] for _ in range(0, len(watched.ticks), width)]
    for index, request in enumerate(served[group // 2 :: group][: len(served) // group]):
        if request.is_new and request.timed_in is not None:
            members[request.timed_in // width].append(index)
    return GuessedRequests(served, members)


def _width(watched: Watched) -> int:
    """In ticks."""
    return math.ceil(len(watched.ticks) / MOST_BLOCKS)
