"""Whether a report passes `--fail-over-budget`, and its phase and per-token budgets."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ttft_exporter.diagnosis.doubts import Doubt
from ttft_exporter.diagnosis.report import ModelReport, Report
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.text import duration, percent, printable


def is_surely_bad(report: Report) -> bool:
    verdicts = (model.verdict for model in report.models)
    return any(v.stalled or (v.is_bad and Doubt.BUDGET not in v.doubts) for v in verdicts)


def why_undecided(report: Report) -> str | None:
    """An idle model does not count against the others, but some model must have been judged."""
    return _why_unseen(report) or next(filter(None, map(_why_open, report.models)), None)


class _Check(NamedTuple):
    model: ModelReport
    what: str
    mean: float | None
    tightest: float  # of the budgets that judged its requests
    loosest: float

    def __str__(self) -> str:
        return f"the mean {self.what} of {printable(self.model.title)}"


def over_phase_budgets(report: Report) -> list[str]:
    """A sentence for each phase, or time per token, whose mean is over its budget."""
    return [
        f"{check} was {duration(check.mean)}; its budget is {duration(check.loosest)}"
        for check in _checks(report)
        if check.mean is not None and check.mean > check.loosest + 1e-9
    ]


def why_phases_undecided(report: Report) -> str | None:
    """Ask when none is over. A budget that nothing measured must not pass for one that held."""
    if reason := _why_unseen(report):
        return reason
    if any(model.verdict.stalled for model in report.models):
        return "an engine is stalled, so its slowest requests have not been timed"
    if not (checks := list(_checks(report))):
        return "no budget has `phases` or `per_token`; set them in a config and give --config"
    # A probe times the network and an engine the queue, so one of a model's vantages will do.
    measured = {(c.model.pool.model, c.what) for c in checks if c.mean is not None}
    for check in checks:
        if (check.model.pool.model, check.what) not in measured:
            return f"this source does not give {check}"
        if (check.mean or 0) > check.tightest + 1e-9:
            return f"{check} is over one of its budgets, and is not known for each budget apart"
    return None


def _checks(report: Report) -> Iterator[_Check]:
    for model in report.models:
        budgets = [budget for budget, _ in model.budgets] or [model.budget]
        means = model.split.means()
        rows = [(f"{p} time", means.get(p), [b.phases.get(p) for b in budgets]) for p in Phase]
        rows.append(("time per token", model.per_token, [b.per_token for b in budgets]))
        for what, mean, stated in rows:
            limits = [math.inf if limit is None else limit for limit in stated]
            if min(limits) < math.inf and not model.verdict.idle:
                yield _Check(model, what, mean, min(limits), max(limits))


def _why_unseen(report: Report) -> str | None:
    if not report.models or any(m.verdict.unseen and m.vantage == "engine" for m in report.models):
        return "an engine could not be read at the end"
    if all(model.verdict.idle for model in report.models):
        return "there was no request in the window"
    return None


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
