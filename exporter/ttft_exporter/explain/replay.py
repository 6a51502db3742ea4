"""Explains one source's polls, live or recorded: an engine's, or a sidecar's."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ttft_exporter.accounting.accountant import Fate
from ttft_exporter.accounting.history import MAX_SLICES
from ttft_exporter.accounting.polls.restarts import STEADY_POLLS
from ttft_exporter.accounting.polls.tracker import BALANCER
from ttft_exporter.cold_starts.wakes import wake_notes
from ttft_exporter.config import Config, Engine
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.explain.observed import Observed
from ttft_exporter.explain.past import FineHistory, PastMonitor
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
    ) -> None:
        """`own_budgets`: the user gave some, so they replace those of a sidecar."""
        self._monitor, self._horizon = PastMonitor(config, FineHistory(horizon, slices)), horizon
        # A running sidecar may be following the log, which can be a pipe that a read empties.
        self._pipeline = Pipeline(
            replace(engine, log=None),
            self._monitor,
            in_sidecar=False,
            expects_records=expects_records,
        )
        self._sidecar = SidecarScrapes(
            config if own_budgets else None, FineHistory(horizon, slices)
        )
        self._start, self._end = math.inf, -math.inf
        self._polls = self._sidecar_readings = 0
        self._sidecar_answers = False

    @property
    def readings(self) -> int:
        return self._sidecar_readings + self._pipeline.account.good_polls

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
        return self.conclude().report

    def report(self) -> Report:
        return self.observed().report

    def conclude(self) -> Observed:
        """Raises UnreadableError if there is nothing to report."""
        self._pipeline.finish()
        # One stray scrape near the end looks like a balancer too, and must not cost the rest.
        if not self.readings or (self.problem == BALANCER and self.readings < STEADY_POLLS):
            raise UnreadableError(self.problem)
        return self.observed()

    def observed(self) -> Observed:
        since = self._end - self._horizon
        if self._sidecar.has_read:
            problem = "" if self._sidecar_answers else self.problem
            window = self._sidecar.window(since, problem=problem)
            report = replace(window.report(), notes=self._sidecar.starting_notes())
        else:
            window = self._monitor.window(since)
            report = self._monitor.report(since, self._end)
            starts = [replace(start, target="") for start in report.cold_starts]  # there is one
            report = replace(report, cold_starts=starts)
        notes = [*report.notes, *wake_notes(*self._pipeline.account.starts.wakes)]
        if (failed := self._polls - self.readings) > 0 and self._horizon == math.inf:
            notes.append(f"{failed:,} of {self._polls:,} polls gave no reading.")
        if unmatched := self._pipeline.accountant.fates[Fate.UNMATCHED]:
            notes.append(f"The recording has no request for {counted(unmatched, 'span')}.")
        report = replace(report, start=max(self._start, since), end=self._end, notes=notes)
        return Observed(report, {(): window})
