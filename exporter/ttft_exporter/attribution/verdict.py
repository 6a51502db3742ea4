"""Names the guilty phase, its cause where the evidence singles one out, and what to do."""

from dataclasses import dataclass
from enum import StrEnum, auto

from ttft_exporter.attribution.advice import PHASE_ADVICE as PHASE_ADVICE
from ttft_exporter.attribution.advice import (
    QUEUE_NOT_FOR_CAPACITY,
    QUEUE_WITH_TRANSFER,
    UNSPLIT_AT_THE_CLIENT,
    slots_setting,
)
from ttft_exporter.attribution.tally import Caveat, Judged, Split, Tally, Total
from ttft_exporter.attribution.tracker import State
from ttft_exporter.config import Budget
from ttft_exporter.phases import Phase, largest
from ttft_exporter.readings import Count, Role, Timer
from ttft_exporter.text import counted, duration, percent

# An idle engine's overhead is a few milliseconds; this much is waiting for other requests' steps.
LONG_STEP_SECONDS = 0.2
PREEMPTIONS_PER_REQUEST = 0.05
MOSTLY = 0.7


class Cause(StrEnum):
    KV_CACHE_FULL = auto()
    SLOTS_FULL = auto()
    LONG_STEPS = auto()
    STALL = auto()


@dataclass(frozen=True, slots=True)
class Now:
    """One model's gauges at the end of the window."""

    waiting: float | None = None
    running: float | None = None
    kv_usage: float | None = None
    longest_wait: float = 0.0
    stalled: bool = False
    absent: State | None = None  # why none of its engines is serving
    deferred: float | None = None
    role: Role = Role.BOTH
    engine: str | None = None  # the kind, if all of its engines are of one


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

    @property
    def is_bad(self) -> bool:
        return self.within_budget is False or self.stalled


_CAUSES = {
    Cause.KV_CACHE_FULL: (
        "The KV cache is full, so new requests cannot start. Add replicas or KV memory, or "
        "shorten contexts; more slots will not help."
    ),
    Cause.SLOTS_FULL: (
        "Requests waited while the running count sat at {slots} and the KV cache had room. "
        "Raise {setting} or add replicas."
    ),
    Cause.LONG_STEPS: (
        "Long prompts fill the engine's steps and other requests wait for them; overhead is "
        "mostly that hidden queueing. Send long prompts elsewhere, shorten them, or add replicas."
    ),
    Cause.STALL: (
        "The engine stalled for {stalled}: requests were in it and no token came, which is "
        "hidden queueing. Look in its log for a hang, a pause or a compilation."
    ),
}
_UNSEEN = (State.STARTING, State.DOWN, State.UNREADABLE)
_ABSENT = {
    **dict.fromkeys(_UNSEEN, "Nothing is known of requests since it was last read."),
    State.SLEEPING: "Requests wait until it is woken.",
}
_STALLED = (
    "Requests are in the engine and no token is coming, though /health may say 200. Read its log, "
    "then restart it."
)


def within(budget: Budget, breaches: float, requests: float) -> bool:
    return breaches <= (1 - budget.target) * requests + 1e-9


def judge(
    tally: Tally,
    budget: Budget,
    judged: Judged,
    tail: Split | None,
    now: Now,
    vantage: str = "engine",
) -> Verdict:
    known = judged.requests > 0 and Caveat.NO_BUCKETS not in tally.caveats
    holds = within(budget, judged.breaches, judged.requests) if known else None
    if now.stalled:
        return Verdict(holds, "Stalled.", _STALLED, cause=Cause.STALL, stalled=True)
    in_doubt = within(budget, judged.certain, judged.requests) != within(
        budget, judged.possible, judged.requests
    )
    headline = _headline(tally, budget, judged, holds, in_doubt, now)
    phase, advice, early = _blame(tally, budget, judged, tail, now)
    cause = None
    if phase and holds and not (early or judged.slow.requests or judged.breaches):
        if now.waiting:
            advice += f" The budget holds so far, with {counted(now.waiting, 'request')} waiting."
        elif not in_doubt:
            advice += " The budget holds." if now.absent else " The budget holds; nothing to do."
    elif phase:
        cause = _cause(tally, phase, tail, now) if vantage == "engine" else None
        advice += f" {_advice(tally, phase, cause, now)}"
    elif vantage == "client" and judged.slow.requests:
        advice += f" {UNSPLIT_AT_THE_CLIENT}"
    if now.absent:
        headline = f"The engine is {now.absent}. {headline}"
        advice = f"{_ABSENT[now.absent]} {advice}"
    return Verdict(holds, headline, advice, phase, cause, early, unseen=now.absent in _UNSEEN)


def _headline(
    tally: Tally, budget: Budget, judged: Judged, holds: bool | None, in_doubt: bool, now: Now
) -> str:
    limit = duration(budget.ttft)
    if holds is None:
        seen = tally.split.requests or tally.timers[Timer.FIRST_TOKEN].count
        return (
            "The budget cannot be judged." if seen or now.waiting or now.running else "No requests."
        )
    state = "within budget" if holds else "over budget"
    state = f"Probably {state}" if in_doubt else state.capitalize()
    if holds and now.longest_wait > budget.ttft:
        state += " so far, but a queue is building"
    is_sure = judged.certain == judged.possible and Caveat.BREACHES_UNBOUNDED not in tally.caveats
    if not judged.breaches:
        return f"{state}: 0 of {counted(judged.requests, 'request')} took over {limit}."
    return (
        f"{state}: {'' if is_sure else 'about '}{percent(judged.breaches / judged.requests)} of "
        f"requests took over {limit}; {percent(1 - budget.target)} may."
    )


def _blame(
    tally: Tally, budget: Budget, judged: Judged, tail: Split | None, now: Now
) -> tuple[Phase | None, str, bool]:
    if Caveat.NO_BUCKETS in tally.caveats:
        if not tally.split.requests:
            return None, "The page has no histogram buckets.", False
        return (*_largest(tally.split.phases, "mean TTFT (the page has no buckets)"), False)
    # The split comes at the finish, so it can trail an incident by a whole decode.
    finished = judged.slow.requests
    overdue = now.longest_wait > budget.ttft and not (finished or now.absent)
    if overdue or (judged.breaches - finished > finished and _unfinished_ones_queued(tally)):
        finding = "Most slow requests did not finish in time to be split, but they queued."
        if now.role is Role.DECODE and _mostly_deferred(tally, now):
            return Phase.KV_TRANSFER, finding.replace("queued", "waited for their KV"), True
        return Phase.QUEUE, finding, True
    if finished:
        phase, finding = _largest(judged.overruns, "the overrun")
        excess = sum(judged.slow.phases.values()) - finished * budget.ttft
        if sum(judged.overruns.values()) < excess / 2:
            finding += (
                f" But most of their time is {largest(judged.slow.phases)}, and overruns explain "
                "little of it: the phases' own budgets add up to more than the TTFT's."
            )
        return phase, finding, False
    if judged.breaches and tail is None:
        return None, "No slow request has finished, so their time cannot be split.", False
    if tail is None:
        return None, "No request finished, so there is nothing to split.", False
    return (*_largest(tail.phases, "the slowest requests' time"), False)


def _largest(seconds: dict[Phase, float], of: str) -> tuple[Phase | None, str]:
    phase, whole = largest(seconds), sum(seconds.values())
    if phase is Phase.UNATTRIBUTED or whole <= 0:
        return None, "No phase is named: the source does not split this time."
    return phase, f"{percent(seconds[phase] / whole)} of {of} is {phase}."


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


def _mostly_deferred(tally: Tally, now: Now) -> bool:
    """Whether most of the waiting was for something other than this pool's capacity."""
    if waited := tally.totals.get(Total.WAITING_SECONDS):
        return tally.totals.get(Total.DEFERRED_SECONDS, 0) > waited / 2
    return (now.deferred or 0) > (now.waiting or 0) / 2


def _queue_hides_transfer(tally: Tally, now: Now) -> bool:
    return (
        now.role is Role.DECODE
        and Phase.KV_TRANSFER not in tally.split.phases
        and Total.DEFERRED_SECONDS not in tally.totals
    )


def _cause(tally: Tally, phase: Phase, tail: Split | None, now: Now) -> Cause | None:
    if phase is Phase.QUEUE:
        in_doubt = _mostly_deferred(tally, now) or _queue_hides_transfer(tally, now)
        return None if in_doubt else _queue_cause(tally)
    means = tail.means() if tail else {}
    stalled = tally.totals.get(Total.STALLED_SECONDS)
    if stalled and stalled >= means.get(phase, 0):
        return Cause.STALL
    # Without polls a stall cannot be ruled out. And no step is much longer than a prefill.
    overhead, prefill = means.get(Phase.OVERHEAD, 0), means.get(Phase.PREFILL, 0)
    if phase is Phase.OVERHEAD and stalled == 0 and LONG_STEP_SECONDS <= overhead <= 4 * prefill:
        return Cause.LONG_STEPS
    return None


def _queue_cause(tally: Tally) -> Cause | None:
    requests = max(tally.timers[Timer.FIRST_TOKEN].count, 1)
    preempting = tally.counts.get(Count.PREEMPTIONS, 0) >= PREEMPTIONS_PER_REQUEST * requests
    watched = tally.totals.get(Total.WAITING_SECONDS_WITH_KV_KNOWN, 0)
    kv_full = tally.totals.get(Total.WAITING_SECONDS_WITH_KV_FULL, 0)
    kv_roomy = tally.totals.get(Total.WAITING_SECONDS_WITH_KV_ROOMY, 0)
    had_room = kv_roomy >= MOSTLY * watched > 0
    if kv_full >= MOSTLY * watched > 0 or (preempting and not had_room):
        return Cause.KV_CACHE_FULL
    if preempting or not watched or tally.totals.get(Total.STALLED_SECONDS):
        return None
    # Long steps show as overhead. While prompts fill every step, more slots would not help.
    if tally.split.phases.get(Phase.OVERHEAD, 0) >= LONG_STEP_SECONDS * tally.split.requests > 0:
        return Cause.LONG_STEPS
    return Cause.SLOTS_FULL if had_room and _slots(tally) else None


def _slots(tally: Tally) -> int | None:
    """The running count's ceiling, if that is about where it stood while requests waited."""
    waits = tally.waiting_by_running
    ceiling = max(waits, default=0)
    # The gauge is read after a step's finishes and before their slots are filled again.
    near = sum(s for running, s in waits.items() if running >= min(ceiling - 1, 0.9 * ceiling))
    return ceiling if ceiling and near >= MOSTLY * sum(waits.values()) else None


def _advice(tally: Tally, phase: Phase, cause: Cause | None, now: Now) -> str:
    if phase is Phase.QUEUE and _queue_hides_transfer(tally, now):
        return QUEUE_WITH_TRANSFER
    if phase is Phase.QUEUE and _mostly_deferred(tally, now):
        return QUEUE_NOT_FOR_CAPACITY
    if cause is None:
        return PHASE_ADVICE.get(phase, "")
    stalled = duration(tally.totals.get(Total.STALLED_SECONDS, 0))
    return _CAUSES[cause].format(
        slots=_slots(tally), stalled=stalled, setting=slots_setting(now.engine)
    )
