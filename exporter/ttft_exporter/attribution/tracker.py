"""Follows one engine from poll to poll. Live polling and replay both come through here."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum, auto
from http import HTTPStatus

from ttft_exporter.attribution.backlog import Backlog, Unanswered
from ttft_exporter.attribution.differ import Differ
from ttft_exporter.attribution.identity import Identity
from ttft_exporter.attribution.lineage import Lineage, Origin, Sighting, fell
from ttft_exporter.attribution.starts import LONGEST_START_SECONDS, ColdStart, could_be_new
from ttft_exporter.attribution.steps import Load, Step
from ttft_exporter.config import Engine
from ttft_exporter.errors import UnreadableError
from ttft_exporter.readings import Poll, Pool, Reading, Series, SeriesKey
from ttft_exporter.sources.engines import read_poll

# A scheduler that is missing from the page for this long is forgotten.
FORGET_AFTER_SECONDS = 3600.0
BALANCER = (
    "its counters alternate between several engines, so this is a load balancer; "
    "give each engine's own address"
)
_STATUS_HINTS = {
    401: "it wants credentials; vLLM's own /metrics never does, so is this a gateway?",
    403: "access is refused; is this a gateway?",
    404: "no metrics page here; is this the engine's own port? Triton's is 8002, SGLang needs "
    "--enable-metrics, and trtllm-serve needs return_perf_metrics: true",
}


class State(StrEnum):
    STARTING = auto()
    READY = auto()
    STALLED = auto()
    SLEEPING = auto()
    DOWN = auto()
    UNREADABLE = auto()


@dataclass(frozen=True, slots=True)
class Status:
    """What is true of an engine as of its last poll."""

    state: State
    problem: str | None = None
    reading: Reading | None = None  # None unless the last poll could be used
    # Per pool: the worst of its schedulers.
    longest_wait: dict[Pool, float] = field(default_factory=dict)
    stalled_pools: frozenset[Pool] = frozenset()


@dataclass(slots=True)
class Progress:
    steps: list[Step] = field(default_factory=list)
    cold_starts: list[ColdStart] = field(default_factory=list)
    # Spans of time whose requests no step will ever count: a restart took them.
    blind: list[tuple[float, float]] = field(default_factory=list)
    clock_offset: float = 0.0


@dataclass(slots=True)
class _Scheduler:
    differ: Differ
    backlog: Backlog
    series: Series
    seen_at: float
    load: Load = field(default_factory=Load)


class Tracker:
    def __init__(self, stall_after: float, identity: Identity | None = None) -> None:
        self._stall_after = stall_after
        self.identity = identity or Identity()
        self._lineage = Lineage()
        self._schedulers: dict[SeriesKey, _Scheduler] = {}
        self._unanswered = Unanswered(stall_after)
        self._first_poll_at: float | None = None
        self._counted_until: float | None = None
        self._has_answered = False
        self._clock_offset = 0.0
        self.status: Status | None = None

    @classmethod
    def of(cls, engine: Engine) -> "Tracker":
        return cls(engine.stall_after, Identity(engine.model, engine.serving_role))

    def observe(self, poll: Poll) -> Progress:
        if self._first_poll_at is None:
            self._first_poll_at = poll.at
        try:
            self.identity.learn(poll.records)
            reading = self.identity.of(reading_of(poll), poll.model)
        except UnreadableError as error:
            self._lineage.miss(poll)
            self.status = Status(self._state_without_reading(poll), error.cause)
            return self._advance(())
        self._has_answered, self._clock_offset = True, poll.clock_offset
        progress = self._advance(self._lineage.see(poll, reading))
        if self._lineage.balanced:
            self.status = Status(State.UNREADABLE, BALANCER)
        else:
            self.status = self._status(reading, poll.at)
        return progress

    def finish(self) -> Progress:
        """No more polls will come, so what was held back in doubt is let through."""
        return self._advance(self._lineage.release())

    def _state_without_reading(self, poll: Poll) -> State:
        if poll.status is not None:
            return State.UNREADABLE
        # An engine's port is closed while it loads. One that had answered has gone down.
        waited = poll.at - (self._first_poll_at or 0)
        loading = poll.refused and not self._has_answered and waited < LONGEST_START_SECONDS
        return State.STARTING if loading else State.DOWN

    def _status(self, reading: Reading, at: float) -> Status:
        longest_wait: dict[Pool, float] = {}
        stalled = set()
        for scheduler in self._schedulers.values():
            if scheduler.seen_at == at:
                pool = scheduler.series.pool
                longest_wait[pool] = max(longest_wait.get(pool, 0), scheduler.load.longest_wait)
                if scheduler.backlog.stalled or self._unanswered.stalled:
                    stalled.add(pool)
        state = State.STALLED if stalled else State.READY
        if any(series.asleep for series in reading.series.values()):
            state, stalled = State.SLEEPING, set()
        problem = "; ".join(reading.flaws) or None
        return Status(state, problem, reading, longest_wait, frozenset(stalled))

    def _advance(self, sightings: Iterable[Sighting]) -> Progress:
        progress = Progress(clock_offset=self._clock_offset)
        for sighting in sightings:
            at, since = sighting.at, self._counted_until
            if sighting.cold_start:
                progress.cold_starts.append(sighting.cold_start)
            if sighting.origin is not Origin.CONTINUES:
                self._start_over(sighting)
                if since is not None and sighting.cold_start:
                    progress.blind.append((since, at - sighting.cold_start.seconds))
            self._unanswered.observe(sighting.reading, at)
            for key, series in sighting.reading.series.items():
                scheduler = self._schedulers.get(key) or self._meet(key, series, sighting)
                if sighting.after_outage:
                    scheduler.backlog.interrupt()
                scheduler.series, scheduler.seen_at = series, at
                scheduler.load = scheduler.backlog.observe(series, at)
                progress.steps.append(scheduler.differ.step(series, at, scheduler.load))
            self._schedulers = {
                k: s for k, s in self._schedulers.items() if at - s.seen_at < FORGET_AFTER_SECONDS
            }
            self._counted_until = at
        return progress

    def _start_over(self, sighting: Sighting) -> None:
        """Without an outage, one rank or Ray replica may have restarted while the rest ran on."""
        series = sighting.reading.series
        partial = not (sighting.after_outage or sighting.cold_start or sighting.reading.started_at)
        self._unanswered = Unanswered(self._stall_after)
        self._schedulers = {
            key: scheduler
            for key, scheduler in self._schedulers.items()
            if partial
            and sighting.origin is Origin.STARTED
            and key in series
            and not fell(series[key], scheduler.series)
        }

    def _meet(self, key: SeriesKey, series: Series, sighting: Sighting) -> _Scheduler:
        since = sighting.at if self._counted_until is None else self._counted_until
        from_zero = sighting.origin is Origin.STARTED or (
            sighting.origin is Origin.CONTINUES and could_be_new(series, sighting.at - since)
        )
        if sighting.cold_start:
            since = sighting.at - sighting.cold_start.seconds
        differ = Differ(key, since, None) if from_zero else Differ(key, sighting.at, series)
        scheduler = _Scheduler(differ, Backlog(self._stall_after), series, sighting.at)
        self._schedulers[key] = scheduler
        return scheduler


def page_of(poll: Poll) -> str:
    """Raises UnreadableError with the cause if the poll brought no page."""
    if poll.error or poll.status is None:
        raise UnreadableError(poll.error or "no answer")
    if poll.status != HTTPStatus.OK:
        hint = "redirects are not followed" if 300 <= poll.status < 400 else None
        hint = _STATUS_HINTS.get(poll.status, hint)
        raise UnreadableError(f"it answers HTTP {poll.status}" + (f" ({hint})" if hint else ""))
    return poll.body


def reading_of(poll: Poll) -> Reading:
    page_of(poll)
    return read_poll(poll)
