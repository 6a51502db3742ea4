"""Turns the increase of sidecars' counters back into the tallies that they were made from."""

import itertools
import math

from ttft_exporter import catalogue as c
from ttft_exporter.accounting import entries
from ttft_exporter.accounting.steps import Blocker, Discard, Load, Step
from ttft_exporter.accounting.tally import (
    TAIL_THRESHOLDS,
    Caveat,
    Judged,
    Prefills,
    Split,
    Tally,
    Total,
)
from ttft_exporter.model.budgets import Budget, ModelBudgets
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import OUTCOMES, TOKEN_SOURCES, Pool
from ttft_exporter.model.sums import Sums, known
from ttft_exporter.series.export import COUNTS, GPU_TOTALS, bound_label
from ttft_exporter.series.view import View

FEW_REQUESTS = 10
_BREACH_COUNTS = (c.BUDGET_REQUESTS, c.BREACHES, c.CERTAIN_BREACHES, c.POSSIBLE_BREACHES)

# All that this module reads: what is needed of each replica or probe, and what of a pool alone.
# fmt: off
BY_REPLICA = (
    *_BREACH_COUNTS, c.SLOW_REQUESTS, c.SLOW_PHASE_SECONDS, c.OVERRUN, c.ATTRIBUTED,
    c.PHASE_SECONDS, c.PROMPT_TOKENS, c.FINISHED_COMPUTED_TOKENS, *GPU_TOTALS.values(),
    c.FIRST_TOKEN, c.PROBE_FIRST_TOKEN, c.PROBE_PHASE_SECONDS, c.PROBE_REQUESTS, c.PROBE_BUFFERED,
    c.WAITING_SECONDS, c.INTER_TOKEN, c.OUTPUT_TOKENS, c.REQUESTS,
)
BY_POOL = (
    c.EXACT, c.TAIL_REQUESTS, c.TAIL_PHASE_SECONDS, c.SIZED_REQUESTS, c.SIZED_TOKENS,
    c.SIZED_SECONDS, c.DISCARDED, c.DECODE_SECONDS, c.DEFERRED_SECONDS, c.BLOCKED_SECONDS,
    c.OVERRUN_MARGIN,
    *(m for m in COUNTS.values() if m not in BY_REPLICA),
)
# fmt: on


def engine_tally(pool: Pool, added: View, budgets: ModelBudgets, *, rejudge: bool) -> Tally:
    """`rejudge`: these are not the budgets that the sidecars counted by."""
    step = _step(pool, added)
    tally = _totals(step, added)
    tally.totals.add(Total.DECODED_REQUESTS, tally.split.requests)
    tally.totals.add(Total.EXACT_REQUESTS, 0 if rejudge else added.get(c.EXACT) or 0)
    tally.caveats.add(Caveat.FROM_SIDECAR)
    if tally.split.phases.get(Phase.KV_TRANSFER) and not added.get(c.EXACT):
        tally.caveats.add(Caveat.SPLIT_ESTIMATED)
    if step.first_tokens:
        entries.enter_quantiles(tally, step.first_tokens)
        entries.enter_breaches(tally, step.first_tokens, budgets.unsized)
    _enter_bands(tally, added.only(c.TAIL_REQUESTS, c.TAIL_PHASE_SECONDS), budgets.unsized)
    sizes = added.only(c.SIZED_REQUESTS, c.SIZED_TOKENS, c.SIZED_SECONDS).grouped("up_to_tokens")
    for (size,), sized in sizes.items():
        if requests := sized.get(c.SIZED_REQUESTS):
            tokens, seconds = sized.get(c.SIZED_TOKENS), sized.get(c.SIZED_SECONDS)
            tally.by_prompt[float(size)] = Prefills(requests, tokens or 0, seconds or 0)
    _enter_judged(tally, added.where(vantage="engine"), rejudge)
    for name, replica in added.by_replica().items():
        if replica.rows(f"{c.FIRST_TOKEN}_count"):
            own = _totals(_step(pool, replica), replica)
            _enter_judged(own, replica.where(vantage="engine"), rejudge)
            tally.replicas[name] = own.workload()
    return tally


def probe_tally(added: View, budget: Budget, *, rejudge: bool) -> Tally:
    tally, first_tokens = Tally(), added.histogram(c.PROBE_FIRST_TOKEN)
    entries.enter_step(tally, Step(Pool(""), (), 0, 0, first_tokens=first_tokens))
    tally.caveats.add(Caveat.FROM_SIDECAR)
    if first_tokens and first_tokens.count:
        tally.split = added.split(f"{c.PROBE_FIRST_TOKEN}_count", c.PROBE_PHASE_SECONDS)
        entries.enter_quantiles(tally, first_tokens)
        entries.enter_breaches(tally, first_tokens, budget)
        entries.enter_finished(tally, tally.split.means(), tally.split.requests, budget)
    tally.probes = added.by(c.PROBE_REQUESTS, "outcome")
    tally.totals.add(Total.BUFFERED_PROBES, added.get(c.PROBE_BUFFERED) or 0)
    timeouts = tally.probes.get("timeout", 0)
    tally.budgets[budget.name].count(timeouts, timeouts, timeouts, timeouts)
    _enter_judged(tally, added.where(vantage="client"), rejudge)
    return tally


def _totals(step: Step, added: View) -> Tally:
    entries.enter_step(tally := Tally(), step)
    tally.split = added.split(c.ATTRIBUTED, c.PHASE_SECONDS)
    tally.totals.merge(known({total: added.get(m) for total, m in GPU_TOTALS.items()}))
    return tally


def _step(pool: Pool, added: View) -> Step:
    named = added.by(c.REQUESTS, "outcome") | added.by(c.PROMPT_TOKENS, "source")
    counts = {count: named[count] for count in (*OUTCOMES, *TOKEN_SOURCES) if count in named}
    counts |= known({count: added.get(metric) for count, metric in COUNTS.items()})
    discarded, blocked = added.by(c.DISCARDED, "reason"), added.by(c.BLOCKED_SECONDS, "limit")
    return Step(
        pool,
        (),
        0,
        0,
        first_tokens=added.histogram(c.FIRST_TOKEN),
        inter_token=added.histogram(c.INTER_TOKEN),
        decode_seconds=added.get(c.DECODE_SECONDS),
        discarded={reason: n for reason in Discard if (n := round(discarded.get(reason, 0)))},
        counts=counts,
        load=Load(
            waiting_seconds=added.get(c.WAITING_SECONDS),
            deferred_seconds=added.get(c.DEFERRED_SECONDS),
            blocked={blocker: blocked[blocker] for blocker in Blocker if blocker in blocked},
        ),
    )


def _enter_bands(tally: Tally, added: View, budget: Budget) -> None:
    """The requests between each tail threshold and the next, each at their mean."""
    over = added.grouped("over")
    tails = [
        over[bound_label(threshold),].split(c.TAIL_REQUESTS, c.TAIL_PHASE_SECONDS)
        for threshold in TAIL_THRESHOLDS
    ]
    edges = itertools.pairwise([0, *TAIL_THRESHOLDS, math.inf])
    splits = itertools.pairwise([tally.split, *tails, Split()])
    for (low, high), (wider, narrower) in zip(edges, splits, strict=True):
        band = Split(wider.requests - narrower.requests, Sums(wider.phases))
        band.phases.merge(narrower.phases, -1)
        if band.requests < 1e-6 or not sum((means := band.means()).values()):
            continue
        # Extrapolation around a restart can leave a sliver of a request with seconds of its own.
        if band.requests < 0.5 and not low <= sum(means.values()) <= high:
            continue
        if low < budget.ttft < high and band.requests > FEW_REQUESTS:
            # Their mean cannot say how many of so many were over; the first tokens can.
            breaches = tally.budgets[budget.name].breaches
            slow = min(max(breaches - narrower.requests, 0), band.requests)
            scale = max(budget.ttft * 1.001 / sum(means.values()), 1)
            if slow:
                entries.enter_finished(
                    tally, {p: s * scale for p, s in means.items()}, slow, budget
                )
            rest = min(sum(means.values()), budget.ttft)
            entries.enter_finished(tally, means, band.requests - slow, budget, rest)
        else:
            entries.enter_finished(tally, means, band.requests, budget)


def _enter_judged(tally: Tally, added: View, rejudge: bool) -> None:
    if rejudge:  # a sidecar's buckets are estimates themselves, so they prove no bound
        tally.caveats.add(Caveat.BREACHES_UNBOUNDED)
        return
    tally.budgets.clear()  # the sidecars' own counts are better than estimates from their buckets
    for (name,), counted_by in added.grouped("budget").items():
        requests, breaches, certain, possible = (counted_by.get(m) or 0 for m in _BREACH_COUNTS)
        slow = counted_by.split(c.SLOW_REQUESTS, c.SLOW_PHASE_SECONDS)
        overruns, margins = counted_by.phases(c.OVERRUN), counted_by.phases(c.OVERRUN_MARGIN)
        tally.budgets[name] = Judged(requests, breaches, certain, possible, slow, overruns, margins)
