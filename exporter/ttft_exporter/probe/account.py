"""Turns probes' results into tallies, from which the client's report is made."""

from collections.abc import Sequence
from dataclasses import replace

from ttft_exporter.accounting.entries import enter_finished
from ttft_exporter.accounting.records.exact_entries import enter_unpolled
from ttft_exporter.accounting.tally import Caveat, Tally, Total
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.report import ModelReport, report_model
from ttft_exporter.model.budgets import Budget, ModelBudgets
from ttft_exporter.model.readings import Pool, Record
from ttft_exporter.model.status import Gauges, ProbeStatus
from ttft_exporter.probe.attempt import ProbeOutcome
from ttft_exporter.probe.prober import Result

# About a probe's size with a chat template. Fixed, so that all of them meet one budget.
PROMPT_TOKENS = 50


def budget_of(config: Config, model: str) -> Budget:
    return config.budgets_for(model).for_prompt(PROMPT_TOKENS)


def tally_of(result: Result, budget: Budget) -> Tally:
    """A failure counts against the budget only if its wait had already passed it."""
    tally = Tally()
    tally.probes.add(result.attempt.outcome, 1)
    tally.totals.add(Total.BUFFERED_PROBES, result.is_buffered)
    if result.has_token:
        record = Record(result.at, result.waited, result.waited, result.phases)
        enter_unpolled(tally, [record], ModelBudgets((), budget))
    elif result.waited > budget.ttft:
        tally.budgets[budget.name].count(1, 1, 1, 1)
        enter_finished(tally, result.phases, 1, budget)
    if result.is_estimate and tally.budgets:
        tally.caveats.add(Caveat.SPLIT_ESTIMATED)
    return tally


def status_after(result: Result, before: ProbeStatus) -> ProbeStatus:
    is_failing = result.attempt.outcome is not ProbeOutcome.OK
    problem = result.attempt.problem if is_failing else before.problem
    return ProbeStatus(before.location, is_failing, problem, result.notes)


def report_results(model: str, results: Sequence[Result], budget: Budget) -> ModelReport:
    tally, status = Tally(), ProbeStatus()
    for result in results:
        tally.merge(tally_of(result, budget))
        status = status_after(result, status)
    # Notes hold figures, so those of many probes would say one thing many times.
    slowest = max(results, key=lambda result: (result.has_token, result.waited))
    notes = [f"In the slowest request: {note}" if results[1:] else note for note in slowest.notes]
    status = replace(status, notes=notes)
    return report_model(Pool(model), tally, ModelBudgets((), budget), Gauges(), status)
