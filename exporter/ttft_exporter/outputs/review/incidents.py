"""What happened in each incident. One that is over is told in the past tense."""

from collections.abc import Iterator

from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.diagnosis.changes import listed
from ttft_exporter.diagnosis.episodes import Episode
from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.model.text import clock, counted, duration, percent
from ttft_exporter.outputs.review.times import day, length, span

# Each follows "The cause was", and has no tense of its own.
CAUSES = {
    Cause.SLOTS_FULL: "the limit on running requests",
    Cause.KV_CACHE_FULL: "a full KV cache",
    Cause.STATE_POOL_FULL: "a full pool of recurrent states",
    Cause.LONG_STEPS: "more work than the GPU can keep up with",
    Cause.DECODE_STARVES_PREFILL: "longer answers",
    Cause.UNEVEN_ROUTING: "uneven routing",
    Cause.LOST_CACHE_HITS: "a fall in prefix cache hits",
    Cause.LONGER_PROMPTS: "longer prompts",
    Cause.GPU_THROTTLED: "a throttled GPU",
    Cause.KV_TRANSFER: "slow KV transfer",
    Cause.COLD_START: "a replica's cold start",
    Cause.STALL: "a stalled engine",
    Cause.API_SERVER: "slow work in the API server",
    Cause.SLOW_REPLICA: "a slow replica",
}


def state_now(report: ModelReport) -> str:
    """Whether an incident is going on; empty if there was none."""
    if ongoing := report.ongoing:
        return f"An incident has been going on since {_moment(ongoing.start, report)}."
    if not report.incidents:
        return ""
    ended = _moment(report.incidents[0].end, report)
    if report.incidents[1:]:
        return f"There were {len(report.incidents):,} incidents. The last one ended at {ended}."
    return f"There was one incident. It ended at {ended}."


def when(episode: Episode, report: ModelReport) -> str:
    if episode.is_ongoing:
        so_far = length(episode.end - episode.start)
        return f"Since {_moment(episode.start, report)} ({so_far} so far)"
    return span(episode.start, episode.end, dated=_has_several_dates(report))


def what_happened(episode: Episode, report: ModelReport) -> str:
    return " ".join(_sentences(episode, report))


def _sentences(episode: Episode, report: ModelReport) -> Iterator[str]:
    was = "is" if episode.is_ongoing else "was"
    if episode.outage_seconds >= 1:
        has_been = "has been" if episode.is_ongoing and report.gauges.absent else "was"
        yield f"No replica {has_been} known to be serving for {length(episode.outage_seconds)}."
    if round(episode.score.breaches) > 0 and (share := episode.score.over_budget):
        about = "About " if "budget.breaches" in report.estimated else ""
        limits = {budget.ttft for budget, _ in report.budgets}
        budget = f"the {duration(*limits)} budget" if len(limits) == 1 else "their budget"
        total = episode.score.requests
        missed = f"{share * total:,.0f} of {counted(total, 'request')} ({percent(share)})"
        yield f"{about}{missed} missed {budget}."
    if round(episode.abandoned):
        yield f"About {counted(episode.abandoned, 'client')} gave up before a first token."
    if episode.phase:
        yield f"The time {was} lost in the {episode.phase.replace('_', ' ')} phase."
    if episode.cause:
        yield f"The cause {was} {CAUSES[episode.cause]}."
    elif episode.phase:
        yield "No single cause stands out."
    if episode.replicas:
        yield f"It {was} on {listed(episode.replicas)}."


def _moment(at: float, report: ModelReport) -> str:
    return f"{clock(at)} UTC" + (f" on {day(at)}" if _has_several_dates(report) else "")


def _has_several_dates(report: ModelReport) -> bool:
    moments = report.timeline
    return bool(moments) and day(moments[0].start) != day(moments[-1].end)
