"""How much slower the first requests after a start were than those that followed.

It takes the first poll that saw first tokens, subtracts the median TTFT of the later requests from
each, and divides by those that were slow. That time stays in their TTFT, and is not added to the
start.
"""

import itertools
from collections.abc import Iterable

from ttft_exporter.accounting.steps import Step
from ttft_exporter.model.readings import Histogram

FEWEST_TO_COMPARE = 5
MOST_TO_COMPARE = 50


class FirstRequests:
    """The first are those whose first tokens came in one poll, before any other's."""

    def __init__(self, ready_at: float) -> None:
        self._ready_at = ready_at
        self._first: list[Histogram] = []
        self._later: list[float] = []  # each request stands at the mean of its poll

    @property
    def is_settled(self) -> bool:
        return len(self._later) >= MOST_TO_COMPARE

    def take(self, steps: Iterable[Step]) -> None:
        for end, together in itertools.groupby(steps, lambda step: step.end):
            seen = [s.first_tokens for s in together if s.first_tokens and s.first_tokens.count]
            if end < self._ready_at or self.is_settled:
                continue
            if not self._first:
                self._first = seen
                continue
            for tokens in seen:
                self._later += [tokens.total / tokens.count] * min(tokens.count, MOST_TO_COMPARE)

    def penalty(self) -> float | None:
        """Per request that was slow, so that quick ones in the same poll do not dilute it."""
        if len(self._later) < FEWEST_TO_COMPARE:
            return None
        usual = sorted(self._later)[len(self._later) // 2]
        extra = sum(tokens.total - tokens.count * usual for tokens in self._first)
        slow = sum(
            count
            for tokens in self._first
            for index, count in enumerate(tokens.counts)
            if tokens.edges(index)[0] > 2 * usual
        )
        return max(extra, 0.0) / (slow or sum(tokens.count for tokens in self._first))
