"""How long requests have lately waited at one scheduler."""

import math

from ttft_exporter.accounting.estimates.placement import place
from ttft_exporter.accounting.steps import Step
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Histogram

MEMORY_SECONDS, MEMORY_POLLS = 15.0, 3
# The latest step outweighs the past once it has more requests than this.
STEADYING_REQUESTS = 4
# A queue that has let nobody through for this long is as long as that, whatever it was before.
BLOCKED_SECONDS = 1.5
NEGLIGIBLE_SECONDS = 0.02
# Requests of low priority are served seldom, so their number in the queue swings about its mean.
USUAL_SECONDS, USUAL_SWING = 600.0, 3


def fading(step: Step, seconds: float = MEMORY_SECONDS) -> float:
    """What is left, after this step, of a sum over the recent past."""
    elapsed = max(step.end - step.start, 0.0)
    return math.exp(-elapsed / max(seconds, MEMORY_POLLS * elapsed))


class Waits:
    def __init__(self) -> None:
        self.unqueued: float | None = None  # the mean of TTFT less its wait
        self.longest_unqueued = 0.0  # of any recent step
        self.unserved_seconds = 0.0  # of recent waiting, what no first token accounts for
        # Of those who stayed. A median, so that a few who wait for minutes do not move it.
        self.typical = 0.0
        self._blocked_for = 0.0
        self._recent_seconds = self._recent_waiting = 0.0
        self._usual_queue = 0.0  # the mean length of queue that first tokens account for
        self._to_be_served = 0.0  # the seconds that those waiting now may yet account for

    @property
    def passed_over_seconds(self) -> float:
        """Of recent waiting, what not even requests of low priority are likely to account for."""
        likely = USUAL_SWING * self._usual_queue * self._recent_seconds
        return min(self.unserved_seconds - self._to_be_served, self._recent_waiting - likely)

    def observe(self, step: Step) -> None:
        kept, waited = fading(step), step.load.waiting_seconds
        self.longest_unqueued *= kept
        if (finished := step.finished) and finished.requests:
            waits = sum(finished.phases.get(p, 0) for p in (Phase.QUEUE, Phase.KV_TRANSFER))
            mean = (sum(finished.phases.values()) - waits) / finished.requests
            weight = 1 if self.unqueued is None else _weight(finished.requests)
            self.unqueued = (1 - weight) * (self.unqueued or 0) + weight * mean
            self.longest_unqueued = max(self.longest_unqueued, mean)
        self.unserved_seconds = kept * self.unserved_seconds + (waited or 0)
        self._recent_seconds = kept * self._recent_seconds + max(step.end - step.start, 0.0)
        self._recent_waiting = kept * self._recent_waiting + (waited or 0)
        self._to_be_served = (step.load.waiting or 0) * self.typical
        self._usual_queue *= fading(step, USUAL_SECONDS)
        if (served := step.first_tokens) and served.count:
            self.unserved_seconds -= (queued := self.queued(served))
            self._usual_queue += queued / USUAL_SECONDS
            wait = 0.0
            if self.unqueued is None:  # until one finishes, only its whole TTFT bounds that
                self.longest_unqueued = max(self.longest_unqueued, served.total / served.count)
            elif queued > NEGLIGIBLE_SECONDS * served.count:
                wait = max(median(served) - self.unqueued, 0.0)
            weight = 1 if waited is None else _weight(served.count)
            self.typical += weight * (wait - self.typical)
            self._blocked_for = 0.0
        elif step.load.waiting:
            self._blocked_for += max(step.end - step.start, 0.0)
            if self._blocked_for >= BLOCKED_SECONDS:
                self.typical = max(self.typical, self._blocked_for)
        else:
            self.typical, self._blocked_for = kept * self.typical, 0.0

    def queued(self, first_tokens: Histogram) -> float:
        """An estimate of the seconds that these requests waited, in all."""
        return max(first_tokens.total - first_tokens.count * (self.unqueued or 0), 0.0)


def median(histogram: Histogram) -> float:
    below, half = 0, histogram.count / 2
    for value, requests in place(histogram):
        below += requests
        if below >= half:
            return value
    return 0.0


def _weight(requests: int) -> float:
    return requests / (requests + STEADYING_REQUESTS)
