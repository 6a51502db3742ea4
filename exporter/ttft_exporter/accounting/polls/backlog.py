"""The signs that come before any histogram moves: time spent waiting, and a stall."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping

from ttft_exporter.accounting.polls.blockers import Blockers
from ttft_exporter.accounting.steps import Blocker, Load, RankLoads
from ttft_exporter.model.readings import Count, Rank, Reading, Role, Series, Timer
from ttft_exporter.model.sums import Sums

# Nothing is known of the gauges across a longer gap between polls.
MAX_GAP_SECONDS = 60.0
MAX_COHORTS = 4096
# An engine that froze while idle looks like one in a long first step, so it gets more time.
IDLE_STALL_FACTOR = 3


def watched_between(earlier: float, later: float) -> float:
    """The seconds for which two polls' gauges can speak."""
    return later - earlier if 0 <= later - earlier <= MAX_GAP_SECONDS else 0.0


class Backlog:
    """Follows one scheduler's gauges."""

    def __init__(self, stall_after: float, engine: str = "") -> None:
        self._stall_after = stall_after
        self._at = -math.inf
        self._previous: Series | None = None
        self._frozen_for = 0.0
        self._cohorts: deque[tuple[float, float]] = deque()  # first seen waiting, how many
        self._blockers = defaultdict[str, Blockers](lambda: Blockers(engine))  # by rank
        self._is_looping = False
        self._responses = 0.0

    @property
    def stalled(self) -> bool:
        quiet_for = self._previous.quiet_for if self._previous else 0.0
        return self._frozen_for >= max(self._stall_after, quiet_for)

    def interrupt(self) -> None:
        """A poll failed. A stall goes on if the next scrape shows no progress."""
        self._at = -math.inf

    def observe(
        self, series: Series, at: float, is_unanswered: bool = False, responses: float = 0
    ) -> Load:
        """`is_unanswered`: the engine is stalled, though its gauges do not show it.

        `responses`: the replies that its server has ended, with or without a token.
        """
        previous, elapsed = self._previous or series, watched_between(self._at, at)
        self._previous, self._at = series, at

        was_stalled = self.stalled
        is_stuck = self._is_stuck(series, previous, responses)
        self._frozen_for = self._frozen_for + elapsed if is_stuck else 0.0
        stalled_seconds = (elapsed if was_stalled else self._frozen_for) if self.stalled else 0.0

        if is_unanswered and series.running is not None:
            stalled_seconds = max(stalled_seconds, elapsed)
        longest_wait = 0.0
        if (for_capacity := _waiting_for_capacity(series)) is not None:
            served = series.observed(Timer.FIRST_TOKEN) - previous.observed(Timer.FIRST_TOKEN)
            longest_wait = self._age_queue(for_capacity, max(served, 0), at)
        ranks = _rank_loads(_ranks(series), _ranks(previous), elapsed)
        blocked = self._blocked(series, previous, ranks, elapsed)
        fullest = max((rank.running or 0 for rank in series.ranks.values()), default=None)
        return Load(
            series.waiting,
            series.running,
            series.kv_usage,
            _integral(previous.waiting, series.waiting, elapsed),
            longest_wait,
            stalled_seconds,
            _integral(previous.deferred, series.deferred, elapsed),
            _integral(previous.transferring, series.transferring, elapsed),
            elapsed,
            blocked,
            series.slots if series.slots and Blocker.SLOTS in blocked else fullest,
            ranks if series.ranks else {},
        )

    def _is_stuck(self, series: Series, previous: Series, responses: float) -> bool:
        """A long prefill moves only KV usage. If that falls with no result, it has begun again."""
        has_ended, self._responses = responses != self._responses, responses
        if has_ended or not _is_busy(series) or _results(series) != _results(previous):
            self._is_looping = False
        elif (series.kv_usage or 0) < (previous.kv_usage or 0):
            self._is_looping = True
        return is_frozen(series, previous) or self._is_looping

    def _blocked(
        self, series: Series, previous: Series, ranks: RankLoads, elapsed: float
    ) -> Sums[Blocker]:
        finished = series.observed(Timer.DURATION) - previous.observed(Timer.DURATION)
        tokens = _tokens(series) - _tokens(previous)
        is_decoding = tokens > 0 or finished > 0
        blocked: Sums[Blocker] = Sums()
        for name, rank in _ranks(series).items():
            turnover = (rank.running or 0) * finished / max(tokens, finished) if finished > 0 else 0
            if blocker := self._blockers[name].observe(rank, series.slots, turnover, is_decoding):
                # TensorRT-LLM does not count all who wait, so one stands for them.
                is_hidden = blocker is Blocker.SLOTS or bool(series.waiting)
                blocked.add(blocker, ranks[name][0] if name in ranks else elapsed * is_hidden)
        return blocked

    def _age_queue(self, waiting: float, served: int, at: float) -> float:
        """How long the head of the queue has waited, if the queue is served in order."""
        queued = sum(size for _, size in self._cohorts)
        staying = min(max(queued - served, 0), waiting)
        leaving = queued - staying
        while leaving > 0 and self._cohorts:
            since, size = self._cohorts.popleft()
            if size > leaving:
                self._cohorts.appendleft((since, size - leaving))
            leaving -= size
        if waiting > staying and len(self._cohorts) < MAX_COHORTS:
            self._cohorts.append((at, waiting - staying))
        return max(at - self._cohorts[0][0], 0.0) if self._cohorts else 0.0


class Unanswered:
    """Notices an engine that froze while idle: its gauges stay at 0, but requests keep arriving."""

    def __init__(self, stall_after: float) -> None:
        self._patience = IDLE_STALL_FACTOR * stall_after
        self._progress: object = None
        self._settled = 0.0
        self._since: float | None = None
        self.stalled = False

    def observe(self, reading: Reading, at: float) -> None:
        schedulers = [s for s in reading.series.values() if s.running is not None]
        open_requests = reading.counted(Count.ARRIVALS) - reading.responses
        progress = [(_progress(series), series.asleep) for series in schedulers]
        # Without a count of responses, a refused request would look unanswered for ever.
        if progress != self._progress or open_requests <= self._settled or not reading.responses:
            self._progress, self._settled, self._since = progress, open_requests, None
        elif self._since is None:
            self._since = at
        self.stalled = self._since is not None and at - self._since >= self._patience


def _integral(before: float | None, now: float | None, seconds: float) -> float | None:
    return None if now is None else seconds * ((now if before is None else before) + now) / 2


def _waiting_for_capacity(series: Series) -> float | None:
    return None if series.waiting is None else max(series.waiting - (series.deferred or 0), 0)


def _ranks(series: Series) -> Mapping[str, Rank]:
    waiting = _waiting_for_capacity(series)
    return series.ranks or {"": Rank(waiting, series.running, series.kv_usage, series.state_usage)}


def _rank_loads(now: Mapping[str, Rank], before: Mapping[str, Rank], seconds: float) -> RankLoads:
    loads = {}
    for name, rank in now.items():
        earlier = before.get(name, rank)
        if (waited := _integral(earlier.waiting, rank.waiting, seconds)) is not None:
            started = rank.started and max(rank.started - (earlier.started or 0), 0)
            loads[name] = waited, started
    return loads


def _tokens(series: Series) -> float:
    return series.observed(Timer.INTER_TOKEN) or series.counts.get(Count.OUTPUT_TOKENS, 0)


def is_frozen(series: Series, previous: Series) -> bool:
    return _is_busy(series) and _progress(series) == _progress(previous)


def _is_busy(series: Series) -> bool:
    busy = series.busy
    if busy is None:
        # With nothing running, a decode worker that waits for the other pool is not at fault.
        for_others = (series.deferred or 0) if series.role is Role.DECODE else 0
        busy = bool(series.running or (series.waiting or 0) > for_others)
    return busy and not series.asleep


def _progress(series: Series) -> object:
    """KV usage is here because a long chunked prefill moves nothing else."""
    return _results(series), series.kv_usage


def _results(series: Series) -> object:
    return (
        series.counts.get(Count.OUTPUT_TOKENS),
        series.counts.get(Count.PROMPT_TOKENS),
        series.observed(Timer.FIRST_TOKEN),
        series.observed(Timer.INTER_TOKEN),
        series.observed(Timer.DURATION),
        series.observed(Timer.QUEUE),
        series.heartbeat,
    )
