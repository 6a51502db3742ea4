"""What would have happened to a window's requests, had something been otherwise."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from ttft_exporter.accounting.history import Subject
from ttft_exporter.capacity.declined import BROKEN_FIGURES, CANNOT_BE_FITTED, DeclinedError
from ttft_exporter.capacity.demand import hitting
from ttft_exporter.capacity.fleet import Fleet, Logs, last_poll
from ttft_exporter.capacity.outlook import (
    SEPARATE_POOLS,
    Headroom,
    Outlook,
    assumptions_of,
    replicas_of,
    typical,
)
from ttft_exporter.capacity.prediction import Replica
from ttft_exporter.capacity.remedies import Lever, SizedRemedy, size_remedies
from ttft_exporter.capacity.simulation import Replayed
from ttft_exporter.capacity.top_rate import DEVIATIONS, FURTHEST, doubt_at, top_rate
from ttft_exporter.capacity.variants import Variant, curve
from ttft_exporter.capacity.watched import Watched, grouped
from ttft_exporter.diagnosis.planning.coarse_ticks import ticks_of_slices
from ttft_exporter.diagnosis.planning.rerun import Routed, rerouted, rerun, ttfts_of
from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.diagnosis.review.fitting import BudgetFit
from ttft_exporter.diagnosis.sizing import breach_in, with_outlook
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.model.readings import Role
from ttft_exporter.model.text import clock, counted

MOST_REQUESTS = 50_000
# The time that the engine is learnt from: the busiest so many seconds.
BUSIEST_SECONDS = 300.0
_TTFT_DOUBT = 1.2  # either way, beside that of the GPU's speed
_ESTIMATED = ("ttft.mean", "ttft.p50", "ttft.p95", "ttft.p99", "phases", "budget.breaches", "tail")

Curve = Sequence[tuple[float, float]]  # requests a second, and the p95 TTFT


@dataclass(frozen=True, slots=True)
class Plan:
    before: ModelReport
    after: ModelReport
    variant: Variant
    p95_bounds: tuple[float, float]
    over_budget_bounds: tuple[float, float]
    offered: float  # today, at the busiest
    curve: Curve
    changed_curve: Curve  # empty if only the traffic changes


class NoPlan(NamedTuple):
    before: ModelReport
    reason: str


def plan(window: Window, before: ModelReport, variant: Variant, slots: int | None) -> Plan | NoPlan:
    """`slots`: today's limit, if the config states it."""
    try:
        return _plan(window, before, variant, slots)
    except DeclinedError as refusal:
        return NoPlan(before, str(refusal))
    except BROKEN_FIGURES:
        return NoPlan(before, CANNOT_BE_FITTED)


def _plan(window: Window, before: ModelReport, variant: Variant, slots: int | None) -> Plan:
    pool, budgets = before.pool, window.budgets_of(Subject(before.pool))
    if pool.role is not Role.BOTH:
        raise DeclinedError(SEPARATE_POOLS)
    logs = window.ticks(pool) if window.ticks else ticks_of_slices(window, pool)
    for log in logs.values():
        log.slots = log.slots or slots
    breach = breach_in(before)
    fleet = Fleet.learn(logs, _busiest_until(logs, window.since), breach.since if breach else None)
    modelled = replicas_of(fleet, budgets, -math.inf)
    today, replicas = typical(fleet, modelled), variant.replicas or fleet.replicas
    schedulers = round(len(fleet.serving) * replicas / fleet.replicas)
    traffic, changed = variant.traffic or 1, variant.of(today, fleet.replicas)
    load = traffic * fleet.replicas / replicas  # on each, against today's
    _require_known(variant, today, load)

    start, routed = _requests(fleet, today, window.since, variant)
    routed = routed if replicas == fleet.replicas else rerouted(routed, schedulers)
    model, engine = changed.model._replace(group=1), today.fit.watched.log.engine
    after = rerun(routed, model, pool, budgets, engine, start).model(Subject(pool))
    offered = today.demand.rate * len(fleet.serving)
    outlook = _outlook(after, changed, load, replicas, schedulers)
    scales = {Lever.KV_SCALE: variant.kv_scale or 1, Lever.GPU_SPEED: variant.gpu_speed or 1}
    remedies = [_against_today(r, scales.get(r.lever, 1)) for r in outlook.remedies]
    assumed = [a for a in assumptions_of(fleet, modelled) if not (variant.slots and "slots" in a)]
    requests = sum(map(len, routed.values()))
    note = f"This replays the {counted(requests, 'request')} that came from {clock(start)} UTC on."
    after = replace(
        with_outlook(after, replace(outlook, remedies=remedies, assumptions=assumed)),
        exact_requests=0,
        labels=before.labels,
        incidents=None,
        worst_stretch=None,
        replicas=(),
        fit=BudgetFit(),
        notes=[note],
    )

    margin = math.exp(DEVIATIONS * doubt_at(changed, changed.predict(load), load))
    low, high = (ttfts_of(routed, model.faster(speed)) for speed in (margin, 1 / margin))
    p95, ttft = math.ceil(0.95 * requests) - 1, after.budget.ttft
    up_to = 1.25 * max(offered, offered * traffic, outlook.headroom.most if outlook.headroom else 0)
    has_changed = variant.given.keys() - {"traffic"}
    return Plan(
        before,
        replace(after, estimated=sorted({*after.estimated, *_ESTIMATED})),
        variant,
        (low[p95] / _TTFT_DOUBT, high[p95] * _TTFT_DOUBT),
        (1 - bisect_right(low, ttft) / requests, 1 - bisect_right(high, ttft) / requests),
        offered,
        curve(today, len(fleet.serving), up_to),
        curve(changed, schedulers, up_to) if has_changed else (),
    )


def _require_known(variant: Variant, today: Replica, load: float) -> None:
    if (load := load / (variant.gpu_speed or 1)) > FURTHEST:
        raise DeclinedError(
            f"A GPU would be {load:.2g} times as busy as was seen, and the model is "
            f"trusted up to {FURTHEST:g} times. It needs a busier time."
        )
    if variant.kv_scale and today.model.kv_tokens == math.inf:
        raise DeclinedError("It needs the KV cache's size or usage, to scale that.")


def _outlook(
    after: ModelReport, changed: Replica, load: float, replicas: int, schedulers: int
) -> Outlook:
    loaded, breach = changed.with_demand(changed.demand.times(load)), breach_in(after)
    remedies = size_remedies(loaded, replicas, breach.levers) if breach else []
    try:
        likely, low, high, limit = top_rate(changed)
    except DeclinedError as refusal:
        return Outlook(declined=str(refusal), remedies=remedies)
    offered, bounds = loaded.demand.rate * schedulers, (low * schedulers, high * schedulers)
    return Outlook(
        Headroom(offered, likely * schedulers, bounds, limit, replicas), remedies=remedies
    )


def _against_today(remedy: SizedRemedy, scale: float) -> SizedRemedy:
    return remedy._replace(before=remedy.before * scale, after=round(remedy.after * scale, 2))


def _busiest_until(logs: Logs, since: float) -> float:
    """The end of the five minutes with the most first tokens; the latest, of those close to it."""
    counts = sorted(
        (end, tick.first_tokens)
        for log in logs.values()
        for end, tick in log.backwards(math.inf)
        if end > since
    )
    totals, first, total = [], 0, 0.0
    for end, count in counts:
        total += count
        while counts[first][0] <= end - BUSIEST_SECONDS:
            total, first = total - counts[first][1], first + 1
        totals.append((total, end))
    most = max((total for total, _ in totals), default=0)
    return max((end for total, end in totals if total >= 0.9 * most), default=math.inf)


def _requests(fleet: Fleet, today: Replica, since: float, variant: Variant) -> tuple[float, Routed]:
    """When the first came; and all of them, or else as many around the busiest time as is quick."""
    seconds = MOST_REQUESTS / today.demand.rate / len(fleet.serving)
    last = last_poll(fleet.logs)
    since = max(since, min(fleet.until - seconds / 2, last - seconds))
    watched = {}
    for name, log in fleet.logs.items():
        with suppress(DeclinedError):
            watched[" ".join(name).strip()] = Watched.of(log, since, since + seconds, whole=True)
    if not watched:
        raise DeclinedError("It needs more requests in this window.")
    start, routed = min(each.start for each in watched.values()), {}
    for label, each in watched.items():
        new = [request for request in each.seen.requests if request.is_new]
        requests = grouped(new, 1, today.fit.costs.clumping)
        if variant.cache_hits is not None:
            requests = hitting(requests, variant.cache_hits)
        later, pace = each.start - start, variant.traffic or 1
        routed[label] = [Replayed(max(at + later, 0) / pace, *sizes) for at, *sizes in requests]  # type: ignore[arg-type]
    return start, {label: some for label, some in routed.items() if some}
