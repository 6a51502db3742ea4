"""Explains one source's polls, live or recorded: an engine's, or a sidecar's."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ttft_exporter.accounting.accountant import Fate
from ttft_exporter.accounting.history import MAX_SLICES, History
from ttft_exporter.accounting.polls.restarts import STEADY_POLLS
from ttft_exporter.accounting.polls.tracker import BALANCER
from ttft_exporter.cold_starts.wakes import wake_notes
from ttft_exporter.config import Config, Engine
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.explain.observed import Observed
from ttft_exporter.explain.past import PastMonitor
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.readings import Poll, Record
from ttft_exporter.model.text import counted
from ttft_exporter.monitor.pipeline import Pipeline
from ttft_exporter.series.scrapes import SidecarScrapes, is_sidecar_scrape


class Replay:
    def __init__(
        self,
        engine: Engine,
        config: Config,
        *,
        own_budgets: bool = False,
        expects_records: bool = False,
        horizon: float = math.inf,
        slices: int = MAX_SLICES,
        beside: "Replay | None" = None,
        instance: str = "",
    ) -> None:
        """`own_budgets`: the user gave some, so they replace those of a sidecar.

        `beside`: another replica, whose history this one adds to under the name `instance`.
        """
        self._horizon = horizon
        self._monitor: PastMonitor = PastMonitor(config, History(horizon, slices=slices))
        self._of_sidecars: History = History(horizon, slices=slices)
        if beside:
            self._monitor, self._of_sidecars = beside._monitor, beside._of_sidecars
        # A running sidecar may be following the log, which can be a pipe that a read empties.
        self._pipeline = Pipeline(
            replace(engine, log=None),
            self._monitor,
            in_sidecar=False,
            expects_records=expects_records,
        )
        self._sidecar = SidecarScrapes(config if own_budgets else None, self._of_sidecars, instance)
        self._start, self._end = math.inf, -math.inf
        self._polls = self._sidecar_readings = 0
        self._sidecar_answers = False

    @property
    def readings(self) -> int:
        return self._sidecar_readings + self._pipeline.account.good_polls

    @property
    def is_sidecar(self) -> bool:
        return self._sidecar.has_read

    @property
    def times(self) -> tuple[float, float]:
        return max(self._start, self._end - self._horizon), self._end

    @property
    def problem(self) -> str:
        if status := self._pipeline.account.status:
            return status.problem or ""
        return "the scrape is cut off" if self._polls else "there are no polls"

    def take(self, poll: Poll, records: Sequence[Record] = ()) -> None:
        self._start, self._end = min(self._start, poll.at), max(self._end, poll.at)
        if is_sidecar_scrape(poll.body):
            self._sidecar_answers = self._sidecar.take(poll.body, poll.at)
            self._sidecar_readings += self._sidecar_answers
        else:
            self._sidecar_answers = False
            self._pipeline.take(poll, records)
        self._polls += 1  # last, so that a poll that Ctrl-C cuts short has not failed

    def finish(self) -> Report:
        self.close()
        return self.report()

    def close(self) -> None:
        """No more polls will come. Raises UnreadableError if there is nothing to report."""
        self._pipeline.finish()
        # One stray scrape near the end looks like a balancer too, and must not cost the rest.
        if not self.readings or (self.problem == BALANCER and self.readings < STEADY_POLLS):
            raise UnreadableError(self.problem)

    def report(self) -> Report:
        return self.observed().report

    def observed(self) -> Observed:
        window, (start, end) = self.window(), self.times
        if self.is_sidecar:
            report = window.report()
        else:
            report = self._monitor.report(window.since, end)
            starts = [replace(start, target="") for start in report.cold_starts]  # there is one
            report = replace(report, cold_starts=starts)
        return Observed(replace(report, start=start, end=end), {(): window}).noting(*self.notes())

    def window(self) -> Window:
        since = self._end - self._horizon
        if self.is_sidecar:
            return self._sidecar.window(
                since, problem="" if self._sidecar_answers else self.problem
            )
        return self._monitor.window(since)

    def notes(self) -> list[str]:
        notes = [*self._sidecar.starting_notes(), *wake_notes(*self._pipeline.account.starts.wakes)]
        if (failed := self._polls - self.readings) > 0 and self._horizon == math.inf:
            notes.append(f"{failed:,} of {self._polls:,} polls gave no reading.")
        if unmatched := self._pipeline.accountant.fates[Fate.UNMATCHED]:
            notes.append(f"The recording has no request for {counted(unmatched, 'span')}.")
        return notes
