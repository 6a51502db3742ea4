"""The most that each phase can have overrun among a poll's slow requests.

Histograms do not say which request had which time. So each phase is bounded alone, as if the slow
requests had been its longest.

On SGLang the stages are matched to first tokens by an estimate, so a bound is only as good as that
match.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from ttft_exporter.accounting.estimates.placement import count_over
from ttft_exporter.accounting.steps import Finished, Recast, Step
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import Phase, Phases
from ttft_exporter.model.readings import Histogram
from ttft_exporter.model.sums import Sums

MAX_POLLS = 64
NARROWING_ROUNDS = 4  # each gives a true bound, and later ones gain little


@dataclass(slots=True)
class _Late:
    """One poll's first tokens that may have been over the budget."""

    at: float
    count: float
    charged: dict[Phase, float] = field(default_factory=dict)  # to each of them, so far


class OverrunBounds:
    """Keeps two running bounds, and follows the lower.

    By poll: every late request that can have finished in a poll did, with the longest times there.
    By request: each late one counts once, with the longest time of any poll that it can have
    finished in. That is the closer where answers outlast many polls.
    """

    def __init__(self) -> None:
        self._late: deque[_Late] = deque()
        self._by_poll, self._by_request = Sums[Phase](), Sums[Phase]()
        self._has_begun = False

    def note(self, steps: Sequence[Step], limit: float) -> None:
        late = sum(count_over(s.first_tokens, limit)[1] for s in steps if s.first_tokens)
        unseen = 0.0 if self._has_begun else sum(map(_decoding_at_start, steps))
        self._has_begun = True
        if late or unseen:
            self._late.append(_Late(steps[0].end, late + unseen))
        if len(self._late) > MAX_POLLS:  # dating the oldest later keeps the bound true
            oldest, kept = self._late.popleft(), self._late[0]
            kept.count += oldest.count
            kept.charged = {p: min(s, oldest.charged.get(p, 0.0)) for p, s in kept.charged.items()}

    def take(self, finished: Finished, budget: Budget) -> Phases:
        """What these requests add to each phase's bound."""
        if finished.ttfts is not None:
            slow = min(count_over(finished.ttfts, budget.ttft)[1], finished.requests)
            return _most(finished, _narrowed(finished, slow, budget), budget)
        durations = finished.durations
        longest = durations.highest_edges()[1] if durations and durations.count else math.inf
        late = [poll for poll in self._late if poll.at >= finished.since - longest]
        if not late and self._by_poll:  # a calm spell: the next incident gets its own lower bound
            self._by_poll, self._by_request = Sums(), Sums()
            self._late = deque(_Late(poll.at, poll.count) for poll in self._late)
        slow = min(math.ceil(sum(poll.count for poll in late)), finished.requests)
        if longest <= budget.ttft or not (slow := _narrowed(finished, slow, budget)):
            return {}
        added, of_one = {}, _most(finished, 1, budget)
        for phase, seconds in _most(finished, slow, budget).items():
            before = min(self._by_poll.get(phase, 0.0), self._by_request.get(phase, 0.0))
            self._by_poll.add(phase, seconds)
            self._by_request.add(phase, _charge(late, phase, of_one[phase]))
            added[phase] = min(self._by_poll[phase], self._by_request[phase]) - before
        return added


def _charge(late: Sequence[_Late], phase: Phase, seconds: float) -> float:
    """Raises what each was charged to this, and returns what that adds."""
    added = 0.0
    for poll in late:
        if (more := seconds - poll.charged.get(phase, 0.0)) > 0:
            poll.charged[phase] = seconds
            added += more * poll.count
    return added


def _narrowed(finished: Finished, slow: int, budget: Budget) -> int:
    """Each slow request takes over a budget's worth of the time that so many can hold."""
    for _ in range(NARROWING_ROUNDS if slow else 0):
        room = sum(_most_of(finished, phase, slow, 0.0) for phase in finished.phases)
        if (fewer := max(math.ceil(room / budget.ttft) - 1, 0)) >= slow:
            break
        slow = fewer
    return slow


def _most(finished: Finished, slow: int, budget: Budget) -> Phases:
    if not slow:
        return {}
    if finished.recast:
        return _most_when_recast(finished, finished.recast, slow, budget)
    return {
        phase: _most_of(finished, phase, slow, budget.phases.get(phase, 0.0), budget.ttft)
        for phase in finished.phases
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
