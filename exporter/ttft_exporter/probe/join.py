"""Chooses the best account of the engine's time from the ones at hand. Pure."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from ttft_exporter.model.phases import Phase
from ttft_exporter.model.sums import Sums
from ttft_exporter.probe.attempt import Attempt, EngineTiming, TimedBy
from ttft_exporter.probe.engine_watch import EngineActivity
from ttft_exporter.probe.rise import with_kv_wait
from ttft_exporter.probe.split import NOISE_SECONDS, Observations


def join(
    attempt: Attempt, activities: Sequence[EngineActivity], *, has_gateway: bool
) -> Observations:
    """From the request itself: its response, and the metrics of the engines that served it."""
    timed = [(seen, seen.timing) for seen in activities if seen.timing]
    could_have_served = [seen for seen in activities if not seen.missed]
    observed = Observations(
        attempt.timing,
        cold_start=cold_start(attempt, activities),
        several_engines=attempt.is_disaggregated or any(s.is_worker for s in could_have_served),
        has_gateway=has_gateway,
        engine_lag=max((seen.lag for seen in could_have_served), default=0.0),
    )
    if not timed:
        return _with_kv_wait(observed, could_have_served)
    if timed[1:] or timed[0][0].did_part:
        phases: Sums[Phase] = Sums()
        for _, timing in timed:
            phases.merge(timing.phases)
        decode = max((t.decode for _, t in timed if t.decode is not None), default=None)
        total = EngineTiming(phases, TimedBy.METRICS, decode)
        return replace(observed, timing=total, several_engines=True)
    seen, timing = timed[0]
    own = attempt.timing
    if own and own.total > timing.total + NOISE_SECONDS:
        return _with_kv_wait(observed, could_have_served)  # the metrics timed another request
    if own and (own.is_whole or Phase.UNATTRIBUTED in timing.phases):
        timing = own if own.is_whole else _with_overhead(own, timing.total - own.total)
    return replace(
        observed, timing=timing, sampled_between=seen.sampled_between, engine_lag=seen.lag
    )


def _with_kv_wait(observed: Observations, activities: Sequence[EngineActivity]) -> Observations:
    """The queue in a decode worker's response holds its wait for KV. Others' waits estimate it."""
    timing, waits = observed.timing, [seen.kv_wait for seen in activities if seen.kv_wait != 0]
    if timing is None or timing.is_whole or not (waits or observed.several_engines):
        return observed
    told = [wait for wait in waits if wait is not None]
    phases = with_kv_wait(timing.phases, fmean(told) if told else None)
    return replace(observed, timing=replace(timing, phases=phases), is_estimate=bool(told))


def cold_start(attempt: Attempt, activities: Sequence[EngineActivity]) -> float | None:
    """How long the request waited while every replica was closed or asleep."""
    could_have_served = [seen for seen in activities if not seen.missed]
    if any(seen.was_up for seen in could_have_served):
        return 0.0
    if attempt.sent is None or any(s.was_up or s.closed_until is None for s in activities):
        return None
    # A token from behind a port that never opened came from some other replica.
    is_answered = bool(attempt.token_times)
    ends = [
        s.closed_until
        for s in could_have_served
        if s.closed_until and (s.opened or not is_answered)
    ]
    return max(min(*ends, attempt.stopped) - attempt.sent, 0.0) if ends else None


def with_direct(observed: Observations, direct: Sequence[Attempt], was_busy: bool) -> Observations:
    """Fills in what the request's own timing lacks from like requests straight to the engine."""
    quickest, own = min(direct, key=_in_engine), observed.timing
    lacking = [_in_engine(d) - (d.timing.total if own and d.timing else 0.0) for d in direct]
    least = min(lacking)
    is_steady = not was_busy and max(lacking) - least <= 2 * NOISE_SECONDS + 0.05 * least
    if own and not (is_steady and all(attempt.timing for attempt in direct)):
        return observed
    if own:
        timing = _with_overhead(own, least)
    elif quickest.timing and is_steady:
        timing = _with_overhead(quickest.timing, least - quickest.timing.total)
        timing = replace(timing, timed_by=TimedBy.DIRECT_REQUEST)
    else:
        phases = {Phase.UNATTRIBUTED: least}
        timing = EngineTiming(phases, TimedBy.DIRECT_REQUEST, quickest.spread)
    return replace(observed, timing=replace(timing, is_whole=is_steady), is_estimate=True)


def _in_engine(direct: Attempt) -> float:
    return max(direct.stopped - (direct.sent or direct.began) - direct.round_trip, 0.0)


def _with_overhead(timing: EngineTiming, seconds: float) -> EngineTiming:
    phases = {**timing.phases, Phase.OVERHEAD: max(seconds, 0.0)}
    return replace(timing, phases=phases, is_whole=True)
