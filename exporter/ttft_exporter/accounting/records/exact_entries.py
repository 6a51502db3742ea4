"""How records are entered in a tally: many at a time, since thousands can come each second."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from heapq import nlargest
from itertools import count, repeat
from typing import TypeVar

from ttft_exporter.accounting.entries import enter_finished
from ttft_exporter.accounting.estimates.quantiles import fine_bin
from ttft_exporter.accounting.tally import (
    LADDERS,
    PHASE_LADDER,
    PROMPT_SIZES,
    SLOWEST_KEPT,
    TAIL_THRESHOLDS,
    Exemplar,
    Ladder,
    Tally,
    Total,
)
from ttft_exporter.model.budgets import Budget, ModelBudgets
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Count, Record, Timer

K = TypeVar("K")


def enter_breaches(tally: Tally, records: Sequence[Record], budgets: ModelBudgets) -> None:
    for budget, judged in _by_budget(records, budgets):
        breaches = sum(record.ttft > budget.ttft for record in judged)
        tally.budgets[budget.name].count(len(judged), breaches, breaches, breaches)


def enter_quantiles(tally: Tally, records: Sequence[Record]) -> None:
    tally.first_tokens.add_exact([record.ttft for record in records])
    tally.totals.add(Total.EXACT_FIRST_TOKENS, len(records))


def enter_finishes(tally: Tally, records: Sequence[Record], budgets: ModelBudgets) -> None:
    for budget, judged in _by_budget(records, budgets):
        for like in _alike(judged, budget):
            means = {p: sum([r.phases[p] for r in like]) / len(like) for p in like[0].phases}
            enter_finished(tally, means, len(like), budget, like[0].ttft)
            tally.split.add(means, len(like))
    tally.totals.add(Total.EXACT_REQUESTS, len(records))


def enter_details(tally: Tally, records: Sequence[Record]) -> None:
    """What only records give, so that no poll can have counted it."""
    for like in _grouped(records, lambda record: tuple(record.phases)).values():
        for phase in like[0].phases:
            seconds = [record.phases[phase] for record in like]
            _count(tally.phase_times[phase], PHASE_LADDER, seconds)
            _note_exemplars(tally.phase_times[phase], PHASE_LADDER, seconds, like)
    ttfts = [record.ttft for record in records]
    _note_exemplars(tally.timers[Timer.FIRST_TOKEN], LADDERS[Timer.FIRST_TOKEN], ttfts, records)
    sized = [r for r in records if r.prompt_tokens is not None and Phase.PREFILL in r.phases]
    by_size = _grouped(sized, lambda r: bisect_left(PROMPT_SIZES, r.prompt_tokens or 0))
    for size, like in by_size.items():
        prefills = tally.by_prompt[PROMPT_SIZES[size]]
        prefills.requests += len(like)
        prefills.tokens += sum([record.prompt_tokens or 0 for record in like])
        prefills.seconds += sum([record.phases[Phase.PREFILL] for record in like])
    for record in nlargest(SLOWEST_KEPT, records, key=lambda record: record.ttft):
        tally.keep_if_slow(record)


def enter_unpolled(tally: Tally, records: Sequence[Record], budgets: ModelBudgets) -> None:
    """Requests that are known from their records alone."""
    enter_breaches(tally, records, budgets)
    enter_quantiles(tally, records)
    ttfts = [record.ttft for record in records]
    _count(tally.timers[Timer.FIRST_TOKEN], LADDERS[Timer.FIRST_TOKEN], ttfts)
    if tokens := sum(record.output_tokens or 0 for record in records):
        tally.counts.add(Count.OUTPUT_TOKENS, tokens)
    enter_unpolled_finishes(tally, records, budgets)


def enter_unpolled_finishes(tally: Tally, records: Sequence[Record], budgets: ModelBudgets) -> None:
    enter_finishes(tally, records, budgets)
    tally.totals.add(Total.DECODE_SECONDS, sum(record.duration - record.ttft for record in records))
    tally.totals.add(Total.DECODED_REQUESTS, len(records))
    tally.counts.add(Count.OK, len(records))
    _count(tally.timers[Timer.DURATION], LADDERS[Timer.DURATION], [r.duration for r in records])
    if tokens := sum(record.prompt_tokens or 0 for record in records):
        tally.counts.add(Count.FINISHED_PROMPT_TOKENS, tokens)


def _grouped(records: Iterable[Record], key: Callable[[Record], K]) -> dict[K, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return groups


def _by_budget(
    records: Sequence[Record], budgets: ModelBudgets
) -> list[tuple[Budget, Sequence[Record]]]:
    if not budgets.sized:
        return [(budgets.unsized, records)]
    groups = _grouped(records, lambda record: budgets.for_prompt(record.prompt_tokens).name)
    return [(budget, groups[budget.name]) for budget in budgets if budget.name in groups]


def _alike(records: Sequence[Record], budget: Budget) -> Iterable[list[Record]]:
    """Groups that lie on one side of every threshold, so that their means can stand for them."""
    thresholds, limits = sorted([*TAIL_THRESHOLDS, budget.ttft]), list(budget.phases.items())

    def side(record: Record) -> object:
        ttft, phases = record.ttft, record.phases
        overran = tuple([phases.get(p, 0) > limit for p, limit in limits]) if limits else ()
        return fine_bin(ttft), bisect_left(thresholds, ttft), tuple(phases), overran

    return _grouped(records, side).values()


def _count(ladder: Ladder, bounds: Sequence[float], values: Sequence[float]) -> None:
    ladder.counts.merge(Counter(map(bisect_left, repeat(bounds), values)))
    ladder.total += sum(values)


def _note_exemplars(
    ladder: Ladder, bounds: Sequence[float], values: Sequence[float], records: Sequence[Record]
) -> None:
    last_in_bucket = dict(zip(map(bisect_left, repeat(bounds), values), count(), strict=False))
    for bucket, index in last_in_bucket.items():
        if (record := records[index]).trace_id:
            ladder.exemplars[bucket] = Exemplar(record.finished_at, values[index], record.trace_id)
