"""Tells a backlog in status lines from a healthy engine's passing queues, and from a hang."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from ttft_exporter.sources.logs.load import Writer
from ttft_exporter.sources.logs.readings import Timed

Scheduler = tuple[Writer, str]  # a replica, and its rank

# A queue that is served within this share of the budget is no threat to it.
HARMLESS_SHARE = 0.25


def with_backlog(lines: Sequence[Timed], budget: float) -> list[Scheduler]:
    schedulers = defaultdict[Scheduler, list[Timed]](list)
    for at, load in lines:
        schedulers[load.writer, load.line.rank].append((at, load))
    return [key for key, own in schedulers.items() if _has_own_backlog(own, budget)]


def calm_meanwhile(lines: Sequence[Timed]) -> set[Scheduler]:
    """Those that wrote lines while others had a queue, and never had one themselves."""
    times = [at for at, load in lines if load.line.waiting]
    seen = {(load.writer, load.line.rank) for at, load in lines if times[0] <= at <= times[-1]}
    return seen - {(load.writer, load.line.rank) for _, load in lines if load.line.waiting}


def ends_without_tokens(lines: Sequence[Timed]) -> bool:
    """Whether some scheduler's last periodic line shows requests in it, and no work done."""
    last = {(load.writer, load.line.rank): load.line for _, load in lines}.values()
    busy = (line for line in last if line.period and (line.running or line.waiting))
    return any(line.rates and not any(line.rates.values()) for line in busy)


def _has_own_backlog(lines: Sequence[Timed], budget: float) -> bool:
    """A queue that outlasts the budget, or, in a few pasted lines, is on half of them."""
    runs = itertools.groupby(lines, lambda timed: bool(timed[1].line.waiting))
    queues = [list(run) for is_queue, run in runs if is_queue]
    queues = [queue for queue in queues if not _is_served_quickly(queue, budget)]
    is_usual = 2 * sum(map(len, queues)) >= len(lines)
    return is_usual or any(queue[-1][0] - queue[0][0] > budget for queue in queues)


def _is_served_quickly(queue: Sequence[Timed], budget: float) -> bool:
    """At the pace at which requests finished, where the lines count them."""
    finished = sum(load.line.finished or 0 for _, load in queue[1:])
    deepest, seconds = max(load.line.waiting for _, load in queue), queue[-1][0] - queue[0][0]
    return deepest * seconds < HARMLESS_SHARE * budget * finished
