"""Enters probes' results in a tally, and reports on it from the client's vantage."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ttft_exporter.accounting.entries import enter_finished
from ttft_exporter.accounting.records.exact_entries import enter_unpolled
from ttft_exporter.accounting.tally import Caveat, Tally
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.advice import PHASE_ADVICE
from ttft_exporter.diagnosis.report import ModelReport, report_model
from ttft_exporter.diagnosis.verdict import Verdict
from ttft_exporter.model.budgets import Budget, ModelBudgets
from ttft_exporter.model.gauges import Gauges
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Pool, Record
from ttft_exporter.model.text import counted
from ttft_exporter.probe.attempt import Outcome
from ttft_exporter.probe.prober import Result

# About a probe's size with a chat template. Fixed, so that all of them meet one budget.
PROMPT_TOKENS = 50
BUFFERED = (
    "A proxy holds the stream back: the tokens came together. A longer answer will be held for "
    "longer than this short one. Turn off buffering and compression for this route."
)
_TINY_PREFILL = (
    "A probe's prompt is tiny, so its steps were slow: shared with others' long prompts, or on a "
    "slow GPU. `ttft explain` on the engine tells which."
)


def budget_of(config: Config, model: str) -> Budget:
    return config.budgets_for(model).for_prompt(PROMPT_TOKENS)


def enter_result(tally: Tally, result: Result, budget: Budget) -> None:
    """A failure counts against the budget only if its wait had already passed it."""
    if result.has_token:
        record = Record(result.at, result.waited, result.waited, result.phases)
        enter_unpolled(tally, [record], ModelBudgets((), budget))
    elif result.waited > budget.ttft:
        tally.budgets[budget.name].count(1, 1, 1, 1)
        enter_finished(tally, result.phases, 1, budget)
    else:
        return
    if result.is_estimate:
        tally.caveats.add(Caveat.SPLIT_ESTIMATED)


def report_results(model: str, results: Sequence[Result], budget: Budget) -> ModelReport:
    tally = Tally()
    for result in results:
        enter_result(tally, result, budget)
    report = report_model(Pool(model), tally, ModelBudgets((), budget), Gauges(), vantage="client")
    answered = [result for result in results if result.has_token]
    return replace(
        report,
        decode_mean=None,  # a probe's few tokens say nothing of a real answer's
        per_token=None,
        what_if=replace(report.what_if, faster_gpu_saves=None),  # nor its prompt of a real one's
        estimated=[
            e for e in report.estimated if e != "what_if" or report.what_if.phase_met_budget
        ],
        verdict=_verdict(report.verdict, results),
        # Notes hold figures, so those of many probes would say one thing many times.
        notes=max(answered or results, key=lambda result: result.waited).notes,
    )


def _verdict(verdict: Verdict, results: Sequence[Result]) -> Verdict:
    failed = [result.attempt for result in results if result.attempt.outcome is not Outcome.OK]
    buffered = sum(result.is_buffered for result in results)
    advice = verdict.advice.replace(PHASE_ADVICE[Phase.PREFILL], _TINY_PREFILL)
    if failed or buffered:
        advice = advice.replace("; nothing to do.", ".")
    if buffered:
        advice += f" {BUFFERED}"
    if not failed:
        return replace(verdict, advice=advice)
    outcomes = ", ".join(Counter(attempt.outcome for attempt in failed))
    which = f"{len(failed)} of {counted(len(results), 'probe')}" if results[1:] else "The probe"
    headline = f"{which} failed ({outcomes}): {failed[-1].problem.rstrip('.')}."
    if verdict.within_budget is None:
        return replace(verdict, headline=headline, advice="No token came to be timed.", unseen=True)
    unseen = results[-1].attempt.outcome is not Outcome.OK
    return replace(verdict, headline=f"{headline} {verdict.headline}", advice=advice, unseen=unseen)
