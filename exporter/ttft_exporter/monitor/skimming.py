"""Speeds up a long source for `ttft plan`: its model needs every poll, and its report does not."""

from ttft_exporter.accounting.polls.tracker import Progress, Tracker
from ttft_exporter.model.readings import Poll
from ttft_exporter.model.status import State

AFTER_POLLS, EVERY_SECONDS = 300, 15.0


class Skimmer:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._polls, self._accounted_at = tracker, 0, 0.0

    def take(self, poll: Poll) -> tuple[Progress, bool]:
        """What it adds to the ticks, and whether the accounts can do without it."""
        was_ready = self._tracker.status.state is State.READY
        progress, self._polls = self._tracker.observe(poll), self._polls + 1
        is_routine = was_ready and self._tracker.status.state is State.READY
        is_soon = 0 < poll.at - self._accounted_at < EVERY_SECONDS
        can_skip = is_routine and is_soon and self._polls > AFTER_POLLS and not progress.cold_starts
        self._accounted_at = self._accounted_at if can_skip else poll.at
        return progress, can_skip
