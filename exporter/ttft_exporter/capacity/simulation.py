"""Replays requests through one scheduler, step by step: first come, first served."""

import math
from collections.abc import Mapping, Sequence
from enum import StrEnum, auto
from heapq import heappop, heappush
from typing import NamedTuple

from ttft_exporter.capacity.declined import CANNOT_BE_FITTED, DeclinedError

# What is left in the prefix cache of a preempted request need not be computed again.
RECOMPUTED = 0.5
# Bounds the work, whatever the counters say. A run is a step, or several that only decode.
MOST_RUNS, RUNS_A_REQUEST = 100_000, 30


class Bottleneck(StrEnum):
    SLOTS = auto()
    KV_CACHE = auto()
    COMPUTE = auto()


class Replayed(NamedTuple):
    """One request, or a group that stands for several: its tokens are then their sum."""

    at: float
    computed: float  # prompt tokens that were not in the cache
    prompt: float
    answer: int  # steps after its first token


class EngineModel(NamedTuple):
    """Times are in seconds."""

    step: float
    context_token: float
    token: float  # to compute one, of a prompt or of an answer
    overlap: float  # the share of the lesser of reading and computing that the other hides
    lookahead: float  # 1 if the next step is scheduled while this one runs, and 0 if after it
    overhead: float  # of each request, outside the scheduler
    tokens_per_step: float
    slots: float = math.inf
    kv_tokens: float = math.inf
    reserves_kv: bool = False  # for the whole answer, when a request starts
    group: int = 1  # requests that each replayed one stands for

    def faster(self, times: float) -> "EngineModel":
        step, context, prompt = (cost / times for cost in self[:3])
        return self._replace(step=step, context_token=context, token=prompt)


class SoFar(NamedTuple):
    """Totals up to some time, and the gauges then."""

    gaps: float
    gap_seconds: float
    preempted_seconds: float  # which are in the gaps too
    running: float
    kv_usage: float
    waited_for: Mapping[Bottleneck, float]


class Simulation(NamedTuple):
    # For each request.
    started: list[float]
    ttfts: list[float]
    finished: list[float]
    marks: list[SoFar]
    waited_for: dict[Bottleneck, float]  # seconds for which each held back the next request
    per_token: float
    most_running: float


def simulate(  # noqa: C901 - one loop with no calls is three times as fast
    requests: Sequence[Replayed], model: EngineModel, marks: Sequence[float] = ()
) -> Simulation:
    """A request with no tokens to compute was running before the replay began."""
    constant, per_context, per_token, overlap, lookahead, overhead, step_room = model[:7]
    kv_tokens, reserves, group = model.kv_tokens, model.reserves_kv, model.group
    slots, count = model.slots / group, len(requests)
    started, ttfts, finished = [0.0] * count, [math.inf] * count, [0.0] * count
    waited_for = dict.fromkeys(Bottleneck, 0.0)
    seen: list[SoFar] = []
    coming = iter([*marks, math.inf])
    mark = next(coming)
    ends: list[tuple[float, int]] = []  # a heap of the steps that finish those that decode
    last_steps: dict[int, float] = {}  # the same by request, oldest first
    preempted: list[tuple[int, float]] = []  # each with the steps that it has left
    ahead = context = reserved = gaps = gap_seconds = held = left = most_running = 0.0
    steps = current_steps = 0.0
    waiting = running = current = 0
    now = min(requests[0].at, 0.0)

    for _ in range(MOST_RUNS + RUNS_A_REQUEST * count):
        if not (waiting < count or running or preempted):
            break
        room, done, bottleneck = step_room, None, None
        if not running and not preempted:
            now, ahead = max(now, requests[waiting].at), 0.0
        while context + running * group > kv_tokens and len(last_steps) > 1 and not reserves:
            index, last = last_steps.popitem()
            preempted.append((index, last - steps))
            context -= requests[index].prompt + (requests[index].answer - last + steps) * group
            running, bottleneck = running - 1, Bottleneck.KV_CACHE
        while True:
            if left > 0:
                if left > room:
                    left, room = left - room, 0.0
                    break
                room, left, done = room - left, 0.0, [*(done or ()), (current, current_steps)]
            if bottleneck or not (
                preempted or (waiting < count and requests[waiting].at <= now - ahead)
            ):
                break
            index, to_go = preempted[-1] if preempted else (waiting, requests[waiting].answer)
            _, computed, prompt, answer = requests[index]
            size = prompt + (answer - to_go) * group
            needed = context + reserved + size + (to_go if reserves else running) * group
            if running and running + 0.5 >= slots:
                bottleneck = Bottleneck.SLOTS
            elif running and needed > kv_tokens:
                bottleneck = Bottleneck.KV_CACHE
            else:
                current, current_steps = index, to_go
                context, running = context + size, running + 1
                reserved += to_go * group * reserves
                if preempted:
                    left = RECOMPUTED * (size - prompt + computed) + 1
                    preempted.pop()
                else:
                    left, started[index], waiting = computed or 1e-9, now, waiting + 1

        decoding, tokens = len(last_steps), step_room - room
        seconds = constant + per_context * (context - left)
        computing = per_token * (tokens + decoding * group)
        seconds += computing - overlap * (computing if computing < seconds else seconds)
        alike = 1.0
        if not (done or left):
            # Decode steps go in one run, which can end in mid-step: a fit needs smooth results.
            while last_steps.get(ends[0][1]) != ends[0][0]:
                heappop(ends)
            alike = ends[0][0] - steps + 1e-9
            if not bottleneck and waiting < count:
                alike = min(
                    alike, max((requests[waiting].at - now) / seconds + 0.5 + lookahead, 0.5)
                )
            if context + alike * decoding * group > kv_tokens and decoding > 1 and not reserves:
                alike = min(alike, max((kv_tokens - context) / decoding / group, 1))
            seconds += per_context * decoding * group * alike / 2
        took, ahead = alike * seconds, lookahead * seconds
        now, steps = now + took, steps + alike
        made = alike * decoding * group
        context, reserved = context + made, reserved - made * reserves
        streaming = took * (decoding + len(preempted)) * group
        gaps, gap_seconds = gaps + made, gap_seconds + streaming
        if preempted:
            held += took * len(preempted) * group
        if bottleneck or left:
            waited_for[bottleneck or Bottleneck.COMPUTE] += took
        if running > most_running:
            most_running = running
        while now > mark:
            later = min((now - mark) / took, 1.0)
            busy = later < 1
            seen.append(
                SoFar(
                    gaps - made * later,
                    gap_seconds - streaming * later,
                    held - took * len(preempted) * group * later,
                    running * group * busy,
                    min((context - left) / kv_tokens, 1.0) * busy,
                    dict(waited_for),
                )
            )
            mark = next(coming)

        for index, to_go in done or ():
            if ttfts[index] == math.inf:
                ttfts[index] = max(now - requests[index].at + overhead, 1e-4)
            last_steps[index] = steps + to_go
            heappush(ends, (steps + to_go, index))
        while ends and ends[0][0] <= steps:
            last, index = heappop(ends)
            if last_steps.get(index) == last:  # or else it was preempted
                del last_steps[index]
                context -= requests[index].prompt + (requests[index].answer + steps - last) * group
                reserved += (steps - last) * group * reserves
                running, finished[index] = running - 1, now
    else:
        raise DeclinedError(CANNOT_BE_FITTED)

    seen += [SoFar(gaps, gap_seconds, held, 0, 0, waited_for)] * (len(marks) - len(seen))
    per_gap = gap_seconds / gaps if gaps else constant
    return Simulation(started, ttfts, finished, seen, waited_for, per_gap, most_running * group)
