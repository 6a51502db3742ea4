"""Learns what a step costs: a constant, plus the KV that it reads, plus its prompt tokens."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ttft_exporter.accounting.workload import Work, Workload

# A prompt's tokens are counted when its last chunk is done, so short slices would misplace them.
BLOCK_SECONDS, BLOCK_PREFILLS = 2.0, 3.0
MIN_BLOCKS = 6
# With fewer requests running and none waiting, it may have been idle between two polls.
SURELY_BUSY = 4
# The shares of a decode step that reading KV may take.
_KV_SHARES = tuple(share / 20 for share in range(19))
# A step reads the weights and the KV in use, and a full cache is at most this many times the
# weights. This bounds the cost of KV where its use did not vary enough to measure that.
MOST_KV_TO_WEIGHTS = 3.0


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


class _Block(NamedTuple):
    seconds: float
    steps: float
    kv_usage: float
    prompt_tokens: float


class _Fit(NamedTuple):
    error: float  # the sum of squares
    kv_share: float
    decode_step: float
    prompt_token: float
    prompt_token_doubt: float  # its standard error


def learn_costs(slices: Sequence[Workload]) -> CostRange | None:
    """From one scheduler's slices of time, in order. None if it was busy in too few."""
    whole = Workload.sum(slices)
    prefill = whole.ratio(Work.PREFILL_SECONDS, Work.FINISHED) or 0
    longest = whole.get(Work.BUSY_SECONDS, 0) / (2 * MIN_BLOCKS)
    blocks = list(_blocks(slices, max(BLOCK_SECONDS, min(BLOCK_PREFILLS * prefill, longest))))
    if len(blocks) < MIN_BLOCKS:
        return None
    usual_kv = sum(b.steps * b.kv_usage for b in blocks) / sum(b.steps for b in blocks)
    fits = [fit for share in _KV_SHARES if (fit := _fit(blocks, share, usual_kv))]
    if not fits:
        return None
    best = min(fits)
    close = [fit for fit in fits if fit.error <= best.error * (1 + 6 / (len(blocks) - 3))]
    possible = 1 - 1 / (1 + MOST_KV_TO_WEIGHTS * usual_kv)
    close = [fit for fit in close if fit.kv_share <= possible] or close[:1]
    # A prompt's own prefill took at least its tokens' cost.
    dearest = whole.ratio(Work.PREFILL_SECONDS, Work.FINISHED_COMPUTED_TOKENS) or math.inf

    def costs(fit: _Fit, doubts: int) -> StepCosts:
        token = min(max(fit.prompt_token + doubts * fit.prompt_token_doubt, 0.0), dearest)
        # The decode steps take what the prompts leave of the time.
        left = sum(b.seconds - token * b.prompt_tokens for b in blocks)
        step = max(left / sum(b.steps for b in blocks), fit.decode_step / 2)
        return StepCosts(step * (1 - fit.kv_share), step * fit.kv_share / usual_kv, token)

    return CostRange(costs(close[0], -2), costs(close[len(close) // 2], 0), costs(close[-1], 2))


def steps_of(work: Workload) -> float:
    """Where the engine does not count them: each step gives every running request one token."""
    running = work.ratio(Work.RUNNING_SECONDS, Work.BUSY_SECONDS)
    tokens = work.get(Work.TOKEN_GAPS) or work.get(Work.OUTPUT_TOKENS, 0)
    return work.get(Work.STEPS) or (tokens / running if running else 0.0)


def _blocks(slices: Sequence[Workload], seconds: float) -> Iterator[_Block]:
    gathered, steps, kv_steps, was_busy = Workload(), 0.0, 0.0, False
    for work in slices:
        if (is_busy := _is_busy(work)) and was_busy:
            gathered.merge(work)
            steps += steps_of(work)
            kv_steps += steps_of(work) * work[Work.KV_SECONDS] / work[Work.BUSY_SECONDS]
        if steps and gathered[Work.BUSY_SECONDS] >= seconds:
            tokens = gathered.get(Work.COMPUTED_TOKENS, 0)
            yield _Block(gathered[Work.BUSY_SECONDS], steps, kv_steps / steps, tokens)
            gathered, steps, kv_steps = Workload(), 0.0, 0.0
        was_busy = is_busy


def _is_busy(work: Workload) -> bool:
    busy = work.get(Work.BUSY_SECONDS, 0)
    if not busy or busy < 0.99 * work[Work.SECONDS] or work.get(Work.STALLED_SECONDS):
        return False
    return work.get(Work.WAITING_SECONDS, 0) >= busy or (
        work[Work.RUNNING_SECONDS] >= SURELY_BUSY * busy
    )


def _fit(blocks: Sequence[_Block], kv_share: float, usual_kv: float) -> _Fit | None:
    """Least squares: each block's seconds from its decode steps and its prompt tokens."""
    rows = [
        (b.steps * (1 - kv_share + kv_share * b.kv_usage / usual_kv), b.prompt_tokens, b.seconds)
        for b in blocks
    ]
    ss, sp, pp, st, pt = (
        sum(row[i] * row[j] for row in rows) for i, j in ((0, 0), (0, 1), (1, 1), (0, 2), (1, 2))
    )
    determinant = ss * pp - sp * sp
    if determinant <= 1e-9 * ss * pp:
        return None
    step, token = (st * pp - pt * sp) / determinant, (pt * ss - st * sp) / determinant
    if step <= 0:
        return None
    error = sum((seconds - step * s - token * p) ** 2 for s, p, seconds in rows)
    doubt = math.sqrt(error / (len(rows) - 3) * ss / determinant)
    return _Fit(error, kv_share, step, token, doubt)
