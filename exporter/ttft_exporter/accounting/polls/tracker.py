"""Follows one engine from poll to poll."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field

from ttft_exporter.accounting.polls.backlog import Backlog, Unanswered
from ttft_exporter.accounting.polls.deltas import CounterDeltas
from ttft_exporter.accounting.polls.departures import Departures
from ttft_exporter.accounting.polls.identity import Identity
from ttft_exporter.accounting.polls.new_process import LONGEST_START_SECONDS, could_be_new
from ttft_exporter.accounting.polls.restarts import Origin, RestartDetector, TrustedScrape, fell
from ttft_exporter.accounting.steps import Load, Step
from ttft_exporter.model.cold_start import ColdStart
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.readings import Poll, Reading, Series, SeriesKey
from ttft_exporter.model.status import Gauges, State, Status

# A scheduler that is missing from the metrics for this long is forgotten.
FORGET_AFTER_SECONDS = 3600.0
# An engine can open its port this long before it has metrics to show.
WARM_UP_SECONDS = 60.0
BALANCER = (
    "its counters alternate between several engines, so this is a load balancer; "
    "give each engine's own address"
)


@dataclass(slots=True)
class Progress:
    steps: list[Step] = field(default_factory=list)
    cold_starts: list[ColdStart] = field(default_factory=list)
    # Spans of time whose requests no step will ever count: a restart took them.
    blind: list[tuple[float, float]] = field(default_factory=list)
    clock_offset: float = 0.0
    reading: Reading | None = None  # that the last steps lead up to


@dataclass(slots=True)
class _Scheduler:
    deltas: CounterDeltas
    backlog: Backlog
    series: Series
    seen_at: float
    load: Load = field(default_factory=Load)


class Tracker:
    def __init__(
        self, read: Callable[[Poll], Reading], stall_after: float, identity: Identity | None = None
    ) -> None:
        """`read` raises UnreadableError."""
        self._read, self._stall_after = read, stall_after
        self.identity = identity or Identity()
        self._restarts = RestartDetector()
        self._schedulers: dict[SeriesKey, _Scheduler] = {}
        self._unanswered = Unanswered(stall_after)
        self._departures = Departures()
        self._first_poll_at: float | None = None
        self._counted_until: float | None = None
        self._refused_at: float | None = None  # since the last reading
        self._has_answered = False
        self._clock_offset = 0.0
        self.status = Status(State.STARTING)

    def observe(self, poll: Poll) -> Progress:
        if self._first_poll_at is None:
            self._first_poll_at = poll.at
        try:
            reading = self.identity.of(self._read(poll), poll.model)
        except UnreadableError as error:
            self._restarts.miss(poll)
            self._refused_at = poll.at if poll.refused else self._refused_at
            self.status = Status(self._state_without_reading(poll), error.cause)
            return self._advance(())
        self._has_answered, self._refused_at, self._clock_offset = True, None, poll.clock_offset
        progress = self._advance(self._restarts.see(poll, reading))
        if self._restarts.balanced:
            self.status = Status(State.UNREADABLE, BALANCER)
        else:
            self.status = self._status(reading, poll.at)
        return progress

    def finish(self) -> Progress:
        """No more polls will come, so what was held back in doubt is let through."""
        return self._advance(self._restarts.release())

    def _state_without_reading(self, poll: Poll) -> State:
        if poll.status is not None:
            is_new = self._refused_at is not None and poll.at - self._refused_at < WARM_UP_SECONDS
            # Waiting mends no 4xx: that is a wrong port, flag or credential.
            return State.STARTING if is_new and poll.status // 100 != 4 else State.UNREADABLE
        # An engine's port is closed while it loads. One that had answered has gone down.
        waited = poll.at - (self._first_poll_at or 0)
        loading = poll.refused and not self._has_answered and waited < LONGEST_START_SECONDS
        return State.STARTING if loading else State.DOWN

    def _status(self, reading: Reading, at: float) -> Status:
        schedulers = {key: s for key, s in self._schedulers.items() if s.seen_at == at}
        stalled = {
            k for k, s in schedulers.items() if s.backlog.stalled or self._unanswered.stalled
        }
        waits = {key: scheduler.load.longest_wait for key, scheduler in schedulers.items()}
        return status_of(reading, stalled, waits)

    def _advance(self, scrapes: Iterable[TrustedScrape]) -> Progress:
        progress = Progress(clock_offset=self._clock_offset)
        for scrape in scrapes:
            at, since = scrape.at, self._counted_until
            if scrape.cold_start:
                progress.cold_starts.append(scrape.cold_start)
            if scrape.origin is not Origin.CONTINUES:
                self._start_over(scrape)
                if since is not None and scrape.cold_start:
                    progress.blind.append((since, at - scrape.cold_start.seconds))
            self._unanswered.observe(scrape.reading, at)
            steps = []
            for key, series in scrape.reading.series.items():
                scheduler = self._schedulers.get(key) or self._meet(key, series, scrape)
                if scrape.after_outage:
                    scheduler.backlog.interrupt()
                scheduler.series, scheduler.seen_at = series, at
                scheduler.load = scheduler.backlog.observe(
                    series, at, self._unanswered.stalled, scrape.reading.responses
                )
                steps.append(scheduler.deltas.step(series, at, scheduler.load))
            progress.steps += self._departures.mark(steps, scrape.reading)
            self._schedulers = {
                k: s for k, s in self._schedulers.items() if at - s.seen_at < FORGET_AFTER_SECONDS
            }
            self._counted_until, progress.reading = at, scrape.reading
        return progress

    def _start_over(self, scrape: TrustedScrape) -> None:
        """Without an outage, one rank or Ray replica may have restarted while the rest ran on."""
        series = scrape.reading.series
        partial = not (scrape.after_outage or scrape.cold_start or scrape.reading.started_at)
        self._unanswered, self._departures = Unanswered(self._stall_after), Departures()
        self._schedulers = {
            key: scheduler
            for key, scheduler in self._schedulers.items()
            if partial
            and scrape.origin is Origin.STARTED
            and key in series
            and not fell(series[key], scheduler.series)
        }

    def _meet(self, key: SeriesKey, series: Series, scrape: TrustedScrape) -> _Scheduler:
        since = scrape.at if self._counted_until is None else self._counted_until
        from_zero = scrape.origin is Origin.STARTED or (
            scrape.origin is Origin.CONTINUES and could_be_new(series, scrape.at - since)
        )
        if scrape.cold_start:
            since = scrape.at - scrape.cold_start.seconds
        deltas = (
            CounterDeltas(key, since, None) if from_zero else CounterDeltas(key, scrape.at, series)
        )
        backlog = Backlog(self._stall_after, scrape.reading.engine)
        scheduler = _Scheduler(deltas, backlog, series, scrape.at)
        self._schedulers[key] = scheduler
        return scheduler


def status_of(
    reading: Reading, stalled: Set[SeriesKey], longest_waits: Mapping[SeriesKey, float]
) -> Status:
    state = State.STALLED if stalled else State.READY
    if reading.asleep:
        state, stalled = State.SLEEPING, set()
    ranks = defaultdict(list)
    for key, s in reading.series.items():
        wait = longest_waits.get(key, 0.0)
        ranks[s.pool].append(
            Gauges(s.waiting, s.running, s.kv_usage, wait, key in stalled, s.deferred)
        )
    pools = {pool: Gauges.sum(of_pool) for pool, of_pool in ranks.items()}
    return Status(state, "; ".join(reading.flaws) or None, reading, pools, reading.engine)
