"""Estimates how many clients left one scheduler's queue, from waiting that ended in no token.

The waiting gauge adds up to everyone's wait. First tokens account for those who were served, and
those still in the engine for some more. What is left over was waited by clients who gave up.
Nothing is counted until that is more than sampling, preemption or low priorities could explain.

It needs polls about as frequent as clients are patient. It counts nothing while no request gets a
token, misses quick cancels, and after a request of low priority counts only when the queue empties.
Its breaches are never certain.
"""

import math
from collections import deque

from ttft_exporter.accounting.estimates.placement import place
from ttft_exporter.accounting.polls.waits import Waits, fading, median
from ttft_exporter.accounting.steps import Step
from ttft_exporter.model.readings import Count, Histogram, Method, Series, Timer

# Until a loss is proven, this much of the waiting is put down to the gauge.
GAUGE_ERROR = 0.1
DEVIATIONS, NOISE_POLLS = 3.5, 60
# Once proven, it is followed until nothing has been lost for this long.
QUIET_SECONDS, QUIET_POLLS = 20.0, 6
# Whoever is served faster than this, or this many times faster than another, has jumped the queue.
QUICK_SECONDS, UNEVEN = 0.15, 4.0
LOW_PRIORITY_SECONDS = 20.0  # a lone request has no others to be compared with
# Unseen, the requests that are passed over may grow by this share of those served.
PASSED_OVER_SHARE = 0.04
# Where those served make a queue shorter than this, chance alone may pass over so many.
SHORT_QUEUE, FEW_PASSED_OVER = 2.0, 6.0
# After a request of low priority is seen, any that waits may be one for this long.
PRIORITIES_SECONDS = 1800.0
# A queue this many times longer than its pace explains is a batch that others go ahead of.
MAX_QUEUE_FACTOR = 10
PATIENCE_SECONDS = 60.0  # how long the longest wait is remembered
PLACEMENT_MARGIN = 1.3
MAX_REMEMBERED = 256


class _Noise:
    """How far the gauge's samples may add up to more than was waited."""

    def __init__(self) -> None:
        self._change = self._variance = self._leap = 0.0

    @property
    def seconds(self) -> float:
        return DEVIATIONS * math.sqrt(self._variance) + self._leap

    def add(self, change: float, elapsed: float, wait: float, *, is_open: bool) -> None:
        """A lasting move errs once, by when it came. Moves that turn back are noise."""
        kept = 1 - 1 / NOISE_POLLS if is_open else 0.5
        missed = min(max(elapsed / (3 * max(wait, QUICK_SECONDS)), 0.3), 1.0)
        turned, self._change = max(-change * self._change, 0.0), change
        self._variance = kept * self._variance + missed * turned * elapsed**2
        self._leap = max(kept * self._leap, abs(change) * elapsed / 2)


class _Shape:
    """Waiting in vain since some moment: how much, and where its centre in time lies."""

    MOST_SECONDS, LEAST_REQUESTS = 600.0, 4.0
    # The centre is at 1/2 when it is level, and at 2/3 when it grows from nothing.
    LATEST_CENTRE = 0.55

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self.age = self.seconds = self._moment = 0.0

    def add(self, in_vain: float, elapsed: float) -> None:
        if self.age > self.MOST_SECONDS:
            self.restart()
        self._moment += in_vain * (self.age + elapsed / 2)
        self.age, self.seconds = self.age + elapsed, self.seconds + in_vain

    @property
    def grows(self) -> bool:
        return self._moment > self.LATEST_CENTRE * self.age * self.seconds

    def is_level(self, noise: float) -> bool:
        return (
            self.seconds > max(self.LEAST_REQUESTS * self.age, noise)
            and abs(self._moment / self.age / self.seconds - 0.5) <= self.LATEST_CENTRE - 0.5
        )


class _Plateau:
    """Requests that are passed over pile up. Waiting in vain that stays level is not theirs."""

    # Seconds and polls. Fewer seconds will do if it rose faster than such a pile can.
    LEAST, LEAST_IF_STEEP = (60.0, 5), (24.0, 20)

    def __init__(self) -> None:
        self.in_order, self._since_onset = _Shape(), _Shape()

    def restart(self) -> None:
        self.in_order.restart()
        self._since_onset.restart()

    def holds(self, in_vain: float, elapsed: float, noise: float, served_per_second: float) -> bool:
        in_order, onset = self.in_order, self._since_onset
        if onset.seconds <= 0:
            onset.restart()
        in_order.add(in_vain, elapsed)
        onset.add(in_vain, elapsed)
        is_steep = onset.seconds - noise > PASSED_OVER_SHARE * served_per_second * onset.age**2 / 2
        cases = [(in_order, self.LEAST), *([(onset, self.LEAST_IF_STEEP)] if is_steep else [])]
        # The last minute of a slow pile looks level too, so all of its life is asked as well.
        return not onset.grows and any(
            min(in_order.age, shape.age) >= max(seconds, polls * elapsed) and shape.is_level(noise)
            for shape, (seconds, polls) in cases
        )


class LostWaits:
    def __init__(self) -> None:
        self._open = 0.0  # seconds waited that no first token accounts for
        self._passed_over = self._passed_over_seconds = 0.0
        # The gauge, back to when those now in prefill may still have been waiting.
        self._samples: deque[tuple[float, float]] = deque(maxlen=MAX_REMEMBERED)
        self._emptied_at: float | None = None
        self._waiting = self._served_per_second = self._preempted = self._unfinished = 0.0
        self._noise, self._plateau = _Noise(), _Plateau()
        self._proven_until, self._prioritised_for = -math.inf, 0.0
        self.patience = 0.0  # about the longest wait that clients still sit out

    def newly_gone(self, step: Step, series: Series, waits: Waits) -> float:
        served = step.first_tokens if step.first_tokens and step.first_tokens.count else None
        elapsed, waited = step.end - step.start, step.load.waiting_seconds or 0.0
        before, self._waiting = self._waiting, step.load.waiting or 0.0
        preempted = self._count_preempted(step, series)
        if elapsed <= 0:
            self._emptied_at, self._proven_until = step.end, -math.inf
            return 0.0
        count = served.count if served else 0
        self._prioritised_for -= elapsed
        self._served_per_second += (1 - fading(step)) * (count / elapsed - self._served_per_second)
        self.patience *= fading(step, PATIENCE_SECONDS)
        self._noise.add(self._waiting - before, elapsed, self.patience, is_open=bool(self._open))
        self._samples.append((step.end, self._waiting))
        is_proven = step.end <= self._proven_until
        if not (waited or self._open):
            self._emptied_at, self._passed_over, self._passed_over_seconds = step.end, 0.0, 0.0
            self._plateau.restart()
            return 0.0

        if series.quiet_for and not served:  # its gauges move only when a request finishes
            waited = 0.0
        waited = max(waited - preempted * elapsed, 0.0)
        cautious = (1 - GAUGE_ERROR) * waited - (served.total if served else 0)
        if is_proven:
            likely = waited - (waits.queued(served) if served else 0)
            self._open = max(self._open + likely, -self._noise.seconds)
        else:
            self._open = max(self._open + cautious, 0.0)
        self._pass_over(served, waits, min(before, self._waiting), elapsed, is_proven)
        # Where first tokens are timed at the finish, any rise in waiting looks vain at first.
        pace = math.inf if series.method is Method.LESS_QUEUE else self._served_per_second
        is_level = self._plateau.holds(cautious, elapsed, self._noise.seconds, pace)
        if (pending := self._pending(step, series, served, waits)) is None:
            return 0.0
        if is_level and not is_proven:
            self._open -= self._passed_over_seconds
            self._passed_over = self._passed_over_seconds = 0.0
            self._follow(step)
        lost = self._open - self._passed_over_seconds - pending
        if lost <= (0 if is_proven else self._noise.seconds + self.patience):
            return 0.0
        if self._waiting > MAX_QUEUE_FACTOR * max(self._served_per_second * self.patience, 1):
            return 0.0
        self._open -= lost
        if self.patience < QUICK_SECONDS:  # there is nothing to turn seconds into requests by
            return 0.0
        self._follow(step)
        return lost / self.patience

    def _follow(self, step: Step) -> None:
        self._proven_until = step.end + max(QUIET_SECONDS, QUIET_POLLS * (step.end - step.start))

    def _count_preempted(self, step: Step, series: Series) -> float:
        """At most this many of those waiting have had their first token."""
        earlier, new = self._preempted, step.counts.get(Count.PREEMPTIONS, 0)
        begun = series.observed(Timer.FIRST_TOKEN) - series.observed(Timer.DURATION)
        unfinished = begun - (series.running or 0)
        if not (earlier or new):
            self._unfinished = unfinished
        self._preempted = min(earlier + new, self._waiting)
        return min(earlier + new, max(unfinished - self._unfinished, 0) + new)

    def _pass_over(
        self, served: Histogram | None, waits: Waits, stayed: float, elapsed: float, is_proven: bool
    ) -> None:
        """Sets aside the wait of those who may just be of low priority."""
        is_jumped = served is not None and self._is_jumped(served, waits)
        if is_jumped:
            self._passed_over = stayed
            self._plateau.in_order.restart()
        elif served and not is_proven:
            self._passed_over += PASSED_OVER_SHARE * served.count
        self._passed_over = min(self._passed_over, self._waiting)
        is_short = self._served_per_second * self.patience < SHORT_QUEUE
        by_chance = min(self._waiting, FEW_PASSED_OVER) if is_short else 0.0
        self._passed_over_seconds += max(self._passed_over, by_chance) * elapsed
        if is_jumped and not is_proven:
            self._passed_over_seconds = self._open

    def _is_jumped(self, served: Histogram, waits: Waits) -> bool:
        if waits.unqueued is None:
            return True
        middle, usual, slowest = median(served), self.patience, served.highest_edges()[0]
        is_low = slowest > max(LOW_PRIORITY_SECONDS, UNEVEN * (usual + waits.unqueued))
        if is_low and (served.count <= 2 or slowest > UNEVEN * middle):
            self._prioritised_for = PRIORITIES_SECONDS
            return True
        wait = max(middle - waits.unqueued, 0.0)
        self.patience = max(usual, wait)
        quickest = next(top for top, n in zip(served.bounds, served.counts, strict=True) if n)
        is_uneven = quickest * UNEVEN < middle or slowest > UNEVEN * middle
        return self._prioritised_for > 0 or is_uneven or wait < max(QUICK_SECONDS, usual / UNEVEN)

    def _pending(
        self, step: Step, series: Series, served: Histogram | None, waits: Waits
    ) -> float | None:
        """The most that those not yet timed can have waited, if they are served in order."""
        elapsed, samples = step.end - step.start, self._samples
        oldest = lag = 0.0
        if served:
            slowest = min(served.highest_edges()[1], PLACEMENT_MARGIN * place(served)[-1].value)
            oldest, lag = slowest + elapsed / served.count, 2 * waits.longest_unqueued
            if series.method is Method.LESS_QUEUE and step.durations and step.durations.count:
                lag += 2 * step.durations.total / step.durations.count  # timed at their finish
        elif step.load.running or step.load.waiting_seconds:
            return None
        while len(samples) > 1 and samples[1][0] <= step.end - lag:
            at, waiting = samples.popleft()
            self._emptied_at = self._emptied_at if waiting else at
        if self._emptied_at is None or not samples[0][1]:
            self._emptied_at = samples[0][0]
        # Nobody who is still there can have waited for longer than the queue has stood.
        most = max(waiting for _, waiting in samples)
        longest = most * (step.end - self._emptied_at)
        self._passed_over_seconds = max(min(self._passed_over_seconds, longest, self._open), 0.0)
        return (most + self._served_per_second * lag) * oldest
