"""Turns one scheduler's running totals into steps.

Each family keeps its own baseline, which moves only on a sound value. A family that is torn, NaN
or missing from one scrape is thus caught up with on a later one, and nothing is lost.
"""

from dataclasses import replace

from ttft_exporter.accounting.polls.contradictions import Contradictions
from ttft_exporter.accounting.polls.inference import HiddenAborts, TokenSources, leave_out_transfers
from ttft_exporter.accounting.polls.split import split, split_by_queue, unsplit
from ttft_exporter.accounting.polls.stages import Stages
from ttft_exporter.accounting.polls.transfers import Transfers
from ttft_exporter.accounting.steps import Discard, Finished, Load, Step
from ttft_exporter.model.readings import (
    OUTCOMES,
    Count,
    Histogram,
    Method,
    Role,
    Series,
    SeriesKey,
    Timer,
)

# A tear is gone by the next poll. Counts that still disagree after this many always will.
TORN_POLLS = 4
UNSTREAMED = "Requests that are not streamed are left out: their TTFT holds up to 49 decode steps."


class CounterDeltas:
    def __init__(self, key: SeriesKey, at: float, baseline: Series | None) -> None:
        """Without a baseline, the totals count from zero."""
        self._key = key
        self._at = self._finished_at = at
        self._timers = dict(baseline.timers) if baseline else {}
        self._counts = dict(baseline.counts) if baseline else {}
        # V0 shows a family only once it has a value, so what a young engine lacks is zero.
        self._young = baseline is None or not (baseline.broken or _has_finished_any(baseline))
        self._method = baseline.method if baseline else Method.STAGES
        self._torn_polls = self._incomplete_polls = 0
        self._waited_for: set[Timer] = set()
        self._aborts = HiddenAborts(baseline)
        self._contradictions = Contradictions(baseline)
        self._sources, self._stages, self._transfers = TokenSources(), Stages(), Transfers()

    def step(self, series: Series, at: float, load: Load, *, last: bool = False) -> Step:
        """`last`: no later scrape will come to mend a tear."""
        start, self._at = self._at, at
        if series.method is not Method.STAGES:  # a partial scrape must not take the method back
            self._method = series.method
        first_tokens = self._advance(series, Timer.FIRST_TOKEN, last)
        inter_token = self._advance(series, Timer.INTER_TOKEN, last)
        finished: Finished | None = None
        discarded: dict[Discard, int] = {}
        at_finish = self._method is not Method.STAGES
        if at_finish and not self._has_lost_its_split(series):
            finished, discarded, decode = self._finish(series, at, last)
            durations = finished.durations if finished else None
            timed = self._advance(series, Timer.KV_IN, last)
            if (recast := self._transfers.recast(series, finished, timed, load)) and finished:
                finished = replace(finished, recast=recast, estimated=True)
            self._contradictions.observe(series)
            if finished and self._contradictions.in_doubt:
                discarded = {Discard.CONTRADICTORY: finished.requests} if finished.requests else {}
                finished = unsplit(first_tokens, start) if first_tokens else None
                decode = None
        else:
            finished = self._by_stages(series, first_tokens, start, last)
            durations = None if at_finish else self._advance(series, Timer.DURATION, last)
            decode = inter_token.total if inter_token else None

        counts = self._advance_counts(series)
        if (aborts := self._aborts.newly_certain(series, last)) is not None:
            counts[Count.ABORTED] = counts.get(Count.ABORTED, 0) + aborts
        cache_estimated = self._sources.complete(counts, series.prefix_caching)
        if series.role is Role.DECODE:
            leave_out_transfers(counts, are_told_apart=self._method is Method.LESS_DECODE)
        notes = series.notes | {UNSTREAMED} if counts.pop(Count.UNSTREAMED, 0) else series.notes
        self._young &= not _has_finished_any(series)
        return Step(
            series.pool,
            self._key,
            start,
            at,
            first_tokens=first_tokens,
            inter_token=inter_token,
            durations=durations,
            finished=finished,
            decode_seconds=decode,
            discarded=discarded,
            counts=counts,
            load=load,
            prefix_caching=series.prefix_caching,
            cache_estimated=cache_estimated,
            lacks_a_timer=self._incomplete_polls > (0 if last else TORN_POLLS),
            notes=notes,
        )

    def _by_stages(
        self, series: Series, first_tokens: Histogram | None, since: float, last: bool
    ) -> Finished | None:
        # Only on a decode worker does KV come in before the first token.
        is_decode = series.role is Role.DECODE
        stages = {t: p for t, p in series.stages.items() if t is not Timer.KV_IN or is_decode}
        for timer in stages:
            self._stages.add(timer, self._advance(series, timer, last), self._at)
        if first_tokens is None:
            return None
        if not stages:
            return unsplit(first_tokens, since)
        divide = self._stages.split_whole if last else self._stages.split
        return divide(first_tokens, stages, series.remainder, since)

    def _has_lost_its_split(self, series: Series) -> bool:
        """Whether a finish timer is gone for good, as when a collector filters it out."""
        was_lost = self._incomplete_polls > TORN_POLLS
        if all(timer in series.timers for timer in self._method.value):
            self._incomplete_polls = 0
            if was_lost:  # those requests have been counted by their first tokens
                self._timers |= {timer: series.timers[timer] for timer in self._method.value}
        elif series.broken or _has_finished_any(series):
            self._incomplete_polls += 1
        return self._incomplete_polls > TORN_POLLS

    def _increase(self, series: Series, timer: Timer) -> Histogram:
        now = series.timers[timer]
        if timer not in self._timers:
            self._timers[timer] = now.since(now) if self._young else now
        return now.since(self._timers[timer])

    def _advance(self, series: Series, timer: Timer, last: bool) -> Histogram | None:
        if timer not in series.timers:
            return None
        increase = self._increase(series, timer)
        if not (increase.total or any(increase.counts)):
            return increase
        least, most = increase.total_range()
        slack = 1e-6 + 1e-9 * abs(series.timers[timer].total)
        # The sum is updated before the buckets, and a scrape can land in between.
        if not (least - slack <= increase.total <= most + slack or last):
            if timer not in self._waited_for:
                self._waited_for.add(timer)
                return None
        else:
            self._waited_for.discard(timer)
        self._timers[timer] = series.timers[timer]
        return increase if increase.count and increase.total >= 0 else increase.since(increase)

    def _finish(
        self, series: Series, at: float, last: bool
    ) -> tuple[Finished | None, dict[Discard, int], float | None]:
        if not all(timer in series.timers for timer in self._method.value):
            return None, {}, None
        increase = {timer: self._increase(series, timer) for timer in self._method.value}
        counts = {histogram.count for histogram in increase.values()}
        # If the scrape agrees with itself, it is the baseline that was torn: waiting cannot help.
        is_torn = len({series.observed(timer) for timer in self._method.value}) > 1
        if len(counts) > 1 and is_torn and not last and self._torn_polls < TORN_POLLS:
            self._torn_polls += 1
            return None, {}, None
        self._torn_polls = 0
        since, self._finished_at = self._finished_at, at
        if counts != {0}:
            self._timers |= {timer: series.timers[timer] for timer in self._method.value}
        by_queue = self._method is Method.LESS_QUEUE
        outcome = (split_by_queue if by_queue else split)(increase, since)
        if isinstance(outcome, Discard):
            return None, {outcome: max(counts)}, None
        if by_queue:
            decoding = increase[Timer.DURATION].total - increase[Timer.FINISHED_TTFT].total
            return outcome, {}, max(decoding, 0.0)
        decode = increase[Timer.DECODE]
        return outcome, {}, max(decode.total, 0.0) * outcome.requests / max(decode.count, 1)

    def _advance_counts(self, series: Series) -> dict[Count, float]:
        counts = {}
        for count, now in series.counts.items():
            # An outcome's series may be made by the first request that ends that way.
            is_new = self._young or (count in OUTCOMES and Count.OK in self._counts)
            counts[count] = max(now - self._counts.get(count, 0 if is_new else now), 0)
        self._counts |= series.counts
        return counts


def _has_finished_any(series: Series) -> bool:
    return bool(series.observed(Timer.DURATION) or series.counts.get(Count.OK))
