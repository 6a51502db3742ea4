"""What the terminal and the status page both show, in the same words."""

from collections.abc import Iterator
from dataclasses import dataclass

from ttft_exporter.accounting.tally import Judged
from ttft_exporter.diagnosis.report import ModelReport, Report
from ttft_exporter.diagnosis.sizing import wording as sizing
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import AREAS, Phase, Phases, in_order
from ttft_exporter.model.readings import Record
from ttft_exporter.model.text import counted, duration, percent
from ttft_exporter.outputs.review.budgets import fit_facts
from ttft_exporter.outputs.review.times import span

# A budget this many times the longest bar is left off the scale, so the bars stay readable.
MAX_BUDGET_TO_BAR = 8
COUNTS_AGREE = 0.1


@dataclass(frozen=True, slots=True)
class Bar:
    phase: Phase
    start: float
    seconds: float
    budget: float | None

    @property
    def remark(self) -> str:
        over = self.budget is not None and self.seconds > self.budget
        return f"over its {duration(self.budget or 0)} budget" if over else ""


@dataclass(frozen=True, slots=True)
class Waterfall:
    title: str
    bars: tuple[Bar, ...]

    @classmethod
    def of(cls, title: str, phases: Phases, budget: Budget) -> "Waterfall":
        bars, start = [], 0.0
        for phase, seconds in in_order(phases).items():
            bars.append(Bar(phase, start, seconds, budget.phases.get(phase)))
            start += seconds
        return cls(title, tuple(bars))

    @property
    def total(self) -> float:
        return sum(bar.seconds for bar in self.bars)

    def against(self, budget: Budget) -> str:
        return f"{percent(self.total / budget.ttft)} of the {duration(budget.ttft)} budget"


def waterfalls(report: ModelReport) -> list[Waterfall]:
    shown = []
    if report.split.requests:
        noun = "request" if Phase.UNATTRIBUTED in report.split.phases else "finished request"
        title = f"Mean of {counted(report.split.requests, noun)}"
        title += _estimate(report, "phases")
        shown.append(Waterfall.of(title, report.split.means(), report.budget))
    if tail := report.tail:
        requests = counted(max(tail.split.requests, 1), "request")
        title = f"the {requests} over budget" if tail.is_breaches else f"the slowest 5%, {requests}"
        title = f"Mean of {title}{_estimate(report, 'tail')}"
        shown.append(Waterfall.of(title, tail.split.means(), report.budget))
    if report.whole_path:
        title = "Whole path, from the probes' and the engine's means (estimate)"
        shown.append(Waterfall.of(title, report.whole_path, report.budget))
    return shown


def scale(totals: list[float], budget: Budget) -> float:
    """The seconds that the full width stands for."""
    longest = max([*totals, 1e-6])
    return longest if budget.ttft > MAX_BUDGET_TO_BAR * longest else max(longest, budget.ttft)


def facts(report: ModelReport) -> Iterator[tuple[str, str]]:
    reasons = {
        "Evidence": " ".join(report.verdict.evidence),
        "Remedies": sizing.remedies_text(report.outlook, report.gauges.engine),
        "Headroom": sizing.headroom_text(report.outlook),
        "Assumptions": " ".join(report.outlook.assumptions),
        "Worst stretch": _worst_stretch(report),
        "What if": " ".join(_what_ifs(report)),
    }
    yield from ((label, text) for label, text in reasons.items() if text)
    if report.quantiles:
        quantiles = ", ".join(f"{q} {duration(value)}" for q, value in report.quantiles.items())
        if bounds := report.quantile_bounds.get("p95"):
            between = " and ".join(map(duration, bounds))
            yield "TTFT", f"{quantiles} (estimates; the true p95 is between {between})"
        else:
            yield "TTFT", quantiles + _estimate(report, "ttft.p95")
    for budget, judged in report.budgets:
        yield "Budget", _breaches(budget, judged, report.has_bounds)
    if counts_differ := _why_counts_differ(report):
        yield "Counts", counts_differ
    yield from fit_facts(report)
    if round(report.abandoned or 0):
        clients = counted(report.abandoned or 0, "client")
        yield "Gave up", f"{clients} left before a first token (estimate)"
    if error_budget := _error_budget(report):
        yield "Error budget", error_budget
    if report.coverage is not None:
        yield "Coverage", f"There is data for {percent(report.coverage)} of the window."
    if areas := _areas(report):
        yield "By area", areas
    if report.hit_ratio is not None:
        estimate = _estimate(report, "prefix_cache_hit_ratio")
        yield "Prefix cache", f"{percent(report.hit_ratio)} of prompt tokens were cached{estimate}"
    elif report.caching_off:
        yield "Prefix cache", "off"
    optional = {"Prefill": _prefill(report), "Decode": _decode(report), "At the end": _load(report)}
    yield from ((label, text) for label, text in optional.items() if text)
    if report.exact_requests and report.split.requests:
        share = percent(min(report.exact_requests / report.split.requests, 1))
        yield "Records", f"{share} of finished requests have exact times, from a span or a record."


def window(report: Report) -> str:
    return "" if report.start is None or report.end is None else span(report.start, report.end)


def request_details(record: Record) -> str:
    parts = [f"{phase} {duration(seconds)}" for phase, seconds in in_order(record.phases).items()]
    if record.prompt_tokens is not None:
        parts.append(counted(record.prompt_tokens, "prompt token"))
    if record.trace_id:
        parts.append(f"trace_id={record.trace_id}")
    return ", ".join(parts)


def _worst_stretch(report: ModelReport) -> str:
    """A list of incidents says the same, and more."""
    return span(*report.worst_stretch) if report.worst_stretch and not report.incidents else ""


def _why_counts_differ(report: ModelReport) -> str:
    tail, judged = report.tail, report.judged
    if not (tail and tail.is_breaches and judged):
        return ""
    finished, breaches = max(round(tail.split.requests), 1), round(judged.breaches)
    if abs(finished - breaches) <= COUNTS_AGREE * breaches:
        return ""
    return (
        "The budget counts requests when their first token comes, and the phases count them when "
        "they finish, so the two numbers over budget differ."
    )


def _what_ifs(report: ModelReport) -> Iterator[str]:
    phase, tail = report.verdict.phase, report.tail
    met, saved = report.what_if.phase_met_budget, report.what_if.faster_gpu_saves
    if phase and tail and met and met.tail is not None:
        limit = report.budget.phases.get(phase)
        condition = f"With {phase} within its {duration(limit)}" if limit else f"With no {phase}"
        yield (
            f"{condition}, requests over budget would take about {duration(met.tail)}, not "
            f"{duration(sum(tail.split.means().values()))}."
        )
    if saved:
        whom = "them" if met else "the slowest requests"
        whom, seconds = (whom, saved.tail) if saved.tail else ("a request", saved.mean)
        how = "counting a shorter queue" if report.what_if.counts_queue else "in prefill alone"
        yield f"A GPU twice as fast at prefill would save {whom} {duration(seconds)}, {how}."


def _estimate(report: ModelReport, figure: str) -> str:
    return " (estimate)" if figure in report.estimated else ""


def _breaches(budget: Budget, judged: Judged, has_bounds: bool) -> str:
    least, most, bounds = round(judged.certain), round(judged.possible), ""
    if not has_bounds:
        bounds = " (estimate)"
    elif least != most:
        bounds = f" (estimate; between {least:,} and {most:,})"
    return (
        f"{round(judged.breaches):,} of {counted(judged.requests, 'request')} missed the "
        f"{duration(budget.ttft)} budget{bounds}. The target of {budget.name!r} allows "
        f"{(1 - budget.target) * 100:.6g}%."
    )


def _error_budget(report: ModelReport) -> str:
    period = report.period
    if period is None or period.spent is None:
        return ""
    return (
        f"{percent(period.spent)} spent in the {counted(period.days, 'day')} up to the end of this "
        "window. At 100%, as many requests have missed the budget as the target allows."
    )


def _areas(report: ModelReport) -> str:
    means, parts = report.split.means(), []
    for area, phases in AREAS.items():
        known = [means[phase] for phase in phases if phase in means]
        is_whole = all(phase in means for phase in phases if phase in (Phase.QUEUE, Phase.PREFILL))
        if known and (is_whole or sum(known)):
            parts.append(f"{area} {'' if is_whole else 'at least '}{duration(sum(known))}")
    return ", ".join(parts)


def _prefill(report: ModelReport) -> str:
    parts = []
    if tokens := report.prefill.get("prompt_tokens"):
        parts.append(f"{counted(tokens, 'token')} per prompt")
    if seconds := report.prefill.get("per_computed_token"):
        parts.append(f"{duration(seconds * 1000)} per 1,000 computed tokens")
    return ", ".join(parts)


def _decode(report: ModelReport) -> str:
    parts = []
    if report.per_token:
        parts.append(
            f"{duration(report.per_token)} per token ({1 / report.per_token:,.0f} a second)"
        )
        if (limit := report.budget.per_token) and report.per_token > limit:
            parts.append(f"over its {duration(limit)} budget")
    if report.decode_mean is not None:
        estimate = _estimate(report, "decode.mean")
        parts.append(f"{duration(report.decode_mean)} per request{estimate}")
    return ", ".join(parts)


def _load(report: ModelReport) -> str:
    gauges, parts = report.gauges, []
    if gauges.waiting is not None:
        wait = gauges.longest_wait
        oldest = f" (the oldest for about {duration(wait)})" if wait else ""
        parts.append(f"{round(gauges.waiting):,} waiting{oldest}")
    if gauges.running is not None:
        whole = f" on {len(report.replicas):,} replicas" if report.replicas[1:] else ""
        parts.append(f"{round(gauges.running):,} running{whole}")
    if gauges.kv_usage is not None:
        parts.append(f"KV cache {percent(gauges.kv_usage)} full")
    return ", ".join(parts)
