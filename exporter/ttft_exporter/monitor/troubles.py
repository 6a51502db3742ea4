"""Notices cheaply, poll by poll, whose budget is in trouble and so needs a verdict."""

import math
from collections.abc import Iterable

from ttft_exporter.accounting.history import Subject
from ttft_exporter.accounting.tally import Tally
from ttft_exporter.model.budgets import Budget
from ttft_exporter.series.verdicts import WINDOW_SECONDS

MEMORY_SECONDS = 60.0


class Troubles:
    def __init__(self) -> None:
        # Recent breaches less those that the target allows, and when that was last updated.
        self._excess: dict[tuple[Subject, str], tuple[float, float]] = {}
        self._seen_at: dict[Subject, float] = {}
        self._tidied_at = -math.inf

    def note_requests(
        self, subject: Subject, now: float, tally: Tally, budgets: Iterable[Budget]
    ) -> None:
        if abs(now - self._tidied_at) > MEMORY_SECONDS:
            self._forget_old(now)
        for budget in budgets:
            if (judged := tally.budgets.get(budget.name)) is None:
                continue
            excess, then = self._excess.get((subject, budget.name), (0.0, now))
            excess *= math.exp(-abs(now - then) / MEMORY_SECONDS)
            excess += judged.breaches - (1 - budget.target) * judged.requests
            self._excess[subject, budget.name] = excess, now
            if excess > 0 and judged.breaches > 0:
                self._seen_at[subject] = now

    def note_wait(
        self, subject: Subject, now: float, longest_wait: float, budgets: Iterable[Budget]
    ) -> None:
        if any(longest_wait > budget.ttft for budget in budgets):
            self._seen_at[subject] = now

    def recent(self, now: float) -> list[Subject]:
        """Those in trouble at some time in the window."""
        self._forget_old(now)
        return list(self._seen_at)

    def _forget_old(self, now: float) -> None:
        self._tidied_at = now
        self._excess = {k: v for k, v in self._excess.items() if abs(now - v[1]) < WINDOW_SECONDS}
        self._seen_at = {k: at for k, at in self._seen_at.items() if abs(now - at) < WINDOW_SECONDS}
