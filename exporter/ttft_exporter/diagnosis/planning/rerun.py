"""Replays a pool's requests on changed engines, and books the result as if it had been watched."""

import random
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from ttft_exporter.accounting.entries import enter_step
from ttft_exporter.accounting.history import History, Subject
from ttft_exporter.accounting.records.exact_entries import enter_unpolled
from ttft_exporter.accounting.steps import Blocker, Load, Step
from ttft_exporter.accounting.tally import Caveat, Tally
from ttft_exporter.capacity.prediction import ROUGHER
from ttft_exporter.capacity.simulation import (
    Bottleneck,
    EngineModel,
    Replayed,
    Simulation,
    SoFar,
    simulate,
)
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.model.budgets import ModelBudgets
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import NO_BUCKETS, Count, Histogram, Pool, Record
from ttft_exporter.model.status import Gauges, State, Status

SLICES = 100
_BLOCKERS = {
    Bottleneck.SLOTS: Blocker.SLOTS,
    Bottleneck.KV_CACHE: Blocker.KV_CACHE,
    Bottleneck.COMPUTE: Blocker.OTHER,
}

Routed = Mapping[str, Sequence[Replayed]]  # by scheduler, from time 0


def rerouted(routed: Routed, schedulers: int) -> Routed:
    """At random, as by a Kubernetes Service."""
    chance, shares = random.Random(0), defaultdict(list)
    for request in sorted(request for some in routed.values() for request in some):
        shares[f"replica {chance.randrange(schedulers) + 1}"].append(request)
    return shares


def ttfts_of(routed: Routed, model: EngineModel) -> list[float]:
    return sorted(ROUGHER * t for some in routed.values() for t in simulate(some, model).ttfts)


def rerun(
    routed: Routed, model: EngineModel, pool: Pool, budgets: ModelBudgets, engine: str, start: float
) -> Window:
    """Requests that still wait when the last one arrives are booked in the last slice."""
    seconds = max(some[-1].at for some in routed.values()) + 1e-3
    marks = [seconds * number / SLICES for number in range(SLICES + 1)]
    history, statuses = History(width=seconds / SLICES, origin=start), {}
    for name, requests in routed.items():
        run = simulate(requests, model, marks)
        served = defaultdict(list)
        for request, record in zip(requests, _records(requests, run, model), strict=True):
            number = min(int(record.first_token_at / seconds * SLICES), SLICES - 1)
            served[number].append((request, record))
        for number, load in enumerate(_loads(requests, run, marks, model)):
            at = start + (marks[number] + marks[number + 1]) / 2
            tally = _tally(pool, served[number], load, run.marks[number : number + 2], budgets)
            tally.replicas[name] = tally.workload()
            gauges = Gauges(load.waiting, load.running, load.kv_usage)
            statuses[name] = Status(State.READY, pools={pool: gauges}, engine=engine)
            history.book(Subject(pool), at, tally)
            history.note_budgets(Subject(pool), at, budgets)
            history.note_watched(name, statuses[name], at, load.seconds)
    return Window(history.slices(), engines=statuses)


def _tally(
    pool: Pool,
    served: Sequence[tuple[Replayed, Record]],
    load: Load,
    ends: Sequence[SoFar],
    budgets: ModelBudgets,
) -> Tally:
    tally, (before, after) = Tally(), ends
    seconds = after.gap_seconds - before.gap_seconds
    gaps = Histogram(NO_BUCKETS, (round(after.gaps - before.gaps),), seconds)
    computed = sum(request.computed for request, _ in served)
    counts = dict.fromkeys((Count.COMPUTED, Count.FINISHED_COMPUTED_TOKENS), computed)
    counts[Count.LOCAL_CACHE] = max(sum(request.prompt for request, _ in served) - computed, 0)
    enter_step(tally, Step(pool, (), 0, 0, inter_token=gaps, counts=counts, load=load))
    enter_unpolled(tally, [record for _, record in served], budgets)
    tally.caveats.add(Caveat.SPLIT_ESTIMATED)
    return tally


def _records(requests: Sequence[Replayed], run: Simulation, model: EngineModel) -> Iterator[Record]:
    # The wait for the step that is under way is overhead, as in the engine's own figures.
    usual_overhead, shortest_queue = max(model.overhead + model.step, 0.0), 3 * run.per_token
    names = (Phase.OVERHEAD, Phase.QUEUE, Phase.PREFILL)
    for (at, _, prompt, answer), started, ttft, finished in zip(requests, *run[:3], strict=True):
        overhead = min(usual_overhead, ttft / 2)
        queue = min(started - at + model.overhead, ttft) - overhead
        queue = queue if queue > shortest_queue else 0.0
        decode, rough = max(finished - at - ttft, 0.0), ROUGHER * ttft
        queue *= ROUGHER
        phases = dict(zip(names, (overhead, queue, rough - overhead - queue), strict=True))
        yield Record(at, rough, rough + decode, phases, round(prompt), answer + 1)


def _loads(
    requests: Sequence[Replayed], run: Simulation, marks: Sequence[float], model: EngineModel
) -> Iterator[Load]:
    arrivals = [request.at for request in requests]
    # The integral of the queue's length is the time since arrivals, less that since starts.
    waited = list(map(float.__sub__, _time_since(arrivals, marks), _time_since(run.started, marks)))
    for number, (before, after) in enumerate(pairwise(run.marks)):
        end, seconds = marks[number + 1], max(waited[number + 1] - waited[number], 0.0)
        held = {b: after.waited_for[b] - before.waited_for[b] for b in Bottleneck}
        each = seconds / (sum(held.values()) or 1)
        yield Load(
            bisect_right(arrivals, end) - bisect_right(run.started, end),
            after.running,
            after.kv_usage or None,
            seconds,
            stalled_seconds=0.0,
            seconds=end - marks[number],
            blocked={_BLOCKERS[b]: each * share for b, share in held.items() if share},
            ceiling=model.slots if held[Bottleneck.SLOTS] else None,
        )


def _time_since(times: Sequence[float], marks: Sequence[float]) -> Iterator[float]:
    count, total = 0, 0.0
    for mark in marks:
        reached = bisect_right(times, mark)
        count, total = reached, total + sum(times[count:reached])
        yield float(count * mark - total)
