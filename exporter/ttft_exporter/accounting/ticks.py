"""What each scheduler did from poll to poll. Slices of history are too wide to show a burst."""

import math
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ttft_exporter.accounting.polls.tracker import Progress
from ttft_exporter.accounting.ranks import rank_names
from ttft_exporter.accounting.steps import Blocker, Step
from ttft_exporter.model.readings import Count, Pool, Reading, Record, Series

# Of all schedulers together; each keeps its share, and at least the fewest.
MOST_TICKS, FEWEST_TICKS = 100_000, 300
MOST_SIZES = 6000
# The running count is taken for the limit once slots were filled again up to it this often.
REFILLS = 3
LONGEST_TICK = 3600.0
UNKNOWN = math.nan


class Tick(NamedTuple):
    """What the engine does not give is NaN, so that ticks can be kept in an array."""

    seconds: float
    arrivals: float
    abandoned: float
    first_tokens: float
    ttft_seconds: float
    computed: float
    cached: float
    output_tokens: float
    gaps: float
    gap_seconds: float
    finished: float
    finished_tokens: float  # of their answers
    decode_seconds: float
    aborted: float
    stalled_seconds: float
    running: float
    waiting: float
    kv_usage: float


class Size(NamedTuple):
    """One request, from its span."""

    arrived_at: float
    prompt_tokens: float
    output_tokens: float


@dataclass(slots=True)
class TickLog:
    """One scheduler's, since its process started."""

    engine: str = ""
    slots: float | None = None  # as stated: by the engine, its log or the config
    kv_tokens: float | None = None
    most_running: float = 0.0
    refills: int = 0  # polls at which requests waited while that many ran
    hidden_hardware: str = ""
    ends: "array[float]" = field(default_factory=lambda: array("d"))
    values: "array[float]" = field(default_factory=lambda: array("f"))
    sizes: "array[float]" = field(default_factory=lambda: array("d"))

    @property
    def ceiling(self) -> float | None:
        return self.most_running if self.refills >= REFILLS else None

    def add(self, end: float, tick: Tick) -> None:
        if self.ends and end <= self.ends[-1]:  # the clock was set back
            self.keep_last(0)
        self.ends.append(end)
        self.values.extend([min(value, 1e30) for value in tick])

    def keep_last(self, ticks: int) -> None:
        if (extra := len(self.ends) - ticks) > 0:
            del self.ends[:extra], self.values[: extra * len(Tick._fields)]

    def backwards(self, until: float) -> Iterator[tuple[float, Tick]]:
        """Each with its end."""
        width = len(Tick._fields)
        for index in reversed(range(bisect_right(self.ends, until))):
            yield self.ends[index], Tick(*self.values[index * width : (index + 1) * width])

    def sizes_between(self, since: float, until: float) -> list[Size]:
        every = map(Size, self.sizes[::3], self.sizes[1::3], self.sizes[2::3])
        return sorted(size for size in every if since <= size.arrived_at < until)

    def copy(self) -> "TickLog":
        return replace(self, ends=self.ends[:], values=self.values[:], sizes=self.sizes[:])


class SchedulerName(NamedTuple):
    replica: str
    rank: str = ""


class TickLogs:
    def __init__(self, horizon: float = math.inf) -> None:
        self._horizon, self._tidied_at = horizon, -math.inf
        self._logs: dict[Pool, dict[SchedulerName, TickLog]] = {}
        self._count = self._added = 0

    def of(self, pool: Pool) -> dict[SchedulerName, TickLog]:
        """Copies, which can be read while more is added."""
        return {name: log.copy() for name, log in self._logs.get(pool, {}).items()}

    def note(
        self, replica: str, progress: Progress, records: Sequence[Record], slots: float | None
    ) -> None:
        """`slots`: from the config or the engine's log."""
        if not (progress.steps and progress.reading):
            return
        if progress.cold_starts:  # the new process may have other settings
            for logs in self._logs.values():
                for name in [name for name in logs if name.replica == replica]:
                    del logs[name]
        together = defaultdict(list)
        for step in progress.steps:
            together[step.end, step.pool].append(step)
        for steps in together.values():
            self._note_steps(replica, steps, progress.reading, slots)
        if records and len({pool for _, pool in together}) == 1:
            self._note_records(replica, progress.steps[0].pool, records, progress.clock_offset)
        end = progress.steps[-1].end
        if self._added > MOST_TICKS / 10 or abs(end - self._tidied_at) > self._horizon / 10:
            self._tidy(end)

    def _note_steps(
        self, replica: str, steps: Sequence[Step], reading: Reading, slots: float | None
    ) -> None:
        names = rank_names(steps)
        for step in steps:
            if step.first_tokens is None and step.load.running is None:
                continue
            name = SchedulerName(replica, names.get(step.scheduler, ""))
            logs = self._logs.setdefault(step.pool, {})
            log = logs.get(name) or logs.setdefault(name, TickLog(reading.engine))
            if series := reading.series.get(step.scheduler):
                _note_limits(log, step, series, slots)
            if 0 < step.end - step.start <= LONGEST_TICK:
                log.add(step.end, _tick(step, () if name.rank else steps))
                self._added += 1

    def _note_records(
        self, replica: str, pool: Pool, records: Sequence[Record], clock_offset: float
    ) -> None:
        """A span does not say which rank served it, so only a lone scheduler gets them."""
        if log := self._logs.get(pool, {}).get(SchedulerName(replica)):
            for r in records:
                if r.prompt_tokens and r.output_tokens:
                    log.sizes.extend(
                        (r.arrived_at - clock_offset, r.prompt_tokens, r.output_tokens)
                    )
            del log.sizes[: -3 * min(MOST_SIZES, MOST_TICKS // max(self._count, 1) + 1)]

    def _tidy(self, now: float) -> None:
        self._tidied_at, self._added = now, 0
        self._count = sum(map(len, self._logs.values()))
        share = max(MOST_TICKS // max(self._count, 1), FEWEST_TICKS)
        for pool, logs in list(self._logs.items()):
            for name, log in list(logs.items()):
                recent = len(log.ends) - bisect_right(log.ends, now - self._horizon)
                if log.ends and not recent:
                    del logs[name]
                log.keep_last(min(recent, share))
            if not logs:
                del self._logs[pool]


def hidden_hardware(series: Series) -> str:
    """What its figures hold that one scheduler with one KV cache cannot stand for."""
    if series.ranks:
        return "data-parallel ranks that share one set of metrics"
    return "" if series.state_usage is None else "a hybrid model's pool of recurrent states"


def _note_limits(log: TickLog, step: Step, series: Series, slots: float | None) -> None:
    log.slots, log.kv_tokens = series.slots or slots, series.kv_tokens
    log.hidden_hardware = hidden_hardware(series)
    running = step.load.running or 0
    if running > log.most_running:
        log.most_running, log.refills = running, 0
    has_turnover = step.durations is not None and step.durations.count > 0
    if running == log.most_running and step.load.waiting and has_turnover:
        log.refills += Blocker.SLOTS in step.load.blocked


def _tick(step: Step, of_the_server: Sequence[Step]) -> Tick:
    """`of_the_server`: arrivals are counted apart from any scheduler, and for all ranks as one."""
    counts, load, first, gaps = step.counts, step.load, step.first_tokens, step.inter_token
    arrivals = [s.counts[Count.ARRIVALS] for s in of_the_server if Count.ARRIVALS in s.counts]
    cached = counts.get(Count.LOCAL_CACHE, 0) + counts.get(Count.EXTERNAL_CACHE, 0)
    return Tick(
        step.end - step.start,
        sum(arrivals) if arrivals else UNKNOWN,
        step.abandoned.requests if step.abandoned else 0.0,
        first.count if first else 0.0,
        first.total if first else 0.0,
        counts.get(Count.COMPUTED, counts.get(Count.PROMPT_TOKENS, UNKNOWN)),
        cached,
        counts.get(Count.OUTPUT_TOKENS, UNKNOWN),
        gaps.count if gaps else UNKNOWN,
        gaps.total if gaps else UNKNOWN,
        step.durations.count if step.durations else 0.0,
        counts.get(Count.FINISHED_OUTPUT_TOKENS, UNKNOWN),
        step.decode_seconds or 0.0,
        counts.get(Count.ABORTED, 0),
        load.stalled_seconds or 0.0,
        UNKNOWN if load.running is None else load.running,
        UNKNOWN if load.waiting is None else load.waiting,
        UNKNOWN if load.kv_usage is None else load.kv_usage,
    )
