"""Which limit made a queue: what stopped the next request, and what would have stopped it next."""

from collections.abc import Sequence
from typing import NamedTuple

from ttft_exporter.accounting.polls.blockers import RESERVING_ENGINES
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
_COMPUTING = "The engine was computing prompts nearly all through the wait."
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
        return _from_gauges_alone(met, pressure, engine)
    if forecast.steps_were_full and (met.cause is None or _holds_prompts(met, pressure)):
        return _computing(pressure)
    with_no_limit = forecast.holds()
    if with_no_limit is Holds.NO:
        of_memory = () if met.cause is Cause.SLOTS_FULL else met.evidence
        return Limit(Cause.LONG_STEPS, [*of_memory, _STILL_MISSES])
    if met.cause is None:
        if with_no_limit is Holds.YES and forecast.steps_had_room:
            return _kv_by_elimination(pressure, engine)
        return _from_gauges_alone(met, pressure, engine)
    # Full steps hold the running count steady too, as a limit would.
    if with_no_limit is Holds.PERHAPS or forecast.steps_were_full:
        are_slots = met.cause is Cause.SLOTS_FULL
        proviso = Proviso.SLOTS_AND_GPU if are_slots else Proviso.MEMORY_AND_GPU
        return Limit(None, () if are_slots and forecast.steps_were_full else met.evidence, proviso)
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
    running = pressure.ceiling or "all that it can"
    sat = f"Requests waited while a replica was running {running} at once."
    is_known = Total.KV_SECONDS in tally.totals or pressure.kv_usage is not None
    return Limit(
        Cause.SLOTS_FULL, [sat, *_kv_usage(pressure)], None if is_known else Proviso.KV_UNKNOWN
    )


def _holds_prompts(met: Limit, pressure: Pressure) -> bool:
    """If slots hold prompts rather than answers, more of them would share the same steps."""
    if met.cause not in (None, Cause.SLOTS_FULL) or (pressure.prefills or 0) < MOSTLY:
        return False
    return met.cause is None or (pressure.prefills or 0) >= (pressure.ceiling or 0) / 3


def _computing(pressure: Pressure) -> Limit:
    return Limit(Cause.LONG_STEPS, [_COMPUTING, *_kv_usage(pressure)])


def _from_gauges_alone(met: Limit, pressure: Pressure, engine: str | None) -> Limit:
    if _holds_prompts(met, pressure):
        return _computing(pressure)
    steps_had_room = pressure.prefills is not None and pressure.prefills < 0.5
    return _kv_by_elimination(pressure, engine) if steps_had_room and not met.cause else met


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
