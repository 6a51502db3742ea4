"""Names the guilty phase, its cause where the evidence singles one out, and what to do."""

from collections.abc import Sequence
from dataclasses import dataclass

from ttft_exporter.accounting.tally import Caveat, Judged, Split, Tally, Total
from ttft_exporter.diagnosis import advice
from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.diagnosis.causes import Case, Diagnosis, diagnose, diagnose_probe
from ttft_exporter.diagnosis.doubts import Doubt, InDoubt, find_doubts, holds_with, is_open
from ttft_exporter.diagnosis.forecast import Forecast
from ttft_exporter.diagnosis.incidents import Incident
from ttft_exporter.diagnosis.pressure import MOSTLY, mostly_deferred
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import Phase, largest
from ttft_exporter.model.readings import Count, Role, Timer
from ttft_exporter.model.status import Gauges, ProbeStatus, State
from ttft_exporter.model.text import counted, duration, percent


@dataclass(frozen=True, slots=True)
class Verdict:
    within_budget: bool | None
    headline: str
    advice: str
    phase: Phase | None = None
    cause: Cause | None = None
    early: bool = False  # the phase rests on the backlog: the slow requests have not finished
    stalled: bool = False
    unseen: bool = False  # its engines cannot be read now
    evidence: Sequence[str] = ()
    remedy: str = ""  # the part of the advice that says what to do
    replicas: Sequence[str] = ()  # those to blame, where the others are well
    in_doubt: InDoubt | None = None
    idle: bool = False  # no request came, as opposed to none that could be judged

    @property
    def doubts(self) -> Sequence[Doubt]:
        return self.in_doubt.about if self.in_doubt else ()

    @property
    def is_bad(self) -> bool:
        return self.within_budget is False or self.stalled

    @property
    def advice_beside_incidents(self) -> str:
        """A budget can hold through an outage, since no engine counts the requests that it cost."""
        return self.advice.replace(NOTHING_TO_DO, "").strip()

    @property
    def mood(self) -> str:
        is_good = self.within_budget and Doubt.BUDGET not in self.doubts
        return "bad" if self.is_bad or self.unseen else "good" if is_good else ""


_UNSEEN = (State.STARTING, State.DOWN, State.UNREADABLE)
_ABSENT = {
    **dict.fromkeys(_UNSEEN, "Nothing is known of requests since it was last read."),
    State.SLEEPING: "Requests wait until it is woken.",
}
NOTHING_TO_DO = "The budget holds; nothing to do."
_IDLE = "No requests."
_NO_BUCKETS = "The metrics have no histogram buckets."
_STALLED = (
    "Requests are in the engine and no token is coming, though /health may say 200. Read its log, "
    "then restart it."
)


def judge(
    tally: Tally,
    budget: Budget,
    judged: Judged,
    tail: Split | None,
    gauges: Gauges,
    incident: Incident,
    probe: ProbeStatus | None = None,
    forecast: Forecast | None = None,
) -> Verdict:
    known = judged.requests > 0 and Caveat.NO_BUCKETS not in tally.caveats
    holds = holds_with(judged.breaches, budget, judged) if known else None
    if gauges.stalled:
        return Verdict(
            holds,
            "Stalled.",
            _STALLED,
            cause=Cause.STALL,
            stalled=True,
            replicas=gauges.stalled_replicas,
        )
    is_close = is_open(budget, judged)
    # An estimate can come to a small part of one request.
    has_breaches = bool(round(judged.breaches) or judged.slow.requests or holds is False)
    phase, finding, early = _blame(tally, budget, judged, tail, gauges)
    failures = _failed_probes(tally, probe) if probe else ""
    is_buffered = bool(round(tally.totals.get(Total.BUFFERED_PROBES, 0)))
    is_failing = bool(failures and probe and probe.is_failing)
    if failures and holds is None:
        return Verdict(None, failures, "No token came to be timed.", unseen=is_failing)

    if phase and holds and not (early or has_breaches):
        has_trouble = bool(gauges.absent or failures or is_buffered)
        found = Diagnosis(None, _reassurance(gauges, is_close, has_trouble))
    elif phase and probe:
        found = diagnose_probe(phase)
    elif phase:
        found = diagnose(phase, Case(tally, None if early else tail, gauges, incident, forecast))
    elif probe and judged.slow.requests:
        found = Diagnosis(None, advice.UNSPLIT_AT_THE_CLIENT)
    elif gauges.role is Role.DECODE and judged.slow.phases.get(Phase.UNATTRIBUTED):
        found = Diagnosis(None, advice.QUEUE_WITH_TRANSFER)
    else:
        found = Diagnosis(None, "")
    in_doubt = None
    if known and Caveat.BREACHES_UNBOUNDED not in tally.caveats:
        guilty = phase if (has_breaches or is_close) and not early else None
        in_doubt = find_doubts(budget, judged, guilty, gauges.bucket_advice)
    if in_doubt and in_doubt.other_phases:
        finding = f"By the estimate, {finding}"
    standing = (
        _unjudged(tally, gauges) if holds is None else _headline(tally, budget, judged, gauges)
    )
    return Verdict(
        holds,
        _sentences(
            gauges.absent and f"The engine is {gauges.absent}.",
            failures,
            standing,
            _gave_up(tally),
        ),
        _sentences(
            gauges.absent and _ABSENT[gauges.absent],
            finding,
            found.advice,
            advice.BUFFERED if is_buffered else None,
        ),
        phase,
        found.cause,
        early,
        unseen=gauges.absent in _UNSEEN or is_failing,
        evidence=found.evidence,
        remedy=found.advice,
        replicas=found.replicas,
        in_doubt=in_doubt,
        idle=standing == _IDLE,
    )


def _sentences(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))


def _reassurance(gauges: Gauges, is_close: bool, has_trouble: bool) -> str:
    if gauges.waiting:
        return f"The budget holds so far, with {counted(gauges.waiting, 'request')} waiting."
    if is_close:
        return ""
    return "The budget holds." if has_trouble else NOTHING_TO_DO


def _failed_probes(tally: Tally, probe: ProbeStatus) -> str:
    sent = {outcome: round(probes) for outcome, probes in sorted(tally.probes.items())}
    failed = {outcome: probes for outcome, probes in sent.items() if probes and outcome != "ok"}
    if not failed:
        return ""
    which = f"{sum(failed.values()):,} of {counted(sum(sent.values()), 'probe')}"
    which = which if sum(sent.values()) > 1 else "The probe"
    why = f": {probe.problem.rstrip('.')}" if probe.problem else ""
    return f"{which} failed ({', '.join(failed)}){why}."


def _unjudged(tally: Tally, gauges: Gauges) -> str:
    seen = tally.split.requests or tally.timers[Timer.FIRST_TOKEN].count
    refused = sum(tally.counts.get(count, 0) for count in (Count.REJECTED, Count.ERROR))
    if round(refused) and not seen:
        return f"No request got a token: the engine refused or failed {round(refused):,}."
    has_requests = seen or gauges.waiting or gauges.running or _gave_up(tally)
    return "The budget cannot be judged." if has_requests else _IDLE


def _gave_up(tally: Tally) -> str:
    clients = round(tally.counts.get(Count.ABANDONED, 0))
    return f"About {counted(clients, 'client')} gave up before a first token." if clients else ""


def _headline(tally: Tally, budget: Budget, judged: Judged, gauges: Gauges) -> str:
    """It says "missed" and not "took", since a client that gave up has no TTFT."""
    holds = holds_with(judged.breaches, budget, judged)
    state = "within budget" if holds else "over budget"
    state = f"Probably {state}" if is_open(budget, judged) else state.capitalize()
    if holds and gauges.longest_wait > budget.ttft:
        state += " so far, but a queue is building"
    is_sure = judged.certain == judged.possible and Caveat.BREACHES_UNBOUNDED not in tally.caveats
    missed = f"missed the {duration(budget.ttft)} budget"
    if holds and not round(judged.breaches):
        about = "" if is_sure else "an estimated "
        return f"{state}: {about}0 of {counted(judged.requests, 'request')} {missed}."
    return (
        f"{state}: {'' if is_sure else 'about '}{percent(judged.breaches / judged.requests)} of "
        f"requests {missed}; the target allows {percent(1 - budget.target)}."
    )


def _blame(
    tally: Tally, budget: Budget, judged: Judged, tail: Split | None, gauges: Gauges
) -> tuple[Phase | None, str, bool]:
    if Caveat.NO_BUCKETS in tally.caveats:
        if not tally.split.requests:
            return None, _NO_BUCKETS, False
        phase, finding = _largest(tally.split.phases, "the mean TTFT")
        return phase, f"{finding} {_NO_BUCKETS}", False
    # The split comes at the finish, so it can trail an incident by a whole decode.
    finished = judged.slow.requests
    overdue = gauges.longest_wait > budget.ttft and not (finished or gauges.absent)
    if overdue or (judged.breaches - finished > finished and _unfinished_ones_queued(tally)):
        finding = "Most slow requests have not finished, so their phases are not known, but they"
        if gauges.role is Role.DECODE and mostly_deferred(tally, gauges):
            return Phase.KV_TRANSFER, f"{finding} waited for their KV.", True
        return Phase.QUEUE, f"{finding} waited in the queue.", True
    if finished:
        phase, finding = _largest(judged.overruns, advice.OVERRUN)
        excess = sum(judged.slow.phases.values()) - finished * budget.ttft
        if sum(judged.overruns.values()) < excess / 2:
            finding += (
                f" But the slow requests' longest phase is {largest(judged.slow.phases)}, and the "
                "phases' own budgets add up to more than the TTFT's, so they explain little."
            )
        return phase, finding, False
    if round(judged.breaches) and tail is None:
        return None, "No slow request has finished, so their time cannot be split.", False
    if tail is None and _only_waits_are_known(tally, gauges):
        return Phase.QUEUE, "No first token was timed, but requests queued.", True
    if tail is None:
        return None, "No request finished, so there is nothing to split.", False
    return (*_largest(tail.phases, "the slowest requests' TTFT"), False)


def _largest(seconds: dict[Phase, float], of: str) -> tuple[Phase | None, str]:
    phase, whole = largest(seconds), sum(seconds.values())
    if phase is Phase.UNATTRIBUTED or whole <= 0:
        return None, "No phase is named: the source does not split this time."
    return phase, f"{percent(seconds[phase] / whole)} of {of} was spent {advice.PLACES[phase]}."


def _only_waits_are_known(tally: Tally, gauges: Gauges) -> bool:
    """As from a log's status lines, or from metrics that lack the TTFT histogram."""
    has_queued = bool(gauges.waiting or tally.totals.get(Total.WAITING_SECONDS))
    return has_queued and not (tally.timers[Timer.FIRST_TOKEN].count or gauges.absent)


def _unfinished_ones_queued(tally: Tally) -> bool:
    split = sum(tally.split.phases.get(phase, 0) for phase in (Phase.QUEUE, Phase.KV_TRANSFER))
    waited = tally.totals.get(Total.WAITING_SECONDS, 0) - split
    unsplit = tally.timers[Timer.FIRST_TOKEN].total - sum(tally.split.phases.values())
    # An engine that splits nothing books its requests at the first token, so none is unfinished.
    return (
        waited > 0
        and waited >= MOSTLY * unsplit
        and set(tally.split.phases) != {Phase.UNATTRIBUTED}
    )
