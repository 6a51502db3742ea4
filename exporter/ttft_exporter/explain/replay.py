"""Runs polls, live or recorded, through the same tracker and accountant as the sidecar."""

import math
from collections.abc import Iterable, Mapping
from functools import partial

from ttft_exporter.accounting.accountant import Accountant, Fate
from ttft_exporter.accounting.history import History
from ttft_exporter.accounting.polls.restarts import STEADY_POLLS
from ttft_exporter.accounting.polls.tracker import BALANCER, Tracker
from ttft_exporter.accounting.tally import Tally
from ttft_exporter.cold_starts.history import StartHistory
from ttft_exporter.config import Config, Engine
from ttft_exporter.diagnosis.report import Report, now_of, report_model
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.readings import Poll, Pool, Record, Role, Timer
from ttft_exporter.model.text import counted
from ttft_exporter.series.reader import SidecarSource, is_sidecar_page

SLICE_SECONDS = 1.0


class Replay:
    def __init__(
        self,
        engine: Engine,
        config: Config,
        *,
        own_budgets: bool = False,
        expects_records: bool = False,
        horizon: float | None = None,
    ) -> None:
        """`own_budgets`: the user gave some, so they replace those of a sidecar."""
        self._name, self._config, self._horizon = engine.name, config, horizon
        self._history = History(SLICE_SECONDS, horizon)
        self._tracker = Tracker.of(engine)
        self._accountant = Accountant(config, self._history.book, expects_records=expects_records)
        self._sidecar = SidecarSource(config if own_budgets else None, self._history.book, horizon)
        self._starts = StartHistory()
        self._start, self._end = math.inf, -math.inf
        self._polls = self._failed_polls = 0
        self._has_own_records = False

    @property
    def has_read(self) -> bool:
        return self._polls > self._failed_polls

    @property
    def problem(self) -> str | None:
        return self._tracker.status.problem if self._tracker.status else "there are no polls"

    def take(self, poll: Poll, records: Iterable[Record] = ()) -> None:
        self._start, self._end = min(self._start, poll.at), max(self._end, poll.at)
        self._polls += 1
        self._history.forget(poll.at)
        if is_sidecar_page(poll.body):
            self._failed_polls += not self._sidecar.take(poll.body, poll.at)
            return
        progress = self._tracker.observe(poll)
        self._starts.observe(poll, self._tracker.status, progress)
        self._has_own_records |= bool(poll.records)  # spans would be of the same requests
        self._accountant.advance(
            poll.at, progress, poll.records if self._has_own_records else records
        )
        self._failed_polls += not (self._tracker.status and self._tracker.status.reading)

    def finish(self, records: Iterable[Record] = ()) -> Report:
        """Raises UnreadableError if there is nothing to report."""
        self._starts.advance(progress := self._tracker.finish())
        self._accountant.advance(self._end, progress, records)
        self._accountant.finish()
        # One stray page near the end looks like a balancer too, and must not cost the rest.
        is_balancer = self.problem == BALANCER and self._polls - self._failed_polls < STEADY_POLLS
        if not self.has_read or is_balancer:
            raise UnreadableError(self.problem or "the page is cut off")
        return self.report()

    def report(self) -> Report:
        since = self._end - self._horizon if self._horizon else -math.inf
        totals = self._history.totals(since)
        statuses = {self._name: self._tracker.status} if self._tracker.status else {}
        starts, notes = self._starts.starts, self._starts.notes()
        course = partial(self._history.course, since=since)
        if self._sidecar.has_read:
            models = self._sidecar.reports(totals, course, since)
            statuses, starts = self._sidecar.statuses(), self._sidecar.cold_starts
            notes = list(self._sidecar.start_notes)
        else:
            models = [
                report_model(
                    pool,
                    tally,
                    self._config.budgets_for(pool.model),
                    now_of(pool, statuses.values()),
                    course=course(pool),
                )
                for pool, tally in totals.items()
                if not _is_from_before_its_role(pool, totals)
            ]
        if self._failed_polls and not self._horizon:
            notes.append(f"{self._failed_polls:,} of {self._polls:,} polls gave no reading.")
        if unmatched := self._accountant.fates[Fate.UNMATCHED]:
            notes.append(f"The recording has no request for {counted(unmatched, 'span')}.")
        return Report(
            models,
            max(self._start, since),
            self._end,
            statuses,
            [start for start in starts if start.ready_at > since],
            self._history.timelines(since),
            notes,
        )


def _is_from_before_its_role(pool: Pool, totals: Mapping[Pool, Tally]) -> bool:
    """A worker counts as `both` until its first request tells its role."""
    tally = totals[pool]
    is_empty = not (tally.split.requests or tally.timers[Timer.FIRST_TOKEN].count)
    has_twin = any(other.model == pool.model and other != pool for other in totals)
    return pool.role is Role.BOTH and is_empty and has_twin
