"""What stopped the next request from starting, going by one scheduler's gauges."""

import math

from ttft_exporter.accounting.steps import Blocker
from ttft_exporter.model.readings import Rank

# A lower ceiling replaces a higher one once slots were filled again up to it this often in a row.
REFILLS = 8
# These keep KV free for answers that are still to come, so theirs can be full at any usage.
RESERVING_ENGINES = ("sglang", "tensorrt-llm")


class Blockers:
    def __init__(self, engine: str = "") -> None:
        self._reserves_kv = engine in RESERVING_ENGINES
        self._previous: Rank | None = None
        self._most_running = 0.0
        self._refills = 0

    def observe(
        self, now: Rank, slots: float | None, turnover: float, is_decoding: bool
    ) -> Blocker | None:
        """`turnover`: the requests that each step finished since the last poll.

        Returns None if the gauges cannot tell.
        """
        before, self._previous = self._previous or now, now
        if now.running is None:
            return None
        # A gauge can be read between a finish and the next start, so two readings are used.
        running = max(now.running, before.running or 0)
        is_rising = now.running > self._most_running and before is not now
        self._learn_ceiling(now, before, bool(turnover))
        if _is_full(before.state_usage, before.running) or _is_full(now.state_usage, now.running):
            return Blocker.STATE_POOL
        if slots is not None and running >= slots:
            return Blocker.SLOTS
        if _is_full(before.kv_usage, before.running) or _is_full(now.kv_usage, now.running):
            return Blocker.KV_CACHE
        vacated = turnover + 2 * math.sqrt(turnover)
        if slots is not None:
            return Blocker.SLOTS if running >= slots - math.ceil(vacated) else Blocker.OTHER
        if self._reserves_kv and (now.kv_usage or 0) >= 0.5:  # either limit would look like this
            return Blocker.OTHER
        is_at_ceiling = running >= self._most_running - round(vacated) and not is_rising
        return Blocker.SLOTS if is_at_ceiling and is_decoding else Blocker.OTHER

    def _learn_ceiling(self, now: Rank, before: Rank, has_finished: bool) -> None:
        if not now.waiting or now.running != before.running:
            self._refills = 0
        elif has_finished:
            self._refills += 1
        if self._refills >= REFILLS:
            self._most_running = 0.0
        self._most_running = max(self._most_running, now.running or 0)


def _is_full(usage: float | None, running: float | None) -> bool:
    """No room for one more like those that run. The last 2% is taken to be unusable."""
    return bool(usage and running and usage + usage / min(running, 50) > 1)
