"""The stretch of one scheduler's polls that the model learns from, if there is enough of it."""

import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import isnan

from ttft_exporter.accounting.ticks import Size, Tick, TickLog
from ttft_exporter.capacity.declined import DeclinedError
from ttft_exporter.capacity.reconstruction import (
    SIZED_AT_THE_FINISH,
    Inferred,
    Reconstruction,
    reconstruct,
)
from ttft_exporter.capacity.simulation import Replayed

FEWEST_POLLS, FEWEST_FIRST_TOKENS = 15, 30
# It looks back until it has the polls, seconds and requests of one of these.
ENOUGH = ((FEWEST_POLLS, 60, 6000), (30, 300, 600), (30, 900, 0))
MOST_REQUESTS, LONGEST_POLL_SECONDS = 150_000, 150.0
# Above this many, requests are replayed in groups, of which at least so many still run at once.
MOST_REPLAYED, GROUPS_RUNNING = 2500, 24


@dataclass(frozen=True, slots=True)
class Watched:
    log: TickLog
    start: float
    first: Tick  # for the gauges at the start
    ticks: Sequence[Tick]
    sizes: Sequence[Size]
    seen: Reconstruction
    group: int  # requests that are replayed as one

    @classmethod
    def of(cls, log: TickLog, since: float, until: float, *, whole: bool = False) -> "Watched":
        """The end of that time, or all of it."""
        if log.hidden_hardware:
            raise DeclinedError(f"The model cannot describe {log.hidden_hardware}.")
        start, (first, *ticks) = _recent(log, since, until, whole)
        _require_enough(ticks)
        _require_few_enough([first, *ticks])
        until = start + sum(tick.seconds for tick in ticks)
        sizes = [
            s._replace(arrived_at=s.arrived_at - start) for s in log.sizes_between(start, until)
        ]
        seen = reconstruct(first, ticks, sizes, log.engine, random.Random(0))
        running = statistics.fmean(tick.running for tick in ticks)
        group = int(min(len(seen.requests) / MOST_REPLAYED + 1, running / GROUPS_RUNNING))
        return cls(log, start, first, ticks, sizes, seen, max(group, 1))

    @property
    def seconds(self) -> float:
        return self.seen.times[-1]

    def fastest_prefill(self) -> float:
        """Seconds a token. A prompt is counted when it is done, so several polls go together."""
        ticks, least = self.ticks, math.inf
        for first in range(
            0 if self.log.engine not in SIZED_AT_THE_FINISH else len(ticks), len(ticks) - 3
        ):
            some = ticks[first : first + 4]
            if (tokens := sum(tick.computed for tick in some)) > 0:
                least = min(least, sum(tick.seconds for tick in some) / tokens)
        return least

    def again(self, seed: int) -> Reconstruction:
        """Other requests that give the same counts. Seed 0 gives those of `seen`."""
        if not seed:
            return self.seen
        chance = random.Random(seed)
        return reconstruct(self.first, self.ticks, self.sizes, self.log.engine, chance)


def grouped(requests: Sequence[Inferred], group: int, clumping: float) -> list[Replayed]:
    """Each group has the sum of its prompts. Answers keep their spread and their mean.

    `clumping`: from 0, if requests come at random between two polls, to 1 if they come together.
    """
    if group == 1:
        return [
            Replayed(r.at + clumping * r.pull, r.computed or 0, r.prompt or 0, round(r.answer or 0))
            for r in requests
        ]
    parts = [requests[at : at + group] for at in range(0, len(requests) - group + 1, group)]
    sampled = statistics.fmean(part[0].answer or 0 for part in parts)
    scale = statistics.fmean(request.answer or 0 for request in requests) / (sampled or 1)
    return [
        Replayed(
            part[group // 2].at + clumping * part[group // 2].pull,
            sum(request.computed or 0 for request in part),
            sum(request.prompt or 0 for request in part),
            round((part[0].answer or 0) * scale),
        )
        for part in parts
    ]


def _recent(log: TickLog, since: float, until: float, whole: bool) -> tuple[float, list[Tick]]:
    """Back to a stall or a gap, after which it may not be the engine that it was."""
    ticks: list[Tick] = []
    start, seconds, requests = until, 0.0, 0.0
    for end, tick in log.backwards(until):
        if ticks and (tick.stalled_seconds or start - ticks[-1].seconds - end > 0.5):
            break
        if tick.seconds > LONGEST_POLL_SECONDS:
            if len(ticks) > FEWEST_POLLS:
                break
            raise DeclinedError("It needs polls at most two minutes apart, as in a shorter window.")
        if tick.stalled_seconds:
            raise DeclinedError("The engine is stalled.")
        start = end
        ticks.append(tick)
        has_enough = any(len(ticks) > p and seconds >= s and requests >= n for p, s, n in ENOUGH)
        if end <= since or (has_enough and not whole):
            break
        # A quiet end, as of a recording that ran on, counts for little.
        requests += tick.first_tokens
        seconds += tick.seconds if requests else tick.seconds / 3
    if len(ticks) <= FEWEST_POLLS:
        raise DeclinedError(
            f"It needs at least {FEWEST_POLLS} polls in a row and has {max(len(ticks) - 1, 0)}, "
            "so it needs more time."
        )
    return start, ticks[::-1]


def _require_few_enough(ticks: Sequence[Tick]) -> None:
    counts = ((t.arrivals, t.first_tokens, t.finished, t.abandoned, t.aborted) for t in ticks)
    requests = sum(max(count for count in each if not isnan(count)) for each in counts)
    present = [tick.running + tick.waiting for tick in ticks]
    requests += present[0] + sum(max(later - now, 0) for now, later in pairwise(present))
    if not requests <= MOST_REQUESTS:
        raise DeclinedError(
            f"It needs polls closer together: these hold over {MOST_REQUESTS:,} requests."
        )


def _require_enough(ticks: Sequence[Tick]) -> None:
    first_tokens = sum(tick.first_tokens for tick in ticks)
    finished = sum(tick.finished for tick in ticks)
    if first_tokens < (finished - FEWEST_FIRST_TOKENS) / 2:
        raise DeclinedError("It needs most requests to be streamed, or their TTFT is not known.")
    if first_tokens < FEWEST_FIRST_TOKENS:
        raise DeclinedError(
            f"It needs at least {FEWEST_FIRST_TOKENS} requests since the engine last started or "
            f"stalled, and has seen {round(first_tokens)}."
        )
    if any(isnan(tick.running + tick.waiting) for tick in ticks):
        raise DeclinedError("It needs the engine's gauges of running and waiting requests.")
    if not sum(tick.computed for tick in ticks if tick.computed > 0):
        raise DeclinedError("It needs the engine's count of prompt tokens.")
    if not any(tick.gaps > 0 or tick.output_tokens > 0 for tick in ticks):
        raise DeclinedError("It needs the engine's count of output tokens.")
