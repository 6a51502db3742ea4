"""Whether a report passes `--fail-over-budget`."""

from ttft_exporter.diagnosis.doubts import Doubt
from ttft_exporter.diagnosis.report import ModelReport, Report
from ttft_exporter.model.text import percent, printable


def is_surely_bad(report: Report) -> bool:
    verdicts = (model.verdict for model in report.models)
    return any(v.stalled or (v.is_bad and Doubt.BUDGET not in v.doubts) for v in verdicts)


def why_undecided(report: Report) -> str | None:
    """An idle model does not count against the others, but some model must have been judged."""
    if not report.models or any(m.verdict.unseen and m.vantage == "engine" for m in report.models):
        return "an engine could not be read at the end"
    if all(model.verdict.idle for model in report.models):
        return "there was no request in the window"
    return next(filter(None, map(_why_open, report.models)), None)


def _why_open(model: ModelReport) -> str | None:
    verdict, title = model.verdict, printable(model.title)
    if verdict.in_doubt and verdict.in_doubt.over_budget:
        least, most = map(percent, verdict.in_doubt.over_budget)
        return (
            f"between {least} and {most} of the requests to {title} missed it, and the target "
            f"allows {percent(1 - model.budget.target)}. The report says how to count them exactly"
        )
    if verdict.within_budget is None and not verdict.idle:
        return f"no request to {title} could be judged. {printable(verdict.headline).rstrip('.')}"
    return None
