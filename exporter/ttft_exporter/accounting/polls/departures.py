"""Marks the clients that left before a first token in an engine's steps, by its best evidence."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ttft_exporter.accounting.polls.hang_ups import (
    EmptyFinishes,
    EmptyReplies,
    Levels,
    RefusedAborts,
)
from ttft_exporter.accounting.polls.lost_waits import LostWaits
from ttft_exporter.accounting.polls.waits import Waits, fading
from ttft_exporter.accounting.steps import Abandoned, Step
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Count, Method, Reading, Role, Series, SeriesKey

# For this long after requests were seen to outnumber replies, waiting is consulted as well.
OUTNUMBERED_SECONDS = 600.0
# In a queue served in order, those who gave up waited at most this many times those who stayed.
MAX_WAIT_FACTOR = 3
# Clients who leave while the queue holds less than this for each are quick cancels. A queue that
# builds later is somebody else's, unless this many times more are leaving by then.
QUICK_SECONDS, QUICK_MEMORY_SECONDS, MORE_THAN_QUICK = 0.5, 60.0, 2


class _Rank:
    def __init__(self, baseline: Series | None) -> None:
        self.waits, self.lost, self.finishes = Waits(), LostWaits(), EmptyFinishes(baseline)
        self._estimated_until: float | None = None

    def estimate(self, step: Step, series: Series) -> float:
        if step.start != self._estimated_until:  # the steps in between held first tokens too
            self.lost = LostWaits()
        self._estimated_until = step.end
        return self.lost.newly_gone(step, series, self.waits)


class Departures:
    """Follows one process."""

    def __init__(self) -> None:
        self._models: dict[tuple[SeriesKey, ...], _Model] = {}

    def mark(self, steps: Sequence[Step], reading: Reading) -> list[Step]:
        """The steps of one poll."""
        others, models = _by_model(steps, reading)
        # Totals over other ranks than before cannot be compared, so such a model starts afresh.
        self._models = {
            keys: self._models.get(keys) or _Model(keys, reading) for keys in map(_keys, models)
        }
        if len(models) > 1:  # replies name no model
            reading = replace(reading, replies=None)
        return [*(s for of in models for s in self._models[_keys(of)].mark(of, reading)), *others]


def mark_between(steps: Sequence[Step], earlier: Reading | None, later: Reading) -> list[Step]:
    """For one long step, with no gauge in between. Without `earlier`, totals count from zero."""
    others, models = _by_model(steps, later)
    if len(models) > 1:
        later = replace(later, replies=None)
    marked = (_Model(_keys(of), earlier).mark_whole(of, earlier, later) for of in models)
    return [*(step for of_model in marked for step in of_model), *others]


def _by_model(steps: Sequence[Step], reading: Reading) -> tuple[list[Step], list[list[Step]]]:
    """Those of no scheduler, and each model's."""
    others, models = [], defaultdict(list)
    for step in steps:
        series = reading.series[step.scheduler]
        if series.timers or series.running is not None:
            models[step.pool].append(step)
        else:
            others.append(step)
    return others, list(models.values())


def _keys(steps: Sequence[Step]) -> tuple[SeriesKey, ...]:
    return tuple(step.scheduler for step in steps)


class _Model:
    def __init__(self, keys: Sequence[SeriesKey], baseline: Reading | None) -> None:
        self._ranks = {key: _Rank(baseline.series.get(key) if baseline else None) for key in keys}
        self._empty: EmptyReplies | None = None
        self._refused: RefusedAborts | None = None
        self._replies = self._recently_served = 0.0
        self._recently_gone = self._counted = self._fraction = self._aborts_owed = 0.0
        self._quickly_gone = self._served_meanwhile = 0.0

    def mark(self, steps: list[Step], reading: Reading) -> list[Step]:
        steps, gone, wait = self._without_empty_finishes(steps, reading)
        ranks = [reading.series[key] for key in self._ranks]
        timed, is_counted = 0.0, True
        if reading.replies is not None and reading.refusals is not None:
            self._refused = self._refused or RefusedAborts(reading.replies, reading.refusals)
            gone, timed = self._refused.newly_gone(reading.replies, reading.refusals, steps[0])
            aborts = gone
        elif any(rank.method is Method.STAGES or rank.waiting is None for rank in ranks):
            return self._marked(steps, gone, gone, wait) if gone else steps
        else:
            aborts, gone = gone, gone + self._empty_replies(steps, reading, ranks)
            if estimated := self._beyond(gone, steps, ranks):
                gone, is_counted = gone + estimated, False
        return self._marked(steps, gone, aborts, wait, timed, is_counted)

    def mark_whole(self, steps: list[Step], earlier: Reading | None, later: Reading) -> list[Step]:
        steps, aborts, wait = self._without_empty_finishes(steps, later)
        replies = earlier.replies if earlier else 0.0
        if replies is None or later.replies is None:
            return self._marked(steps, aborts, aborts, wait) if aborts else steps
        if later.refusals is not None:
            refused = RefusedAborts(replies, (earlier and earlier.refusals) or 0)
            gone, timed = refused.newly_gone(later.replies, later.refusals, steps[0])
            return self._marked(steps, gone, gone, None, timed)
        were = [earlier.series[k] for k in self._ranks if k in earlier.series] if earlier else []
        then = Levels.of(replies, were)
        now = Levels.of(later.replies, [later.series[key] for key in self._ranks])
        if not (then and now):
            return steps
        preempted = sum(min(s.waiting or 0, s.counts.get(Count.PREEMPTIONS, 0)) for s in were)
        return self._marked(steps, aborts + now.risen_since(then, preempted), aborts, wait)

    def _without_empty_finishes(
        self, steps: list[Step], reading: Reading
    ) -> tuple[list[Step], float, float | None]:
        mended, gone, waits = [], 0, []
        for step, rank in zip(steps, self._ranks.values(), strict=True):
            rest, of_rank, wait = rank.finishes.take_out(step, reading.series[step.scheduler])
            rank.waits.observe(rest)
            mended.append(rest)
            gone += of_rank
            waits += [wait] * of_rank if wait is not None else []
        return mended, gone, sum(waits) / len(waits) if waits else None

    def _empty_replies(self, steps: list[Step], reading: Reading, ranks: list[Series]) -> float:
        if reading.replies is None or reading.replies < self._replies:  # a part is missing
            return 0.0
        self._replies, at = reading.replies, steps[0].end
        if (levels := Levels.of(reading.replies, ranks)) is None:
            return 0.0
        self._empty = self._empty or EmptyReplies(at, levels)
        prefill = 2 * max(r.waits.longest_unqueued for r in self._ranks.values()) or math.inf
        return self._empty.newly_gone(at, levels, steps, prefill)

    def _beyond(self, counted: float, steps: list[Step], ranks: list[Series]) -> int:
        """Those whom only time spent waiting shows."""
        if self._empty:
            since = self._empty.outnumbered_at
            if since is None or abs(steps[0].end - since) > OUTNUMBERED_SECONDS:
                return 0
        lost = sum(
            rank.estimate(step, series)
            for step, series, rank in zip(steps, ranks, self._ranks.values(), strict=True)
        )
        # The estimate comes later than the count of the same clients.
        self._counted = self._counted * fading(steps[0], OUTNUMBERED_SECONDS) + counted
        known = min(lost, self._counted)
        self._counted -= known
        whole, self._fraction = divmod(self._fraction + lost - known, 1)
        return int(whole)

    def _marked(
        self,
        steps: list[Step],
        gone: float,
        aborts: float,
        wait: float | None,
        timed: float = 0,
        is_counted: bool = True,
    ) -> list[Step]:
        """`aborts`, `timed`: how many of them the engine has called aborted, and finished."""
        kept = fading(steps[0])
        served = sum(step.first_tokens.count for step in steps if step.first_tokens) - timed
        self._recently_gone = kept * self._recently_gone + gone
        self._recently_served = kept * self._recently_served + max(served, 0)
        passed_over = self._passed_over(steps, gone, max(served, 0))
        self._aborts_owed += aborts
        for index, step in enumerate(steps):
            counts = {**step.counts, Count.ABANDONED: 0 if index else gone}
            if owed := min(self._aborts_owed, counts.get(Count.ABORTED, 0)):
                counts[Count.ABORTED] -= owed
                self._aborts_owed -= owed
            if timed and Count.OK in counts:
                counts[Count.OK] = max(counts[Count.OK] - timed, 0)
            steps[index] = replace(step, counts=counts)
        if gone:
            waits = [rank.waits for rank in self._ranks.values()]
            typical = max(of_rank.typical for of_rank in waits)
            if not is_counted:
                wait = typical = max(rank.lost.patience for rank in self._ranks.values())
            elif wait is None and (timed or steps[0].load.waiting_seconds is None):
                wait = typical
            elif wait is None:
                unserved = self._mean_wait(steps, gone, [w.unserved_seconds for w in waits])
                wait = max(min(unserved, MAX_WAIT_FACTOR * typical), passed_over)
            share = self._recently_gone / (self._recently_gone + self._recently_served)
            abandoned = Abandoned(
                gone, wait, typical, share, _where(steps), is_counted, timed, passed_over
            )
            steps[0] = replace(steps[0], abandoned=abandoned)
        return steps

    def _passed_over(self, steps: Sequence[Step], gone: float, served: float) -> float:
        """How long each of those who left was passed over for, or 0."""
        in_vain = [rank.waits.passed_over_seconds for rank in self._ranks.values()]
        if (wait := self._mean_wait(steps, gone, in_vain)) < QUICK_SECONDS:
            kept = fading(steps[0], QUICK_MEMORY_SECONDS)
            self._quickly_gone = kept * self._quickly_gone + gone
            self._served_meanwhile = kept * self._served_meanwhile + served
            return 0.0
        quick = self._quickly_gone / max(self._served_meanwhile, 1)
        is_more = self._recently_gone > MORE_THAN_QUICK * quick * max(self._recently_served, 1)
        return wait if is_more else 0.0

    def _mean_wait(self, steps: Sequence[Step], gone: float, in_vain: list[float]) -> float:
        """Shares recent waiting in vain with those still at it, and those about to be counted."""
        unserved = sum(max(seconds, 0.0) for seconds in in_vain)
        waiting = sum(step.load.waiting or 0 for step in steps)
        uncounted = gone / max(steps[0].end - steps[0].start, 1.0)
        return unserved / max(self._recently_gone + waiting / 2 + uncounted, 1)


def _where(steps: Sequence[Step]) -> Phase | None:
    if any(step.load.stalled_seconds for step in steps):
        return None
    waited = sum(step.load.waiting_seconds or 0 for step in steps)
    deferred = sum(step.load.deferred_seconds or 0 for step in steps)
    is_for_kv = steps[0].pool.role is Role.DECODE and deferred > waited / 2
    return Phase.KV_TRANSFER if is_for_kv else Phase.QUEUE
