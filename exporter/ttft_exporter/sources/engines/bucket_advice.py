"""What would make an engine's count of breaches exact: mostly, a flag that adds a bucket bound."""

import json
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from ttft_exporter.model.budgets import ModelBudgets
from ttft_exporter.model.readings import Count, Pool, Reading, Role, Series, Timer
from ttft_exporter.model.status import NO_SPANS, BucketAdvice, Status
from ttft_exporter.model.text import duration
from ttft_exporter.sources.engines import sglang, tensorrt_llm, vllm

# vLLM's first queue and prefill bucket ends at 0.3 s, which hides the phases of a small budget.
FINER_PHASES, SMALL_BUDGET = (0.01, 0.025, 0.05, 0.1, 0.15, 0.2), 1.0
_SPANS = "turn on spans; `ttft check` gives the settings."

Bounds = tuple[float, ...]


def with_bucket_advice(status: Status, budgets_for: Callable[[str], ModelBudgets]) -> Status:
    if status.reading is None:
        return status
    ranks: defaultdict[Pool, list[Series]] = defaultdict(list)
    for series in status.reading.series.values():
        ranks[series.pool].append(series)
    pools = dict(status.pools)
    for pool, gauges in status.pools.items():
        if advice := advice_for(status.reading, ranks[pool], budgets_for(pool.model)):
            pools[pool] = replace(gauges, bucket_advice=advice)
    return replace(status, pools=pools)


def advice_for(
    reading: Reading, ranks: Sequence[Series], budgets: ModelBudgets
) -> BucketAdvice | None:
    """None if the budget lies on a bound, or the engine shows no bounds to keep."""
    bounds, limit = _bounds(ranks, Timer.FIRST_TOKEN), budgets.unsized.ttft
    # Budgets by prompt size apply only with records, which need no bound.
    if not bounds or limit in bounds:
        return None
    # No metric gives vLLM's version, but this counter came in the same release as the flag.
    is_recent = any(Count.REJECTED in series.counts for series in ranks)
    limits, phases = tuple(budget.ttft for budget in budgets), _bounds(ranks, Timer.QUEUE)
    role, takes_spans = ranks[0].role, reading.takes_spans
    advice = _advice(reading.engine, role, is_recent, takes_spans, limits, bounds, phases)
    return advice if takes_spans else advice._replace(words=f"{NO_SPANS} {advice.words}")


@lru_cache(maxsize=128)  # it is asked for at every poll
def _advice(
    kind: str,
    role: Role,
    is_recent: bool,
    takes_spans: bool,
    limits: Bounds,
    bounds: Bounds,
    phases: Bounds,
) -> BucketAdvice:
    wanted, lead = _tidy((*bounds, *limits)), "To count breaches exactly,"
    if kind == vllm.VLLM.kind and is_recent:
        families = {"time_to_first_token": wanted}
        if phases:  # even unchanged, or the flag would drop bounds that an earlier one set
            finer = FINER_PHASES if min(limits) < SMALL_BUDGET else ()
            families["request_latency"] = _tidy((*phases, *finer))
        flag = f"--custom-histogram-buckets '{json.dumps(families, separators=(',', ':'))}'"
        return BucketAdvice(f"{lead} start vLLM (0.32 or later) with this flag:", flag)
    if kind == vllm.VLLM.kind and takes_spans:
        return BucketAdvice(
            f"{lead} {_SPANS} Or upgrade: vLLM can put a bucket bound at the budget from 0.32 on, "
            "and this one seems older."
        )
    if kind == sglang.SGLANG.kind:
        # A prefill worker sends no token, so its TTFT is read from its end-to-end histogram.
        name = "e2e-request-latency" if role is Role.PREFILL else "time-to-first-token"
        flag = " ".join([f"--bucket-{name}", *map(str, wanted)])
        return BucketAdvice(f"{lead} start SGLang (0.4.8 or later) with this flag:", flag)
    if kind == tensorrt_llm.KIND:
        return BucketAdvice(f"{lead} turn on per-request records; `ttft check` gives the settings.")
    above = bisect_left(bounds, limits[-1])
    nearest = " or ".join(map(duration, bounds[max(above - 1, 0) : above + 1]))
    return BucketAdvice(f"{lead} set the budget to {nearest}, where the engine has a bucket bound.")


def _bounds(ranks: Sequence[Series], timer: Timer) -> Bounds:
    return next((s.timers[timer].bounds[:-1] for s in ranks if timer in s.timers), ())


def _tidy(bounds: Iterable[float]) -> list[float]:
    """vLLM refuses to start unless they are positive, finite and strictly increasing."""
    usable = {bound for bound in bounds if 0 < bound < math.inf}
    return [int(bound) if bound == int(bound) else bound for bound in sorted(usable)]
