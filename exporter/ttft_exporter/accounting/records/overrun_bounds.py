"""The most that each phase can have overrun among a poll's slow requests.

Histograms do not say which request had which time. So each phase is bounded alone, as if the slow
requests had been its longest.
"""

import math
from collections import deque
from collections.abc import Sequence

from ttft_exporter.accounting.estimates.placement import count_over
from ttft_exporter.accounting.steps import Finished, Recast, Step
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import Phase, Phases
from ttft_exporter.model.readings import Histogram

MAX_POLLS = 64
NARROWING_ROUNDS = 4  # each gives a true bound, and later ones gain little


class Suspects:
    """First tokens that may have been late, which limit how many finished requests can be slow."""

    def __init__(self) -> None:
        self._polls: deque[tuple[float, float]] = deque()  # when, and how many
        self._has_begun = False

    def note(self, steps: Sequence[Step], limit: float) -> None:
        late = sum(count_over(s.first_tokens, limit)[1] for s in steps if s.first_tokens)
        unseen = 0.0 if self._has_begun else sum(map(_decoding_at_start, steps))
        self._has_begun = True
        if late or unseen:
            self._polls.append((steps[0].end, late + unseen))
        if len(self._polls) > MAX_POLLS:  # dating the oldest later keeps the bound true
            (_, oldest), (at, count) = self._polls.popleft(), self._polls[0]
            self._polls[0] = at, oldest + count

    def among(self, finished: Finished, limit: float) -> int:
        if finished.ttfts is not None:
            return min(count_over(finished.ttfts, limit)[1], finished.requests)
        durations = finished.durations
        longest = durations.highest_edges()[1] if durations and durations.count else math.inf
        if longest <= limit:
            return 0
        late = sum(count for at, count in self._polls if at >= finished.since - longest)
        return min(math.ceil(late), finished.requests)


def most_overruns(finished: Finished, suspects: int, budget: Budget) -> Phases:
    """If at most `suspects` of these requests were over the budget."""
    slow = suspects
    for _ in range(NARROWING_ROUNDS):
        if slow <= 0:
            return {}
        # Each slow request takes over a budget's worth of the time that so many can hold.
        room = sum(_most_of(finished, phase, slow, 0.0) for phase in finished.phases)
        if (fewer := math.ceil(room / budget.ttft) - 1) >= slow:
            break
        slow = fewer
    if slow <= 0:
        return {}
    if finished.recast:
        return _most_when_recast(finished, finished.recast, slow, budget)
    return {
        p: _most_of(finished, p, slow, budget.phases.get(p, 0.0), budget.ttft)
        for p in finished.phases
    }


def _most_when_recast(finished: Finished, recast: Recast, slow: int, budget: Budget) -> Phases:
    """The engine's queue holds the transfer, which takes the first part of each wait."""
    into, each = recast.into, recast.most
    most = {p: _most_of(finished, p, slow, budget.phases.get(p, 0.0)) for p in finished.phases}
    allowed = budget.phases.get(into, 0.0)
    waited = _most_of(finished, Phase.QUEUE, slow, allowed)
    most[into] = most.get(into, 0.0) + min(waited, slow * max(each - allowed, 0.0))
    most[Phase.QUEUE] = _most_of(
        finished, Phase.QUEUE, slow, each + budget.phases.get(Phase.QUEUE, 0.0)
    )
    if recast.only_decodes:
        step = _most_of(finished, Phase.PREFILL, slow, 0.0)
        most[Phase.OVERHEAD] = most.get(Phase.OVERHEAD, 0.0) + step
    return {phase: seconds for phase, seconds in most.items() if phase in finished.shown}


def _most_of(
    finished: Finished, phase: Phase, requests: int, allowed: float, limit: float = math.inf
) -> float:
    """The most time beyond `allowed` that so many requests can have spent in the phase."""
    total, histogram = finished.phases.get(phase, 0.0), finished.histograms.get(phase)
    most = total - allowed
    if histogram is not None and histogram.count == finished.requests:
        most = _most_beyond(histogram, requests, allowed) + max(total - histogram.total, 0.0)
    if finished.ttfts is not None:
        # A request that another phase alone made slow is surely one of them.
        others = sum(_least_over(h, limit) for p, h in finished.histograms.items() if p != phase)
        most = min(most, _most_beyond(finished.ttfts, requests, 0.0) - others)
    return max(min(most, total - allowed), 0.0)


def _most_beyond(histogram: Histogram, requests: int, allowed: float) -> float:
    """Of its largest values: by their buckets, and by what the others must leave of the sum."""
    by_buckets, by_sum = 0.0, histogram.total
    for index in reversed(range(len(histogram.counts))):
        if count := histogram.counts[index]:
            (low, high), taken = histogram.edges(index), min(count, requests)
            requests -= taken
            by_buckets += taken * (high - allowed) if taken and high > allowed else 0.0
            by_sum -= taken * min(low, allowed) + (count - taken) * low
    return min(by_buckets, by_sum)


def _least_over(histogram: Histogram, limit: float) -> float:
    pairs = zip(histogram.bounds, histogram.counts[1:], strict=False)
    return sum(low * count for low, count in pairs if low >= limit)


def _decoding_at_start(step: Step) -> float:
    """Those whose first token came before the first poll."""
    finished = step.finished.requests if step.finished else 0
    seen = step.first_tokens.count if step.first_tokens else 0
    return max((step.load.running or 0) + finished - seen, 0)
