"""Finds what a token and a step cost from how the time between tokens moved with the traffic.

A decoding request's every second is spent on others' prompt tokens, on reading the batch's context,
or on the constant part of steps. Seconds with more of one leave less for the others.
"""

import math
from collections.abc import Sequence
from functools import partial
from operator import mul
from typing import NamedTuple

from ttft_exporter.accounting.workload import Work, Workload
from ttft_exporter.diagnosis.rollouts.intervals import Effect, log_ratio, measured
from ttft_exporter.diagnosis.rollouts.side import MIN_SPANS, Block, Side, decoding

MOST_SPANS = 4000
# With fewer requests decoding, many prompts are computed while there is nobody to hold up.
SURELY_BUSY = 4.0
# What the fit leaves out may move a result by this much, and more as the two sides' loads differ.
ROUGHNESS, ROUGHNESS_BY_LOAD = 0.02, 0.1


class StepFit(NamedTuple):
    """In seconds."""

    prompt_token: float
    constant: float
    context_token: float
    block: Block

    def step(self, batch: float) -> float:
        return self.constant + self.context_token * batch

    @property
    def prompts_share(self) -> float:
        """Of all the time."""
        return self.prompt_token * (self.block.work.ratio(Work.COMPUTED_TOKENS, Work.SECONDS) or 0)

    @property
    def context_share(self) -> float:
        """Of a step that only decodes."""
        return 1 - self.constant / self.step(self.block.batch)


def fit_steps(side: Side) -> list[StepFit]:
    """One for each of the side's samples, or none at all."""
    fits = [fit for block in side.samples if (fit := _fit(block, side.has_fine_gauges))]
    return fits if len(fits) == len(side.samples) else []


def fitted_token_change(before: Sequence[StepFit], after: Sequence[StepFit]) -> Effect | None:
    """As the logarithm of a ratio."""
    change = measured(lambda old, new: log_ratio(old.prompt_token, new.prompt_token), before, after)
    if not change:
        return None
    fewest = min(decoding(fits[0].block.work) for fits in (before, after))
    if fewest < SURELY_BUSY:
        return None
    return change.widened(_roughness(before[0], after[0]) + 0.5 / fewest)


def fitted_step_change(before: Sequence[StepFit], after: Sequence[StepFit]) -> Effect | None:
    """At one batch size: whichever both sides tell most of."""
    if not (before and after):
        return None
    old, new = before[0].block.batch, after[0].block.batch
    changes = [
        change.widened(_roughness(before[0], after[0]))
        for batch in (old, math.sqrt(old * new), new)
        if (change := measured(partial(_step_change, batch), before, after))
    ]
    return min(changes, key=lambda change: change.width, default=None)


def _step_change(batch: float, before: StepFit, after: StepFit) -> float | None:
    return log_ratio(before.step(batch), after.step(batch))


def _roughness(before: StepFit, after: StepFit) -> float:
    return ROUGHNESS + ROUGHNESS_BY_LOAD * abs(math.log(after.block.batch / before.block.batch))


def _fit(block: Block, has_fine_gauges: bool) -> StepFit | None:
    spans = [s for s in block.spans if s.get(Work.TOKEN_GAPS) and s.get(Work.TOKEN_GAP_SECONDS)]
    rate, gap = block.work.ratio(Work.COMPUTED_TOKENS, Work.SECONDS), block.gap
    if len(spans) < MIN_SPANS or not (rate and gap):
        return None
    spans = spans[:: math.ceil(len(spans) / MOST_SPANS)]
    usual_kv = _kv_each(block.work) if has_fine_gauges else None
    # A preempted request is computed again, and its tokens are not counted again.
    has_preempted = bool(block.work.get(Work.PREEMPTIONS))
    terms, causes = list[list[float]](), list[list[float]]()
    for span in spans:
        size = (usual_kv and (_kv_each(span) or usual_kv) / usual_kv) or 1.0
        batch = size * (1 + decoding(span)) / (1 + decoding(block.work))
        tokens = span.get(Work.COMPUTED_TOKENS, 0) / span[Work.SECONDS] / rate
        steps = gap * span[Work.TOKEN_GAPS] / span[Work.TOKEN_GAP_SECONDS]
        again = [span.get(Work.PREEMPTIONS, 0) / span[Work.SECONDS]] * has_preempted
        terms.append([tokens, steps, steps * batch, *again])
        # Steps carry the noise, so least squares would bend. The traffic stands in for them.
        weight = min(decoding(span), SURELY_BUSY) / (1 + span.get(Work.PREEMPTIONS, 0))
        causes.append([weight * cause for cause in (tokens, 1.0, batch, *again)])
    columns = list(zip(*terms, strict=True))
    equations = [
        [*(sum(map(mul, cause, column)) for column in columns), sum(cause)]
        for cause in zip(*causes, strict=True)
    ]
    if not (shares := _solve(equations)) or shares[1] + shares[2] <= 0:
        return None
    return StepFit(shares[0] / rate, shares[1] * gap, shares[2] * gap / block.batch, block)


def _kv_each(work: Workload) -> float | None:
    return work.ratio(Work.KV_SECONDS, Work.RUNNING_SECONDS)


def _solve(rows: list[list[float]]) -> list[float] | None:
    """Gauss-Jordan elimination. None if the traffic did not vary enough to tell the terms apart."""
    smallest = 1e-9 * max(abs(value) for row in rows for value in row)
    for index in range(len(rows)):
        rows[index:] = sorted(rows[index:], key=lambda row: -abs(row[index]))
        if not abs(rows[index][index]) > smallest:
            return None
        pivot = [value / rows[index][index] for value in rows[index]]
        rows = [[v - row[index] * p for v, p in zip(row, pivot, strict=True)] for row in rows]
        rows[index] = pivot
    return [row[-1] for row in rows]
