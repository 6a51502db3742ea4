"""How things are at the end of the window, and what to do: the top of each card."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto

from ttft_exporter.diagnosis.changes import listed
from ttft_exporter.diagnosis.doubts import Doubt
from ttft_exporter.diagnosis.episodes import Episode
from ttft_exporter.diagnosis.marks import MarkKind, TimeMark
from ttft_exporter.diagnosis.moments import Score
from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.model.status import State, Status
from ttft_exporter.model.text import clock, counted, duration, percent
from ttft_exporter.outputs.html.story import of_outage
from ttft_exporter.outputs.html.terms import named
from ttft_exporter.outputs.review import incidents
from ttft_exporter.outputs.review.times import day, length

TO_DO = "What to do"
Said = tuple[str, str]  # a label, and sentences


class Urgency(IntEnum):
    """In the order of the cards."""

    NOT_SERVING = auto()
    OVER_BUDGET = auto()
    AT_RISK = auto()
    RECOVERED = auto()
    WELL = auto()
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class Situation:
    urgency: Urgency
    label: str
    headline: str
    said: Sequence[Said] = ()
    remedies: Sequence[str] = ()  # they follow what to do

    @property
    def mood(self) -> str:
        moods = {Urgency.AT_RISK: "warn", Urgency.UNKNOWN: "plain"}
        return "bad" if self.urgency <= Urgency.OVER_BUDGET else moods.get(self.urgency, "good")


_STATES = {
    State.DOWN: (
        Urgency.NOT_SERVING,
        "down, or cannot be reached",
        "Send traffic to other replicas. See whether the process or pod is running, and read the "
        "end of its log. If it is restarting, it will answer once its model is loaded.",
    ),
    State.UNREADABLE: (
        Urgency.NOT_SERVING,
        "answering, but not with metrics that can be read",
        "Check the address and its credentials; `ttft check` says what is wrong. Until then, "
        "nothing is known of its requests.",
    ),
    State.STARTING: (
        Urgency.AT_RISK,
        "starting, and not serving yet",
        "Keep traffic on other replicas until the model is loaded, which can take minutes. If it "
        "takes longer than usual, read the engine's log and check its address.",
    ),
    State.SLEEPING: (Urgency.UNKNOWN, "asleep", "Wake it before you send requests, or they wait."),
    State.STALLED: (Urgency.NOT_SERVING, "stalled", "Read its log, then restart it."),
    State.READY: (Urgency.UNKNOWN, "ready, with no request to show yet", ""),
}


def of_engines(state: State, engines: Mapping[str, Status], who: str = "") -> Situation:
    """Those that are in one state, where no request tells more."""
    urgency, condition, action = _STATES[state]
    who = who or ("The engine is" if len(engines) < 2 else f"{len(engines):,} engines are")
    problems = sorted({status.problem for status in engines.values() if status.problem})
    said = [("Last poll", _sentence("; ".join(problems[:3]))), (TO_DO, action)]
    return Situation(urgency, state.capitalize(), f"{who} {condition}.", _filled(said))


def of_model(
    report: ModelReport,
    marks: Sequence[TimeMark],
    engines: Mapping[str, Status],
    start: float | None,
) -> Situation:
    """`engines` are its own, and `start` is the window's."""
    verdict, going_on = report.verdict, {mark.kind: mark for mark in marks if mark.is_ongoing}
    if state := report.gauges.absent:
        alike = {name: status for name, status in engines.items() if status.state is state}
        who = f"{len(alike)} of {len(engines)} replicas {'are' if len(alike) > 1 else 'is'}"
        situation = of_engines(state, alike, who if len(engines) > 1 else "")
        if outage := going_on.get(MarkKind.OUTAGE):
            since = _since(outage.start, start, report)
            seen = f"{'None has' if len(engines) > 1 else 'It has not'} been seen serving {since}."
            situation = replace(situation, headline=f"{situation.headline} {seen}")
        return situation
    if verdict.stalled:
        stall = going_on.get(MarkKind.STALL)
        since = f" {_since(stall.start, start, report)}" if stall else ""
        where = f" on {listed(verdict.replicas)}" if report.replicas and verdict.replicas else ""
        headline = f"Stalled: no token has come{where}{since}."
        return Situation(Urgency.NOT_SERVING, "Stalled", headline, [(TO_DO, verdict.advice)])
    if verdict.unseen:
        retry = "Run `ttft probe` on the same URL, from the same place, to see where it fails."
        return Situation(Urgency.NOT_SERVING, "Failing", verdict.headline, [(TO_DO, retry)])
    if report.ongoing:
        situation = _in_incident(report, report.ongoing, marks, start)
    elif report.incidents and not report.review:
        situation = _after_incident(report, report.incidents[0], marks)
    else:
        situation = _of_window(report)
    return _with_replicas_out(situation, engines)


def in_hindsight(situation: Situation, report: ModelReport) -> Situation:
    """A saved report is read for its whole window, however well that ended."""
    verdict = report.verdict
    if not (report.has_recovered and verdict.is_bad) or report.review or situation.mood == "bad":
        return situation
    said = [("Whole window", verdict.headline), ("Advice at the time", verdict.remedy)]
    urgency = min(situation.urgency, Urgency.AT_RISK)
    return replace(situation, urgency=urgency, said=[*situation.said, *_filled(said)])


def _in_incident(
    report: ModelReport, episode: Episode, marks: Sequence[TimeMark], start: float | None
) -> Situation:
    gauges, since = report.gauges, _since(episode.start, start, report)
    if round(episode.score.breaches):
        label = "Probably over budget" if Doubt.BUDGET in report.verdict.doubts else "Over budget"
        missed, allowed = _missed(episode.score, report), percent(1 - report.budget.target)
        headline = f"{label} {since}: {missed}; the target allows {allowed}."
        return Situation(Urgency.OVER_BUDGET, label, headline, _advice(report))
    if gauges.longest_wait > report.budget.ttft:
        headline = (
            f"A queue is building: {counted(gauges.waiting or 1, 'request')} waiting, the oldest "
            f"for about {duration(gauges.longest_wait)}, against a budget of "
            f"{duration(report.budget.ttft)}."
        )
        return Situation(Urgency.OVER_BUDGET, "Queue building", headline, _advice(report))
    headline = "Serving again, but it is too soon to say that the incident is over."
    return Situation(Urgency.AT_RISK, "Recovering", headline, _past(report, episode, marks))


def _after_incident(report: ModelReport, last: Episode, marks: Sequence[TimeMark]) -> Situation:
    after = Score.sum(moment.score for moment in report.timeline if moment.start >= last.end)
    what = "The last incident" if (report.incidents or ())[1:] else "The incident"
    if outage := _mere_outage(last, marks):
        what = f"An outage of {length(outage.seconds)}"
    headline = f"{what} ended at {_time((outage or last).end, report)}."
    past = _past(report, last, marks)
    if after.over_budget is None:
        headline += " No request has had a first token since."
        return Situation(Urgency.AT_RISK, "Incident over", headline, past)
    headline += f" Since then, {_missed(after, report)}"
    if round(after.breaches) and after.over_budget > (allowed := 1 - report.budget.target):
        headline += f"; the target allows {percent(allowed)}."
        return Situation(Urgency.AT_RISK, "Partly recovered", headline, past)
    return Situation(Urgency.RECOVERED, "Recovered", f"{headline}.", past)


def _of_window(report: ModelReport) -> Situation:
    verdict = report.verdict
    label = "Within budget" if verdict.within_budget else "Over budget"
    urgency = Urgency.WELL if verdict.within_budget else Urgency.OVER_BUDGET
    if verdict.within_budget is None:
        urgency, label = Urgency.UNKNOWN, "No requests" if verdict.idle else "Not judged"
    elif Doubt.BUDGET in verdict.doubts:
        urgency, label = min(urgency, Urgency.AT_RISK), f"Probably {label.lower()}"
    said = [("Incidents", incidents.state_now(report))] if report.incidents else _advice(report)
    return Situation(urgency, label, verdict.headline, said)


def _with_replicas_out(situation: Situation, engines: Mapping[str, Status]) -> Situation:
    out, is_lost = [], False
    for state in (State.DOWN, State.UNREADABLE, State.STARTING):
        if names := sorted(name for name, status in engines.items() if status.state is state):
            out.append(f"{listed(names)} {'are' if names[1:] else 'is'} {_STATES[state][1]}.")
            is_lost |= state is not State.STARTING
    replicas = _filled([("Replicas", " ".join(out))])
    if not is_lost or situation.urgency <= Urgency.AT_RISK:
        return replace(situation, said=[*situation.said, *replicas])
    look = "See whether its process or pod is running, and read the end of its log."
    past = [(label, text) for label, text in situation.said if label not in ("", TO_DO)]
    return Situation(
        Urgency.AT_RISK, "Replica out", situation.headline, [*replicas, (TO_DO, look), *past]
    )


def _advice(report: ModelReport) -> list[Said]:
    verdict = report.verdict
    if verdict.within_budget and not report.ongoing:
        has_misses = report.judged and round(report.judged.breaches) and report.vantage == "engine"
        if has_misses and verdict.phase and verdict.mood == "good" and report.incidents is not None:
            # They may be long past, and the advice would say that they are happening.
            lost = f"Their time was lost in the {named(verdict.phase)} phase."
            cause = f" The cause was {incidents.CAUSES[verdict.cause]}." if verdict.cause else ""
            return [("The misses", lost + cause)]
        return _filled([("", verdict.advice)])
    if not verdict.remedy:
        return _filled([("Why" if verdict.phase else "", verdict.advice)])
    finding, remedy, rest = verdict.advice.partition(verdict.remedy)
    return _filled(
        [(TO_DO, remedy + rest), ("Why", " ".join([finding.strip(), *verdict.evidence]))]
    )


def _past(report: ModelReport, episode: Episode, marks: Sequence[TimeMark]) -> list[Said]:
    if outage := _mere_outage(episode, marks):
        look = f"Read the engine's log around {_time(outage.start, report)} to see why it stopped."
        return [(TO_DO, look), ("The outage", of_outage(outage, report))]
    told = incidents.what_happened(replace(episode, is_ongoing=False), report)
    return [("The incident", f"It lasted {length(episode.end - episode.start)}. {told}")]


def _mere_outage(episode: Episode, marks: Sequence[TimeMark]) -> TimeMark | None:
    """The last outage of an incident in which no request was seen to miss the budget."""
    outages = [m for m in marks if m.kind is MarkKind.OUTAGE and m.end > episode.start]
    during = [outage for outage in outages if outage.start < episode.end]
    return during[-1] if during and not round(episode.score.breaches) else None


def _missed(score: Score, report: ModelReport) -> str:
    limits = {budget.ttft for budget, _ in report.budgets}
    budget = f"the {duration(*limits)} budget" if len(limits) == 1 else "their budget"
    if not round(score.breaches):
        return f"0 of {counted(score.requests, 'request')} missed {budget}"
    share = percent(score.over_budget or 0)
    if "budget.breaches" in report.estimated:
        share = "nearly all" if (score.over_budget or 0) > 0.99 else f"about {share} of"
        return f"{share} requests missed {budget}"
    return f"{share} of requests missed {budget}"


def _since(began: float, window_start: float | None, report: ModelReport) -> str:
    first = max(window_start or 0.0, report.timeline[0].start)
    return f"since {_time(max(began, first), report)}{' or earlier' if began <= first else ''}"


def _time(at: float, report: ModelReport) -> str:
    is_other_day = day(at) != day(report.timeline[-1].start)
    return f"{clock(at)} UTC" + (f" on {day(at)}" if is_other_day else "")


def _sentence(text: str) -> str:
    return text and f"{text[0].upper()}{text[1:].rstrip('.')}."


def _filled(said: Sequence[Said]) -> list[Said]:
    return [(label, text.strip()) for label, text in said if text.strip()]
