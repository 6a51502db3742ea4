"""Takes one replica's scrapes from Prometheus, which may be minutes apart, through the pipeline."""

import functools
import math
from collections import defaultdict
from dataclasses import replace

from ttft_exporter.accounting.entries import enter_step
from ttft_exporter.accounting.estimates.tail import MAX_GROUPS
from ttft_exporter.accounting.history import TimeSlice
from ttft_exporter.accounting.polls.backlog import MAX_GAP_SECONDS, Backlog
from ttft_exporter.accounting.polls.restarts import continues
from ttft_exporter.accounting.steps import Load, Step
from ttft_exporter.accounting.tally import Tally
from ttft_exporter.accounting.workload import Work
from ttft_exporter.config import Engine
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.explain.past import PastMonitor
from ttft_exporter.model.readings import NOTHING, Histogram, Poll, Reading, SeriesKey, Timer
from ttft_exporter.model.sums import Sums
from ttft_exporter.monitor.accounts import Booking
from ttft_exporter.monitor.pipeline import Pipeline
from ttft_exporter.series.queries import BRIDGE_MS

# Finished requests are estimated in groups of like ones: about this many in all, over all polls.
GROUPS, FEWEST_GROUPS = 150_000, 24


def groups_for(polls: int) -> int:
    """Estimating takes most of the time, and the more polls are added up, the less each needs."""
    return min(max(GROUPS // polls, FEWEST_GROUPS), MAX_GROUPS)


class SparsePolls:
    def __init__(self, engine: Engine, monitor: PastMonitor, most_groups: int = MAX_GROUPS) -> None:
        self._engine, self._monitor = engine, monitor
        self._pipeline = Pipeline(
            engine, monitor, in_sidecar=False, expects_records=False, most_groups=most_groups
        )
        self.account = self._pipeline.account
        self._backlogs: dict[SeriesKey, Backlog] = {}
        self.in_gaps: list[tuple[float, Histogram]] = []  # first tokens, with each gap's end
        self._clock = 0.0  # on which no gap is longer than the pipeline allows

    def take(self, poll: Poll, step: float) -> None:
        """`step`: how long before it the last one was due."""
        gap, before = poll.at - self.account.polled_at, self._reading
        is_bridged = gap <= step + BRIDGE_MS / 1000
        if not is_bridged and gap < math.inf:  # its requests could not be dated
            self.finish()
            self._pipeline.start_afresh()
        self._pipeline.take(poll)
        reading = self._reading
        # Whether it was the same process all through the gap, or down all through it.
        is_unchanged = continues(reading, before) if reading and before else reading is before
        if reading and before and is_unchanged and not is_bridged:
            self.in_gaps.append((poll.at, _first_tokens(reading).since(_first_tokens(before))))
        if not (is_bridged and is_unchanged):
            self._backlogs, gap = {}, 0.0
        bookings = self._gauges(reading, poll.at, gap) if reading else []
        if gap > MAX_GAP_SECONDS:
            self._monitor.stand_for(self.account, poll.at, gap, bookings)

    @property
    def _reading(self) -> Reading | None:
        return self.account.status.reading if self.account.status else None

    def finish(self) -> None:
        self._pipeline.finish()

    def _gauges(self, reading: Reading, at: float, gap: float) -> list[Booking]:
        """The pipeline lets gauges speak for a minute at most. Here they are all that there is."""
        self._clock += min(gap, MAX_GAP_SECONDS)
        tallies = defaultdict[SeriesKey, Tally](Tally)
        for key, series in reading.series.items():
            if key not in self._backlogs:
                self._backlogs[key] = Backlog(self._engine.stall_after, reading.engine)
            load = self._backlogs[key].observe(series, self._clock, responses=reading.responses)
            if gap > MAX_GAP_SECONDS:
                longer = _stretched(load, gap / MAX_GAP_SECONDS)
                enter_step(tallies[key], Step(series.pool, key, at - gap, at, load=longer))
        return [(reading.series[key].pool, at, tally) for key, tally in tallies.items()]


def as_scraped(window: Window) -> Window:
    """Leaves out the time before a first scrape and after a last, which would look like a lull."""
    seen = [(s, max((p.watched for p in s.replicas.values()), default=0)) for s in window.slices]
    seen = [(s, watched) for s, watched in seen if watched or _has_requests(s)]
    starts, ends, slices = {s.start for s, _ in seen}, {s.end for s, _ in seen}, []
    for piece, watched in seen:
        unseen = max(piece.end - piece.start - watched, 0) if watched else 0
        if piece.start not in ends:
            slices.append(replace(piece, start=piece.start + unseen))
        else:
            slices.append(piece if piece.end in starts else replace(piece, end=piece.end - unseen))
    # A scrape dates the end of a cold start only to within its interval.
    estimated = [replace(start, estimated=True) for start in window.cold_starts]
    return replace(window, slices=slices, cold_starts=estimated)


def _first_tokens(reading: Reading) -> Histogram:
    timers = (series.timers.get(Timer.FIRST_TOKEN, NOTHING) for series in reading.series.values())
    return functools.reduce(Histogram.plus, timers, NOTHING)


def _has_requests(piece: TimeSlice) -> bool:
    return any(piece.tally(subject).workload()[Work.REQUESTS] for subject in piece.packed)


def _stretched(load: Load, factor: float) -> Load:
    def times(seconds: float | None) -> float | None:
        return seconds and seconds * factor

    return replace(
        load,
        waiting_seconds=times(load.waiting_seconds),
        stalled_seconds=times(load.stalled_seconds),
        deferred_seconds=times(load.deferred_seconds),
        seconds=load.seconds * factor,
        blocked=Sums({blocker: seconds * factor for blocker, seconds in load.blocked.items()}),
        ranks={rank: (waited * factor, None) for rank, (waited, _) in load.ranks.items()},
    )
