"""Estimates how much of a queue was a wait for KV from elsewhere, which is no lack of capacity."""

import math

from ttft_exporter.accounting.estimates.placement import place
from ttft_exporter.accounting.steps import Finished, Load, Recast
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Histogram, Method, Role, Series, Timer

# Polls catch a short transfer only now and then. What was booked meanwhile is set against that.
MAX_DEBT_SECONDS = 5.0
UNTOLD = (
    "A decode worker's queue includes the wait for KV from the prefill pool, and nothing that was "
    "read tells the two apart, so it is unattributed."
)


class Transfers:
    def __init__(self) -> None:
        self._mean: float | None = None
        self._seen_waiting = 0.0  # seconds that no finished request has been given yet

    def recast(
        self, series: Series, finished: Finished | None, timed: Histogram | None, load: Load
    ) -> Recast | None:
        """Call for every step. `timed`: the transfers that the engine timed in it."""
        is_decode = series.role is Role.DECODE
        if self._mean is None:
            timed = series.timers.get(Timer.KV_IN)
        if timed and timed.count and is_decode:
            self._mean = timed.total / timed.count  # ranks transfer side by side, so not the sum
        waited = load.transferring_seconds
        if waited is None and is_decode:
            waited = load.deferred_seconds
        self._seen_waiting += waited or 0.0
        if finished is None or series.role is Role.PREFILL or not (is_decode or waited is not None):
            return None
        queue = finished.phases[Phase.QUEUE]
        only_decodes = is_decode and series.method is Method.LESS_QUEUE
        if waited is None and self._mean is None:
            return Recast(Phase.UNATTRIBUTED, queue, math.inf, only_decodes)
        seconds = min(max((self._mean or 0.0) * finished.requests, self._seen_waiting), queue)
        self._seen_waiting = max(self._seen_waiting - seconds, -MAX_DEBT_SECONDS)
        if not (series.running or series.waiting):  # the rest was of clients that gave up
            self._seen_waiting = min(self._seen_waiting, 0.0)
        return Recast(Phase.KV_TRANSFER, seconds, _most_of_one(finished, seconds), only_decodes)


def _most_of_one(finished: Finished, seconds: float) -> float:
    """Each request gets the same time, or its whole queue if that is shorter."""
    requests, queues = finished.requests, finished.histograms.get(Phase.QUEUE)
    if queues is None:
        return seconds / max(requests, 1)
    for value, alike in place(queues):
        if value * requests >= seconds:
            return seconds / requests
        seconds, requests = seconds - value * alike, requests - alike
    return math.inf
