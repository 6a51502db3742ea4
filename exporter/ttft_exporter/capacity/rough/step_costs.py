"""Learns what a step costs: a constant, plus the KV that it reads, plus its prompt tokens.

Prompt tokens are counted only when a prompt's last chunk is done, so a short slice of time
misplaces them. The decode step is therefore fitted mostly to slices with few prompts, and the
prompts' cost is what the decode steps leave of the busy time.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ttft_exporter.accounting.workload import Work, Workload

MIN_SLICES = 8
SHORTEST_STEP, LONGEST_STEP = 1e-5, 1e3  # anything else is a broken counter
# On a GPU, this many prompt tokens take a good part of their step.
MANY_TOKENS = 500
# With fewer requests running and none waiting, it may have been idle between two polls.
SURELY_BUSY = 4
# The shares of a decode step that reading KV may take.
_KV_SHARES = tuple(share / 20 for share in range(19))
# A step reads the weights and the KV in use, and a full cache is at most this many times the
# weights. This bounds the cost of KV where its use did not vary enough to measure that.
MOST_KV_TO_WEIGHTS = 2.0
# Work for each request, such as sampling, grows like KV and takes at most this share of a step.
MOST_FOR_SAMPLING = 0.1


class StepCosts(NamedTuple):
    """In seconds."""

    constant: float
    full_kv: float  # to read a full cache
    prompt_token: float

    def decode_step(self, kv_usage: float) -> float:
        return self.constant + self.full_kv * kv_usage


class CostRange(NamedTuple):
    """All three explain what was seen. They differ in what more load would cost."""

    least: StepCosts
    likely: StepCosts
    most: StepCosts
    # Prompt tokens in a step: on average, and in the fullest that were seen.
    mean_step: float
    fullest_step: float
    were_all_full: bool


class _MeanStep(NamedTuple):
    seconds: float
    kv_usage: float
    prompt_tokens: float
    steps: float  # that it is the mean of


class _Fit(NamedTuple):
    error: float  # the weighted sum of squares
    kv_share: float
    decode_step: float
    doubt: float  # its standard error


def learn_costs(earlier: Sequence[Workload], during: Sequence[Workload]) -> CostRange | None:
    """From one scheduler's slices of time. None if it was busy in too few of those `during`."""
    whole = Workload.sum(during)
    prompt = whole.ratio(Work.COMPUTED_TOKENS, Work.REQUESTS) or 0
    busy = [step for work in during if _is_busy(work) and (step := _mean_step(work, prompt))]
    steps = sum(step.steps for step in busy)
    tokens = sum(step.steps * step.prompt_tokens for step in busy)
    if len(busy) < MIN_SLICES or not tokens:
        return None
    seconds = sum(work[Work.BUSY_SECONDS] for work in during if _is_busy(work) and steps_of(work))
    # Figures that leave much of the busy time unexplained do not describe an engine like this.
    in_steps = sum(step.steps * step.seconds for step in busy)
    if in_steps + whole.get(Work.PREFILL_SECONDS, seconds) < 0.6 * seconds:
        return None
    usual_kv = sum(step.steps * step.kv_usage for step in busy) / steps
    possible = 1 - 1 / (1 + MOST_KV_TO_WEIGHTS * usual_kv) + MOST_FOR_SAMPLING
    seen = [step for work in (*earlier, *during) if (step := _mean_step(work, prompt))]
    if not (close := _close_fits(seen, usual_kv, possible)):
        return None
    # A prompt's own prefill took at least its tokens' cost.
    prefill = whole.ratio(Work.PREFILL_SECONDS, Work.FINISHED)
    dearest = prefill / prompt if prefill and prompt else math.inf

    def costs(fit: _Fit, doubts: int) -> StepCosts:
        step = max(fit.decode_step - doubts * fit.doubt, fit.decode_step / 4)
        token = min(max(seconds - step * steps, 0.0) / tokens, dearest)
        step = (seconds - token * tokens) / steps
        share = min(fit.kv_share, possible)
        return StepCosts(step * (1 - share), step * share / usual_kv, token)

    least, likely = costs(close[0], -1), costs(close[len(close) // 2], 0)
    most, mean = costs(close[len(close) * 3 // 4], 2), tokens / steps
    spare = sorted(step.seconds - likely.decode_step(step.kv_usage) for step in busy)
    fullest = spare[-1 - len(spare) // 20] / likely.prompt_token if likely.prompt_token else 0.0
    # Steps that are all full take the same time, so the fit may find no sure cost for tokens.
    is_vague = most.prompt_token >= 1.5 * least.prompt_token
    is_flat = is_vague and likely.prompt_token * tokens < seconds / 5
    # Many small prompts fill steps evenly without filling them; large ones cannot.
    were_all_full = mean >= MANY_TOKENS and (is_flat or 0.75 * fullest <= mean <= 2 * prompt)
    # A preempted request's answer so far is computed again too, and how long that was is unknown.
    answer = whole.ratio(Work.OUTPUT_TOKENS, Work.REQUESTS) or 0
    again = whole.get(Work.PREEMPTIONS, 0) * answer / 4
    least = least._replace(prompt_token=least.prompt_token * tokens / (tokens + again))
    return CostRange(least, likely, most, mean, max(fullest, mean), were_all_full)


def steps_of(work: Workload) -> float:
    """Where the engine does not count them: each step gives every running request one token."""
    running = work.ratio(Work.RUNNING_SECONDS, Work.BUSY_SECONDS)
    tokens = work.get(Work.TOKEN_GAPS) or work.get(Work.OUTPUT_TOKENS, 0)
    return work.get(Work.STEPS) or (tokens / running if running else 0.0)


def _mean_step(work: Workload, prompt: float) -> _MeanStep | None:
    steps, kv_usage = steps_of(work), work.ratio(Work.KV_SECONDS, Work.BUSY_SECONDS)
    if not (steps and kv_usage) or work.get(Work.STALLED_SECONDS):
        return None
    seconds = work.ratio(Work.TOKEN_GAP_SECONDS, Work.TOKEN_GAPS)
    seconds = seconds or (work[Work.BUSY_SECONDS] / steps if _is_busy(work) else None)
    # A preempted request is computed again, and its tokens are not counted again.
    tokens = work.get(Work.COMPUTED_TOKENS, 0) + prompt * work.get(Work.PREEMPTIONS, 0)
    if seconds is None or not SHORTEST_STEP < seconds < LONGEST_STEP:
        return None
    return _MeanStep(seconds, kv_usage, tokens / steps, steps)


def _is_busy(work: Workload) -> bool:
    busy = work.get(Work.BUSY_SECONDS, 0)
    if not busy or busy < 0.99 * work[Work.SECONDS] or work.get(Work.STALLED_SECONDS):
        return False
    return max(work.get(Work.WAITING_SECONDS, 0), work[Work.RUNNING_SECONDS] / SURELY_BUSY) >= busy


def _close_fits(seen: Sequence[_MeanStep], usual_kv: float, possible: float) -> list[_Fit]:
    """Those that chance cannot tell from the best, in order of the share that KV takes."""
    fits = [fit for share in _KV_SHARES if (fit := _fit(seen, share, usual_kv))]
    close = [fit for fit in fits if fit.error <= min(fits).error * (1 + 6 / (len(seen) - 3))]
    return [fit for fit in close if fit.kv_share <= possible] or close[:1]


def _fit(seen: Sequence[_MeanStep], kv_share: float, usual_kv: float) -> _Fit | None:
    """Least squares of the relative error, in which short steps count for much more."""
    dd = dp = pp = ds = ps = ss = 0.0
    for seconds, kv_usage, tokens, _ in seen:
        decode, weight = 1 - kv_share + kv_share * kv_usage / usual_kv, seconds**-4
        dd, dp = dd + weight * decode * decode, dp + weight * decode * tokens
        pp, ds = pp + weight * tokens * tokens, ds + weight * decode * seconds
        ps, ss = ps + weight * tokens * seconds, ss + weight * seconds * seconds
    determinant = dd * pp - dp * dp
    if determinant <= 1e-9 * dd * pp:
        return None
    step, token = (ds * pp - ps * dp) / determinant, (ps * dd - ds * dp) / determinant
    if token < 0:  # steps that are all full take the same time, whatever was counted
        step, token = ds / dd, 0.0
    if step <= 0:
        return None
    error = max(ss - step * ds - token * ps, 1e-12 * ss)
    return _Fit(error, kv_share, step, math.sqrt(error / (len(seen) - 3) * pp / determinant))
