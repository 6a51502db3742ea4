"""From the guilty phase to its cause, where the evidence singles one out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ttft_exporter.accounting.tally import Split, Tally, Total
from ttft_exporter.accounting.workload import Work
from ttft_exporter.diagnosis import advice
from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.diagnosis.changes import NOTICEABLY, Change, find_changes, grew, listed
from ttft_exporter.diagnosis.forecast import Forecast
from ttft_exporter.diagnosis.incidents import Incident
from ttft_exporter.diagnosis.limits import Limit, find_limit
from ttft_exporter.diagnosis.overhead import explain_overhead
from ttft_exporter.diagnosis.pressure import Pressure, mostly_deferred, queue_hides_transfer
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Role
from ttft_exporter.model.status import Gauges
from ttft_exporter.model.text import counted, duration, percent

# A stall that fills less of an incident than this did not make it.
STALL_SHARE = 0.1
# Extra prefill explains a queue only if it takes this much of a replica's time.
EXTRA_PREFILL_SHARE = 0.15

_OF_PHASE = {Phase.COLD_START: Cause.COLD_START, Phase.KV_TRANSFER: Cause.KV_TRANSFER}
_IN_THE_ENGINE = (Phase.OVERHEAD, Phase.QUEUE, Phase.PREFILL)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    cause: Cause | None
    advice: str
    evidence: Sequence[str] = ()
    replicas: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Case:
    tally: Tally
    slow: Split | None  # the finished requests that the blame rests on, if it rests on any
    gauges: Gauges
    incident: Incident
    forecast: Forecast | None = None


def diagnose(phase: Phase, case: Case) -> Diagnosis:
    found, peers = _of_pool(phase, case), case.incident.peers
    if peers is None:
        return found
    remedy = found.advice if found.cause else advice.ONE_REPLICA
    if peers.are_ranks:  # no series has them apart, so an alert can name them only in these words
        remedy = f"{advice.SLOW_RANKS} {listed(peers.slow_names)}. {remedy}"
    return replace(found, advice=remedy, replicas=peers.slow_names)


def _of_pool(phase: Phase, case: Case) -> Diagnosis:
    tally, gauges = case.tally, case.gauges
    if phase not in _IN_THE_ENGINE:
        evidence = _deferrals(tally) if phase is Phase.KV_TRANSFER else []
        return Diagnosis(_OF_PHASE.get(phase), advice.PHASE_ADVICE[phase], evidence)
    if phase is Phase.QUEUE and mostly_deferred(tally, gauges):
        if gauges.role is Role.DECODE and Phase.KV_TRANSFER not in tally.split.phases:
            return _of_pool(Phase.KV_TRANSFER, case)
        return Diagnosis(None, advice.QUEUE_NOT_FOR_CAPACITY, _deferrals(tally))
    changes = find_changes(case.incident)
    cause, seen, proviso = _cause(phase, case, changes)
    remedy = advice.advise(phase, cause, gauges.engine, proviso)
    # The sidecars saw every poll and every rank. They can neither compare replicas nor look far
    # back, so a cause that rests on either stays.
    theirs, their_advice = case.incident.reported.get(phase, (cause, remedy))
    if cause in (None, *advice.LIMITS) and (theirs, their_advice) != (cause, remedy):
        if theirs != cause:
            seen = [f"From every poll, the sidecars found {theirs or 'no single cause'}."]
        cause, remedy = theirs, their_advice
    if phase is not Phase.PREFILL and changes.keys() & {Change.MORE_TRAFFIC, Change.SURGE}:
        changes.pop(Change.SLOWER_PREFILL, None)  # busier steps, which would read as a slower GPU
    evidence = [*seen, *filter(None, changes.values())]
    if phase is not Phase.PREFILL and Change.LONGER_PROMPTS not in changes:
        tokens = case.incident.during.whole.prompt_tokens if cause is Cause.LONG_STEPS else None
        evidence += [f"Prompts averaged {counted(tokens, 'token')}."] if tokens else []
    if phase is Phase.QUEUE and queue_hides_transfer(tally, gauges) and cause is not Cause.STALL:
        return Diagnosis(None, f"{advice.NO_SINGLE_CAUSE} {advice.QUEUE_WITH_TRANSFER}", evidence)
    return Diagnosis(cause, remedy, evidence)


def diagnose_probe(phase: Phase) -> Diagnosis:
    """A client sees none of the engine's gauges, and its own prompt is never at fault."""
    text = advice.PROBE_PREFILL if phase is Phase.PREFILL else advice.PHASE_ADVICE[phase]
    if phase in _IN_THE_ENGINE:
        return Diagnosis(None, f"{advice.NO_SINGLE_CAUSE} {text}")
    return Diagnosis(_OF_PHASE.get(phase), text)


def _cause(phase: Phase, case: Case, changes: Collection[Change]) -> Limit:
    stalled = _stalled_seconds(case)
    evidence = [f"The engine was stalled for at least {duration(stalled)}."] if stalled else []
    if stalled and stalled >= (case.slow.means().get(phase, 0) if case.slow else 0):
        return Limit(Cause.STALL, evidence)
    if phase is Phase.PREFILL:
        return Limit(_only(_prefill_suspects(changes)), evidence)
    overhead = explain_overhead(case.tally, case.slow, case.incident, never_stalled=stalled == 0)
    limit, has_long_steps = overhead, overhead.cause is Cause.LONG_STEPS
    if phase is Phase.OVERHEAD and not has_long_steps:
        # Nothing ties it to the engine's steps, which all other causes act through.
        return overhead._replace(evidence=[*evidence, *overhead.evidence])
    if phase is Phase.QUEUE:
        pressure = Pressure.of(case.tally, case.slow)
        limit = find_limit(case.tally, pressure, case.forecast, case.gauges.engine)
        # With no forecast, that wait is the best sign that more slots would not help.
        is_unchecked = limit.cause is Cause.SLOTS_FULL and not case.forecast
        if has_long_steps and (is_unchecked or not (limit.cause or limit.proviso)):
            limit = overhead
    if stalled and limit.cause is not Cause.KV_CACHE_FULL:
        limit = Limit(None)  # a running count that stands still is then no sign of a limit
    # What used up the capacity comes first. If several things did, the limit is still a remedy.
    if suspect := _only(_capacity_suspects(case, changes, limit)):
        return Limit(suspect, [*evidence, *limit.evidence] if _was_met(limit) else evidence)
    return limit._replace(evidence=[*evidence, *limit.evidence])


def _was_met(limit: Limit) -> bool:
    """As opposed to forecast, which assumes that the engine and its share of traffic stay."""
    return limit.cause not in (None, Cause.LONG_STEPS)


def _only(suspects: Sequence[Cause | None]) -> Cause | None:
    """None stands for a suspect that has no name of its own, such as more traffic."""
    return suspects[0] if len(suspects) == 1 else None


def _stalled_seconds(case: Case) -> float | None:
    """None if nothing watched for a stall, and 0 if any was too short to matter."""
    during = case.incident.during.whole
    stalled = during.get(Work.STALLED_SECONDS)
    return stalled and (stalled if stalled >= STALL_SHARE * during.get(Work.SECONDS, 0) else 0)


def _capacity_suspects(case: Case, changes: Collection[Change], limit: Limit) -> list[Cause | None]:
    suspects = list[Cause | None]()
    if Change.UNEVEN_TRAFFIC in changes:
        suspects.append(Cause.UNEVEN_ROUTING if Change.ROOM_ON_PEERS in changes else None)
    if Change.SLOWER_STEPS in changes and Change.THROTTLED not in changes:
        suspects.append(Cause.SLOW_REPLICA)
    if Change.REPLICA_STARTING in changes and Change.FEWER_REPLICAS in changes:
        suspects.append(Cause.COLD_START)
    if Change.THROTTLED in changes:
        # Load throttles a GPU too, so it takes a comparison to say which came first.
        compared = case.incident.before or case.incident.peers
        suspects.append(Cause.GPU_THROTTLED if compared else None)
    # A full cache evicts prefixes, so there the lost hits may be its effect.
    is_full = limit.cause is Cause.KV_CACHE_FULL
    if not is_full and Change.FEWER_HITS in changes and _costs_capacity(case):
        suspects.append(Cause.LOST_CACHE_HITS)
    if not is_full and Change.LONGER_ANSWERS in changes:
        suspects.append(Cause.DECODE_STARVES_PREFILL)
    if Change.LONGER_PROMPTS in changes:  # a limit says more exactly what they ran into
        suspects.append(None if limit.cause else Cause.LONGER_PROMPTS)
    return [*suspects, None] if Change.SURGE in changes else suspects


def _costs_capacity(case: Case) -> bool:
    during = case.incident.during
    prefill = grew(case.incident, lambda work: work.per_request(Work.PREFILL_SECONDS), NOTICEABLY)
    rate = (during.whole.rate or 0) / (during.serving or 1)
    return prefill is not None and (prefill[1] - prefill[0]) * rate >= EXTRA_PREFILL_SHARE


def _prefill_suspects(changes: Collection[Change]) -> list[Cause | None]:
    if Change.SLOWER_STEPS in changes and Change.THROTTLED not in changes:
        return [Cause.SLOW_REPLICA]
    named = {
        Change.THROTTLED: Cause.GPU_THROTTLED,
        Change.FEWER_HITS: Cause.LOST_CACHE_HITS,
        Change.LONGER_PROMPTS: Cause.LONGER_PROMPTS,
    }
    suspects: list[Cause | None] = [c for change, c in named.items() if change in changes]
    if suspects or Change.SLOWER_PREFILL not in changes:
        return suspects
    # The same work took longer, so it shared its steps with more.
    sharing = {
        Change.LONGER_ANSWERS: Cause.DECODE_STARVES_PREFILL,
        Change.ROOM_ON_PEERS: Cause.UNEVEN_ROUTING,
        Change.SURGE: None,
    }
    return [cause for change, cause in sharing.items() if change in changes]


def _deferrals(tally: Tally) -> list[str]:
    waited = tally.totals.get(Total.WAITING_SECONDS)
    deferred = tally.totals.get(Total.DEFERRED_SECONDS)
    if not (waited and deferred):
        return []
    share = percent(min(deferred / waited, 1))
    return [f"{share} of the time spent waiting was not for this engine's capacity."]
