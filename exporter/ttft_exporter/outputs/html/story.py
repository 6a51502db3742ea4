"""A model's incidents and marks as one numbered list, which the timeline refers to."""

from collections.abc import Sequence
from dataclasses import dataclass

from ttft_exporter.diagnosis.episodes import Episode
from ttft_exporter.diagnosis.marks import MarkKind, TimeMark
from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.model.status import State
from ttft_exporter.model.text import clock, counted, duration, percent
from ttft_exporter.outputs.html.terms import rate
from ttft_exporter.outputs.review import incidents
from ttft_exporter.outputs.review.times import day, length, span

MOST_OF_A_KIND = 10
_LANES = {
    MarkKind.STALL: "Stall",
    MarkKind.OUTAGE: "Outage",
    MarkKind.ABSENCE: "Replica",
    MarkKind.START: "Start",
    MarkKind.TRAFFIC: "Traffic",
    MarkKind.CACHE_HITS: "Cache",
}


@dataclass(frozen=True, slots=True)
class StoryEntry:
    kind: str
    lane: str
    start: float
    end: float
    title: str
    when: str
    text: str
    advice: str = ""  # as it was given while an incident lasted


def tell(report: ModelReport, marks: Sequence[TimeMark]) -> tuple[list[StoryEntry], int]:
    """In order; and how many smaller ones were left out."""
    standstills = [m for m in marks if m.kind in (MarkKind.STALL, MarkKind.OUTAGE)]
    episodes = [e for e in report.incidents or () if not _is_only(e, standstills)]
    episodes.sort(key=lambda episode: (episode.is_ongoing, episode.score.breaches), reverse=True)
    entries = [_incident(episode, report) for episode in episodes[:MOST_OF_A_KIND]]
    for kind in MarkKind:
        of_kind = sorted((mark for mark in marks if mark.kind is kind), key=_size, reverse=True)
        entries += [of_mark(mark, report) for mark in of_kind[:MOST_OF_A_KIND]]
    # Of two that began in the same second, the incident is the consequence.
    entries.sort(key=lambda entry: (int(entry.start), entry.kind == "incident"))
    return entries, len(episodes) + len(marks) - len(entries)


def _is_only(episode: Episode, standstills: Sequence[TimeMark]) -> bool:
    """Then the mark says all that is known of it."""
    overlaps = any(m.start < episode.end and episode.start < m.end for m in standstills)
    return overlaps and not round(episode.score.breaches)


def _size(mark: TimeMark) -> tuple[bool, float]:
    return mark.is_ongoing, mark.seconds or abs((mark.after or 0) - (mark.before or 0))


def _incident(episode: Episode, report: ModelReport) -> StoryEntry:
    text = incidents.what_happened(episode, report)
    cause = f": {incidents.CAUSES[episode.cause]}" if episode.cause else ""
    return StoryEntry(
        "incident",
        "Incident",
        episode.start,
        episode.end,
        "Incident, still going on" if episode.is_ongoing else f"Incident{cause}",
        incidents.when(episode, report),
        text or "Requests have waited for longer than the budget.",
        "" if episode.is_ongoing else " ".join([*episode.evidence, episode.remedy]).strip(),
    )


def of_mark(mark: TimeMark, report: ModelReport) -> StoryEntry:
    is_dated = day(report.timeline[0].start) != day(report.timeline[-1].end)
    when = f"{f'{day(mark.start)} ' if is_dated else ''}{clock(mark.start)} UTC"
    if mark.is_ongoing:
        when = f"Since {when} ({length(mark.seconds)} so far)"
    elif mark.seconds:
        when = span(mark.start, mark.end, dated=is_dated)
    else:
        when = f"At about {when}"
    title, text = _shift(mark) if mark.after is not None else _interruption(mark, report)
    if mark.seconds < 0.8 * (mark.end - mark.start):
        text += f" It came and went, for {length(mark.seconds)} in all."
    return StoryEntry(mark.kind, _LANES[mark.kind], mark.start, mark.end, title, when, text)


def _shift(mark: TimeMark) -> tuple[str, str]:
    before, after = mark.before or 0, mark.after or 0
    way = "rose" if after > before else "fell"
    if mark.kind is MarkKind.TRAFFIC:
        rates = f"{rate(max(before, 0))} to {rate(max(after, 0))}"
        return f"Traffic {way}", f"It went from about {rates} requests a second."
    text = (
        f"They went from {percent(before)} to {percent(after)} of prompt tokens, so the engine had "
        f"{'less' if after > before else 'more'} of each prompt to compute."
    )
    if mark.mean_ttfts:
        text += f" Mean TTFT went from {' to '.join(map(duration, mark.mean_ttfts))}."
    return f"Prefix cache hits {way}", text


def _interruption(mark: TimeMark, report: ModelReport) -> tuple[str, str]:
    is_now, who = mark.is_ongoing, "A replica" if report.replicas else "The engine"
    if mark.kind is MarkKind.START:
        which = mark.replica if report.replicas and mark.replica else "It"
        return f"{who} started", f"{which} took {length(mark.seconds)} to load and begin serving."
    if mark.kind is MarkKind.STALL and is_now:
        return f"{who} is stalled", "It holds requests and makes no token."
    if mark.kind is MarkKind.STALL:
        return f"{who} stalled", "It held requests and made no token."
    was = "is" if is_now else "was"
    if mark.kind is MarkKind.ABSENCE:
        return f"A replica {was} out", f"{mark.replica} {was} not serving, or {was} unreadable."
    if is_now and report.gauges.absent in (State.SLEEPING, State.STARTING):
        return f"{who} is {report.gauges.absent}", "It serves no request."
    return "Outage, still going on" if is_now else "Outage", of_outage(mark, report)


def of_outage(mark: TimeMark, report: ModelReport) -> str:
    who, was = (
        "Every replica" if report.replicas else "The engine",
        "is" if mark.is_ongoing else "was",
    )
    text = f"{who} {was} out of service or unreadable, so no request of this time is counted."
    if missed := round((mark.before or 0) * mark.seconds):
        text += f" At the rate before it, about {counted(missed, 'request')} would have come."
    return text
