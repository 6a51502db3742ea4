"""The report's tables as plain text cells. A figure that is unknown is an empty cell."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.diagnosis.review.days import DAY, NEARLY, Attainment, PeakLoad, Spending
from ttft_exporter.diagnosis.sizing.wording import rate
from ttft_exporter.model.status import State
from ttft_exporter.model.text import counted, duration, percent
from ttft_exporter.outputs.review.incidents import CAUSES
from ttft_exporter.outputs.review.times import day, length, span


@dataclass(frozen=True, slots=True)
class TextTable:
    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of(cls, title: str, rows: Sequence[Mapping[str, str]]) -> Self | None:
        """Without the columns that are empty; None if there are no rows."""
        head = [name for name in rows[0] if any(row[name] for row in rows)] if rows else []
        return cls(title, head, [[row[name] for name in head] for row in rows]) if rows else None


def replica_table(report: ModelReport) -> TextTable | None:
    rows = [
        {
            "Replica": row.name,
            "Requests": f"{row.requests:,.0f}",
            "Over budget": _cell(percent, row.over_budget),
            "Mean TTFT": _cell(duration, row.mean_ttft),
            "Prefill": _cell(duration, row.mean_prefill),
            "Per token": _cell(duration, row.per_token),
            "Waiting": _cell("{:,.1f}".format, row.waiting),
            "Cache hits": _cell(percent, row.hit_ratio),
            "State": "" if row.state in (None, State.READY) else str(row.state),
        }
        for row in report.replicas
    ]
    return TextTable.of(f"Replicas, worst first{_estimated(report, 'shares over budget')}", rows)


def day_table(report: ModelReport) -> TextTable | None:
    rows = [
        {
            "Day": day(each.start) + _part_of_day(each),
            "Requests": f"{each.score.requests:,.0f}",
            "Within budget": _cell(attainment, each.within_budget),
            "Mean TTFT": _cell(duration, each.mean_ttft),
            "Target": {True: "met", False: "missed", None: ""}[each.is_met],
        }
        for each in (report.review.days if report.review else ())
    ]
    return TextTable.of(f"By day, in UTC{_estimated(report, 'shares within budget')}", rows)


def spending_table(report: ModelReport) -> TextTable | None:
    rows = [
        {
            "Spent on": _spent_on(each),
            "Incidents": f"{each.incidents or ''}",
            "Share of the error budget": percent(each.share),
        }
        for each in (report.review.spending if report.review else ())
    ]
    return TextTable.of("What the error budget was spent on", rows)


def review_facts(report: ModelReport) -> Iterator[tuple[str, str]]:
    """Of a day or more, each with its label."""
    if (review := report.review) is None:
        return
    budget, spent = report.budget, sum(each.share for each in review.spending)
    yield (
        "Attainment",
        f"{_attained(review.whole)} met the {duration(budget.ttft)} budget; the target is "
        f"{budget.target * 100:g}%. That spent {percent(spent)} of the window's error budget, "
        "which is the number of misses that the target allows.",
    )
    if before := review.before:
        mean, now = before.mean_ttft, review.whole.mean_ttft
        change = (
            f" Mean TTFT went from {duration(mean)} to {duration(now)}." if mean and now else ""
        )
        earlier = length(before.end - before.start)
        yield "Before", f"In the {earlier} before, {_attained(before)} met their budget.{change}"
    if peak := review.peak:
        yield (
            "Peak load",
            f"{rate(peak.per_second)} requests a second came from {span(peak.start, peak.end)}. "
            f"The mean was {rate(peak.mean_per_second)}. {against_capacity(peak)}".strip(),
        )


def against_capacity(peak: PeakLoad) -> str:
    if not (headroom := peak.headroom):
        return peak.declined and f"The capacity at the peak is not known. {peak.declined}"
    bounds = f" ({' to '.join(map(rate, headroom.bounds))})" if headroom.bounds else ""
    return (
        f"By an estimate, the peak was {round(100 * headroom.offered / headroom.most):,}% of "
        f"capacity: {counted(headroom.replicas, 'replica')} could then serve about "
        f"{rate(headroom.most)}{bounds} within budget."
    )


def attainment(share: float) -> str:
    """With enough digits to tell 94.6% from a target of 95%."""
    return percent(share) if share > 0.99 or share < 0.1 else f"{round(share * 100, 1):g}%"


def _attained(period: Attainment) -> str:
    return f"{attainment(period.within_budget or 0)} of {counted(period.score.requests, 'request')}"


def _spent_on(spending: Spending) -> str:
    if not spending.incidents:
        return "slow requests outside any incident"
    what = CAUSES[spending.cause] if spending.cause else "no single cause"
    return f"{what} ({spending.phase})" if spending.phase else what


def _part_of_day(period: Attainment) -> str:
    seconds = period.end - period.start
    return f" ({length(seconds)})" if seconds < NEARLY * DAY else ""


def _estimated(report: ModelReport, what: str) -> str:
    return f" ({what} are estimates)" if "budget.breaches" in report.estimated else ""


def _cell(show: Callable[[float], str], value: float | None) -> str:
    return "" if value is None else show(value)
