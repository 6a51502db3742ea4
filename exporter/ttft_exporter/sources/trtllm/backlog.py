"""Who waits and who runs, from the counts of a TensorRT-LLM scheduler's step.

Its "queued" requests are an inbox that each step empties. "Active" ones have been taken from it,
whether or not there is room to run them. Only the "scheduled" ones run.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ttft_exporter.model.readings import Iteration, Rank

MORE_MAY_WAIT = (
    "More requests may have waited than the backlog shows: TensorRT-LLM does not count those "
    "beyond max_batch_size, nor those of data-parallel ranks other than the first."
)


class RankBatch(NamedTuple):
    """Of one data-parallel rank."""

    scheduled: float | None
    kv_usage: float | None


class StepCounts(NamedTuple):
    """All but the batches are of the first rank alone."""

    queued: float | None
    active: float
    slots: float | None
    batches: Sequence[RankBatch]
    completed: float = 0.0  # of those scheduled


def backlog_of(step: StepCounts, number: float = 0.0) -> Iteration:
    first, *others = step.batches
    ranks = (_rank(first, step.active, step.completed), *(_rank(batch) for batch in others))
    unscheduled = _unscheduled(first, step.active)
    is_full = bool(step.slots and step.active >= step.slots and first.kv_usage != 0)
    more_may_wait = is_full or any(rank.running for rank in ranks[1:])
    waiting = (step.queued or 0) + (unscheduled or 0)
    is_sure = not (more_may_wait or step.queued is None or unscheduled is None)
    running = [rank.running for rank in ranks if rank.running is not None]
    return Iteration(
        number,
        sum(running) if len(running) == len(ranks) else None,
        waiting if waiting or is_sure else None,
        max((rank.kv_usage for rank in ranks if rank.kv_usage is not None), default=None),
        slots=step.slots or None,
        more_may_wait=more_may_wait or None,
        ranks=ranks if others else None,
    )


def _rank(batch: RankBatch, active: float | None = None, completed: float = 0.0) -> Rank:
    # The counts outlast the last request. The cache is measured after the step, and does not.
    if active == 0 or batch.kv_usage == 0:
        return Rank(running=0.0, kv_usage=batch.kv_usage)
    running = None if batch.scheduled is None else max(batch.scheduled - completed, 0)
    return Rank(running=running, kv_usage=batch.kv_usage)


def _unscheduled(batch: RankBatch, active: float) -> float | None:
    if not active or (batch.kv_usage == 0 and not batch.scheduled):  # they have just finished
        return 0.0
    return None if batch.scheduled is None else max(active - batch.scheduled, 0)
