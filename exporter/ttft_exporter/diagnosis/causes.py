"""From the guilty phase to its cause, where the evidence singles one out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ttft_exporter.accounting.tally import Split, Tally, Total
from ttft_exporter.accounting.workload import Work
from ttft_exporter.diagnosis import advice
from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.diagnosis.changes import NOTICEABLY, Change, find_changes, grew, is_preempting
from ttft_exporter.diagnosis.incidents import Incident
from ttft_exporter.diagnosis.pressure import MOSTLY, Pressure, mostly_deferred, queue_hides_transfer
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Count, Role
from ttft_exporter.model.status import Gauges
from ttft_exporter.model.text import counted, duration, percent

# An idle engine's overhead is a few milliseconds; this much is waiting for other requests' steps.
LONG_STEP_SECONDS = 0.2
# Steps that are slow with less than this to compute are slow for another reason, such as the CPU.
LONG_PROMPT_TOKENS = 512
# A stall that fills less of an incident than this did not make it.
STALL_SHARE = 0.1
# Extra prefill explains a queue only if it takes this much of a replica's time.
EXTRA_PREFILL_SHARE = 0.15
# A running count this low can look like a limit when it is only a few long prompts.
FEW_SLOTS = 8

_OF_PHASE = {Phase.COLD_START: Cause.COLD_START, Phase.KV_TRANSFER: Cause.KV_TRANSFER}
_IN_THE_ENGINE = (Phase.OVERHEAD, Phase.QUEUE, Phase.PREFILL)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    cause: Cause | None
    advice: str
    evidence: Sequence[str] = ()
    replicas: Sequence[str] = ()


@dataclass(slots=True)
class _Case:
    tally: Tally
    slow: Split | None
    gauges: Gauges
    incident: Incident
    changes: Mapping[Change, str]
    evidence: list[str] = field(default_factory=list)


def diagnose(
    phase: Phase, tally: Tally, slow: Split | None, gauges: Gauges, incident: Incident
) -> Diagnosis:
    """`slow` is the finished requests that the blame rests on, if it rests on any."""
    found = _of_pool(phase, tally, slow, gauges, incident)
    if incident.peers is None:
        return found
    names = incident.peers.slow_names
    remedy = found.advice if found.cause else advice.ONE_REPLICA
    return replace(found, advice=remedy, replicas=names)


def _of_pool(
    phase: Phase, tally: Tally, slow: Split | None, gauges: Gauges, incident: Incident
) -> Diagnosis:
    if phase not in _IN_THE_ENGINE:
        evidence = _deferrals(tally) if phase is Phase.KV_TRANSFER else []
        return Diagnosis(_OF_PHASE.get(phase), advice.PHASE_ADVICE[phase], evidence)
    if phase is Phase.QUEUE and mostly_deferred(tally, gauges):
        if gauges.role is Role.DECODE and Phase.KV_TRANSFER not in tally.split.phases:
            return _of_pool(Phase.KV_TRANSFER, tally, slow, gauges, incident)
        return Diagnosis(None, advice.QUEUE_NOT_FOR_CAPACITY, _deferrals(tally))
    case = _Case(tally, slow, gauges, incident, find_changes(incident))
    pressure = Pressure.of(tally, slow)
    cause = _stall(case, phase) or _cause(case, phase, pressure)
    # A limit is told by gauges, of which the sidecars saw every poll. They can neither compare
    # replicas nor look far back, so a cause that rests on either stays.
    if cause in (None, *advice.LIMITS) and (theirs := incident.reported.get(phase, cause)) != cause:
        cause = theirs
        case.evidence.append(f"From every poll, the sidecars found {cause or 'no single cause'}.")
    evidence = [*case.evidence, *case.changes.values()]
    if phase is not Phase.PREFILL and Change.LONGER_PROMPTS not in case.changes:
        tokens = incident.during.whole.prompt_tokens if cause is Cause.LONG_STEPS else None
        evidence += [f"Prompts averaged {counted(tokens, 'token')}."] if tokens else []
    if phase is Phase.QUEUE and queue_hides_transfer(tally, gauges) and cause is not Cause.STALL:
        return Diagnosis(None, f"{advice.NO_SINGLE_CAUSE} {advice.QUEUE_WITH_TRANSFER}", evidence)
    return Diagnosis(cause, advice.advise(phase, cause, gauges.engine), evidence)


def diagnose_probe(phase: Phase) -> Diagnosis:
    """A client sees none of the engine's gauges, and its own prompt is never at fault."""
    text = advice.PROBE_PREFILL if phase is Phase.PREFILL else advice.PHASE_ADVICE[phase]
    if phase in _IN_THE_ENGINE:
        return Diagnosis(None, f"{advice.NO_SINGLE_CAUSE} {text}")
    return Diagnosis(_OF_PHASE.get(phase), text)


def _cause(case: _Case, phase: Phase, pressure: Pressure) -> Cause | None:
    if phase is Phase.PREFILL:
        return _only(_prefill_suspects(case))
    limit = _queue_limit(case, pressure) if phase is Phase.QUEUE else _long_steps(case)
    if phase is Phase.OVERHEAD and limit is None:
        return None  # nothing ties it to the engine's steps, which all other causes act through
    suspects = _capacity_suspects(case, limit)
    # What used up the capacity comes before which limit was met.
    return _only(suspects) if suspects else limit


def _only(suspects: Sequence[Cause | None]) -> Cause | None:
    """None stands for a suspect that has no name of its own, such as more traffic."""
    return suspects[0] if len(suspects) == 1 else None


def _stall(case: _Case, phase: Phase) -> Cause | None:
    if not (stalled := _stalled_seconds(case)):
        return None
    case.evidence.append(f"The engine was stalled for {duration(stalled)}.")
    mean = case.slow.means().get(phase, 0) if case.slow else 0
    return Cause.STALL if stalled >= mean else None


def _stalled_seconds(case: _Case) -> float | None:
    """None if nothing watched for a stall, and 0 if any was too short to matter."""
    during = case.incident.during.whole
    stalled = during.get(Work.STALLED_SECONDS)
    return stalled and (stalled if stalled >= STALL_SHARE * during.get(Work.SECONDS, 0) else 0)


def _long_steps(case: _Case) -> Cause | None:
    means = (case.slow or case.tally.split).means()
    overhead, prefill = means.get(Phase.OVERHEAD, 0), means.get(Phase.PREFILL, 0)
    # Without polls a stall cannot be ruled out. And no step is much longer than a prefill.
    if _stalled_seconds(case) != 0 or not LONG_STEP_SECONDS <= overhead <= 4 * prefill:
        return None
    computed = case.incident.during.whole.ratio(Work.COMPUTED_TOKENS, Work.REQUESTS)
    if computed is not None and computed < LONG_PROMPT_TOKENS:
        return None
    case.evidence.append(
        f"Requests waited {duration(overhead)} for the running step, and their own prefill took "
        f"{duration(prefill)}."
    )
    return Cause.LONG_STEPS


def _queue_limit(case: _Case, pressure: Pressure) -> Cause | None:
    preempting = is_preempting(case.tally.workload()) or is_preempting(case.incident.during.whole)
    is_full, had_room = ((share or 0) >= MOSTLY for share in (pressure.kv_full, pressure.kv_roomy))
    if pressure.kv_full is not None and not had_room:
        case.evidence.append(f"The KV cache was full for {percent(pressure.kv_full)} of the wait.")
    if preempting:
        times = counted(case.tally.counts[Count.PREEMPTIONS], "time")
        case.evidence.append(f"Running requests were preempted {times}.")
    if is_full or (preempting and not had_room):
        return Cause.KV_CACHE_FULL
    if preempting or pressure.kv_full is None or _stalled_seconds(case):
        return None
    # While prompts fill every step, more slots would not help.
    return _long_steps(case) or _slots_or_steps(case, pressure, had_room)


def _slots_or_steps(case: _Case, pressure: Pressure, had_room: bool) -> Cause | None:
    ceiling, prefills = pressure.ceiling, pressure.prefills
    if prefills is not None and prefills >= MOSTLY and (ceiling or 0) < FEW_SLOTS:
        if (pressure.kv_full or 0) > 1 - MOSTLY:
            return None
        case.evidence.append("The engine was computing prompts nearly all through the wait.")
        return Cause.LONG_STEPS
    if not (ceiling and had_room and (prefills is not None or pressure.is_highest)):
        return None
    case.evidence.append(
        f"Requests waited while the running count sat at {ceiling} and the KV cache had room."
    )
    return Cause.SLOTS_FULL


def _capacity_suspects(case: _Case, limit: Cause | None) -> list[Cause | None]:
    changes, suspects = case.changes, list[Cause | None]()
    if Change.UNEVEN_TRAFFIC in changes:
        suspects.append(Cause.UNEVEN_ROUTING)
    if Change.REPLICA_STARTING in changes and Change.FEWER_REPLICAS in changes:
        suspects.append(Cause.COLD_START)
    if Change.THROTTLED in changes:
        # Load throttles a GPU too, so it takes a comparison to say which came first.
        compared = case.incident.before or case.incident.peers
        suspects.append(Cause.GPU_THROTTLED if compared else None)
    # A full cache evicts prefixes, so there the lost hits may be its effect.
    if limit is not Cause.KV_CACHE_FULL and Change.FEWER_HITS in changes and _costs_capacity(case):
        suspects.append(None if Change.LONGER_PROMPTS in changes else Cause.LOST_CACHE_HITS)
    if limit in (Cause.SLOTS_FULL, None) and Change.LONGER_ANSWERS in changes:
        suspects.append(Cause.DECODE_STARVES_PREFILL)
    if suspects and Change.MORE_TRAFFIC in changes:
        suspects.append(None)
    return suspects


def _costs_capacity(case: _Case) -> bool:
    during = case.incident.during
    prefill = grew(case.incident, lambda work: work.per_request(Work.PREFILL_SECONDS), NOTICEABLY)
    rate = (during.whole.rate or 0) / (during.serving or 1)
    return prefill is not None and (prefill[1] - prefill[0]) * rate >= EXTRA_PREFILL_SHARE


def _prefill_suspects(case: _Case) -> list[Cause | None]:
    named = {
        Change.THROTTLED: Cause.GPU_THROTTLED,
        Change.FEWER_HITS: Cause.LOST_CACHE_HITS,
        Change.LONGER_PROMPTS: Cause.LONGER_PROMPTS,
    }
    suspects: list[Cause | None] = [c for change, c in named.items() if change in case.changes]
    if suspects or Change.SLOWER_PREFILL not in case.changes:
        return suspects
    # The same work took longer, so it shared its steps with more.
    sharing = {
        Change.LONGER_ANSWERS: Cause.DECODE_STARVES_PREFILL,
        Change.UNEVEN_TRAFFIC: Cause.UNEVEN_ROUTING,
        Change.MORE_TRAFFIC: None,
    }
    return [cause for change, cause in sharing.items() if change in case.changes]


def _deferrals(tally: Tally) -> list[str]:
    waited = tally.totals.get(Total.WAITING_SECONDS)
    deferred = tally.totals.get(Total.DEFERRED_SECONDS)
    if not (waited and deferred):
        return []
    share = percent(min(deferred / waited, 1))
    return [f"{share} of the time spent waiting was not for this engine's capacity."]
