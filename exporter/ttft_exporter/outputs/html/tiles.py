"""The few figures that stand under a headline, each with what it means and when it is of."""

from collections.abc import Iterator
from typing import NamedTuple

from ttft_exporter.capacity.outlook import SPARE
from ttft_exporter.diagnosis.marks import arrival_rate
from ttft_exporter.diagnosis.moments import Score
from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.diagnosis.review.days import Review
from ttft_exporter.model.text import counted, duration, percent
from ttft_exporter.outputs.html.terms import rate
from ttft_exporter.outputs.review.tables import against_capacity, attainment
from ttft_exporter.outputs.review.times import day, length


class Tile(NamedTuple):
    name: str
    figure: str
    meaning: str
    mood: str = ""


def tiles(report: ModelReport, seconds: float | None, *, is_live: bool) -> Iterator[Tile]:
    if report.review:
        yield from _of_days(report, report.review)
        return
    # Figures from before it stopped would only reassure.
    if not (report.gauges.absent or report.verdict.stalled):
        last = "the last " if is_live else ""
        yield from _of_requests(report, f" in {last}{length(seconds)}" if seconds else "")
    if not report.gauges.absent:
        yield from _of_load(report, "now" if is_live else "at the end")


def _of_requests(report: ModelReport, when: str) -> Iterator[Tile]:
    judged = report.judged
    if judged and (share := Score(judged.requests, judged.breaches).over_budget) is not None:
        yield Tile(
            "Missed the budget",
            percent(share if round(judged.breaches) else 0),
            f"of {counted(judged.requests, 'request')}{when}{_estimate(report, 'budget.breaches')}",
        )
    if (p95 := report.quantiles.get("p95")) is not None:
        meaning = f"95% of them were at least this fast{_estimate(report, 'ttft.p95')}"
        yield Tile("p95 TTFT", duration(p95), meaning)
    if round(report.abandoned or 0):
        meaning = "clients left before a first token (estimate)"
        yield Tile("Gave up", f"{report.abandoned:,.0f}", meaning)
    is_timed = report.incidents is not None and report.vantage == "engine"
    if is_timed and not report.outlook.headroom and (arrivals := arrival_rate(report.timeline)):
        yield Tile("Traffic", rate(arrivals), "requests a second, on average")


def _of_load(report: ModelReport, when: str) -> Iterator[Tile]:
    gauges = report.gauges
    if gauges.waiting is not None:
        running = "" if gauges.running is None else f", with {gauges.running:,.0f} running"
        mood = "bad" if gauges.longest_wait > report.budget.ttft else ""
        yield Tile(f"Waiting {when}", f"{gauges.waiting:,.0f}", f"requests queued{running}", mood)
    if (headroom := report.outlook.headroom) and not report.verdict.stalled:
        yield Tile(f"Traffic {when}", rate(headroom.offered), "requests a second")
        yield Tile(
            "Headroom",
            percent(round(headroom.ratio, 2)) if headroom.ratio >= 0.005 else "None",
            f"of a capacity of {rate(headroom.most)} requests a second is free (estimate)",
            "bad" if headroom.ratio < 0.005 else "warn" if headroom.ratio < SPARE else "",
        )
    if known := [row.state for row in report.replicas if row.state]:
        serving = sum(state.is_serving for state in known)
        mood = "warn" if serving < len(known) else ""
        yield Tile("Replicas", f"{serving} of {len(known)}", f"answering {when}", mood)


def _of_days(report: ModelReport, review: Review) -> Iterator[Tile]:
    budget, whole = report.budget, review.whole
    yield Tile(
        f"Within budget{_estimate(report, 'budget.breaches')}",
        attainment(whole.within_budget or 0),
        f"of {counted(whole.score.requests, 'request')}; the target is {budget.target * 100:g}%",
        "" if whole.is_met else "bad",
    )
    if before := review.before:
        meaning = f"were within budget in the {length(before.end - before.start)} before"
        yield Tile("The period before", attainment(before.within_budget or 0), meaning)
    yield Tile(
        "Error budget spent",
        percent(sum(spending.share for spending in review.spending)),
        "of the misses that the target allows in this window",
        "" if whole.is_met else "bad",
    )
    found = report.incidents or ()
    lasted = f"lasting {length(sum(e.end - e.start for e in found))} in all" if found else "found"
    yield Tile("Incidents", f"{len(found):,}", lasted)
    if peak := review.peak:
        meaning = f"requests a second, on {day(peak.start)}; the mean was "
        meaning += f"{rate(peak.mean_per_second)}. {against_capacity(peak)}"
        yield Tile("Peak load", rate(peak.per_second), meaning.strip())
    if peak and (headroom := report.outlook.headroom):
        used = peak.per_second / headroom.most
        yield Tile(
            "Peak against capacity",
            percent(round(used, 2)),
            f"of the {rate(headroom.most)} requests a second that fit the budget at the end of the "
            "window (estimate)",
            "warn" if used > 1 - SPARE else "",
        )


def _estimate(report: ModelReport, figure: str) -> str:
    return " (estimate)" if figure in report.estimated else ""
