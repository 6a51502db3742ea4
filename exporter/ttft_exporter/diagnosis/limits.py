"""Which limit made a queue: what stopped the next request, and what would have stopped it next."""

from collections.abc import Sequence
from typing import NamedTuple

from ttft_exporter.accounting.steps import Blocker
from ttft_exporter.accounting.tally import Tally, Total
from ttft_exporter.diagnosis.advice import Cause, Proviso
from ttft_exporter.diagnosis.changes import is_preempting
from ttft_exporter.diagnosis.forecast import Forecast, Holds
from ttft_exporter.diagnosis.pressure import MOSTLY, Pressure
from ttft_exporter.model.readings import Count
from ttft_exporter.model.text import counted, percent

# Memory that is full this often holds back the running count, whatever else does too.
OFTEN = 0.3
# These keep KV free for answers that are still to come, so theirs can be full at any usage.
RESERVING_ENGINES = ("sglang", "tensorrt-llm")
_STILL_MISSES = (
    "By an estimate, with no limit on slots or KV this traffic would still miss the budget."
)


class Limit(NamedTuple):
    cause: Cause | None
    evidence: Sequence[str] = ()
    proviso: Proviso | None = None


def find_limit(
    tally: Tally, pressure: Pressure, forecast: Forecast | None, engine: str | None
) -> Limit:
    met = _limit_met(tally, pressure)
    if forecast is None:
        return _without_forecast(met, pressure, engine)
    with_no_limit = forecast.holds()
    if with_no_limit is Holds.NO:
        return Limit(Cause.LONG_STEPS, [_STILL_MISSES])
    if met.cause is None and with_no_limit is Holds.YES and forecast.steps_had_room:
        met = _kv_by_elimination(pressure, engine)
    if met.cause is None:
        return _without_forecast(met, pressure, engine)
    if with_no_limit is Holds.PERHAPS:
        return Limit(None, met.evidence, Proviso.GPU)
    if met.cause is Cause.SLOTS_FULL and forecast.holds(kv_as_it_is=True) is not Holds.YES:
        return met._replace(proviso=Proviso.SLOTS_AND_KV)
    return met


def _limit_met(tally: Tally, pressure: Pressure) -> Limit:
    shares = pressure.shares
    if (share := shares.get(Blocker.STATE_POOL, 0)) >= OFTEN:
        seen = f"The state pool had no room for one more request for {percent(share)} of the wait."
        return Limit(Cause.STATE_POOL_FULL, [seen, *_kv_usage(pressure)])
    evidence = []
    if (share := shares.get(Blocker.KV_CACHE, 0)) >= OFTEN:
        evidence.append(
            f"The KV cache had no room for one more request for {percent(share)} of the wait."
        )
    # Priorities preempt too, with KV to spare.
    if is_preempting(tally.workload()) and (pressure.kv_usage or 1) > 0.5:
        times = counted(tally.counts[Count.PREEMPTIONS], "time")
        evidence.append(f"Running requests were preempted {times}.")
    if evidence:
        are_both_met = shares.get(Blocker.SLOTS, 0) >= max(share, OFTEN)
        return Limit(Cause.KV_CACHE_FULL, evidence, Proviso.SLOTS_AND_KV if are_both_met else None)
    if shares.get(Blocker.SLOTS, 0) < MOSTLY:
        return Limit(None)
    sat = f"Requests waited while the running count sat at {pressure.ceiling or 'its limit'}."
    is_known = Total.KV_SECONDS in tally.totals or pressure.kv_usage is not None
    return Limit(
        Cause.SLOTS_FULL, [sat, *_kv_usage(pressure)], None if is_known else Proviso.KV_UNKNOWN
    )


def _without_forecast(met: Limit, pressure: Pressure, engine: str | None) -> Limit:
    prefills = pressure.prefills
    if prefills is None or met.cause not in (None, Cause.SLOTS_FULL):
        return met
    # Where slots hold prompts rather than answers, more of them would only share the same steps.
    holds_prompts = met.cause is None or prefills >= (pressure.ceiling or 0) / 2
    if prefills >= MOSTLY and holds_prompts:
        seen = "The engine was computing prompts nearly all through the wait."
        return Limit(Cause.LONG_STEPS, [seen, *_kv_usage(pressure)])
    return _kv_by_elimination(pressure, engine) if not met.cause and prefills < 0.5 else met


def _kv_by_elimination(pressure: Pressure, engine: str | None) -> Limit:
    """For steps that had room for prompts: the next request was larger than the KV left."""
    has_free_slots = pressure.shares and pressure.shares[Blocker.SLOTS] < OFTEN
    if not has_free_slots or not (engine in RESERVING_ENGINES or (pressure.kv_usage or 0) >= 0.5):
        return Limit(None)
    seen = "Requests waited while slots were free and the steps had room for their prompts."
    return Limit(Cause.KV_CACHE_FULL, [seen, *_kv_usage(pressure)])


def _kv_usage(pressure: Pressure) -> list[str]:
    if pressure.kv_usage is None:
        return []
    return [f"The KV cache was {percent(pressure.kv_usage)} used while they waited."]
