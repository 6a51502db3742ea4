"""Follows one engine's starts and wakes through all that tells of them: polls, log and spans.

Without a process start time, refusals from something in between, such as a port-forward, can pass
for the start of an engine that has served little. A start that is killed before it sends a span is
seen only in the log.
"""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from http import HTTPStatus

from ttft_exporter.accounting.polls.tracker import Progress
from ttft_exporter.cold_starts.boot_time import dated_early_by
from ttft_exporter.cold_starts.endpoints import (
    SleepTotals,
    sleep_totals,
    timings_in_scrape,
    timings_in_server_info,
)
from ttft_exporter.cold_starts.first_requests import FirstRequests
from ttft_exporter.cold_starts.logs.followed import StartLog
from ttft_exporter.cold_starts.spans import SpanStarts
from ttft_exporter.cold_starts.steps import explained
from ttft_exporter.cold_starts.wakes import Wakes
from ttft_exporter.config import Engine
from ttft_exporter.model.cold_start import ColdStart, Since, Starting, StartStep, StartTimings
from ttft_exporter.model.readings import Interval, Poll, Reading
from ttft_exporter.model.status import State, Status
from ttft_exporter.model.sums import Sums
from ttft_exporter.plumbing.http_client import FAILURES, HttpClient

# What comes later than this after a start is not waited for.
SETTLE_SECONDS = 30.0
MAX_STARTS = 1000
SERVER_INFO_TIMEOUT_SECONDS = 2.0
MAX_SERVER_INFO_BYTES = 1 << 20


@dataclass(slots=True)
class StartTotals:
    """Each field is replaced and never changed, so a shallow copy is safe in another thread."""

    recent: tuple[ColdStart, ...] = ()
    starts: int = 0
    seconds: float = 0.0
    step_seconds: Mapping[StartStep, float] = field(default_factory=dict)
    starting: Starting | None = None
    sees_failures: bool = False
    failed: int = 0
    failed_in_a_row: int = 0
    wakes: tuple[int, float] = (0, 0.0)


class StartWatch:
    def __init__(
        self, engine: Engine, *, expects_spans: bool = False, in_sidecar: bool = True
    ) -> None:
        """Only a sidecar asks the engine and its host for more than a poll holds."""
        self._engine, self._expects_spans, self._in_sidecar = engine, expects_spans, in_sidecar
        self._log = StartLog(engine.name, engine.log) if engine.log else None
        self._spans, self._scraped_wakes, self._logged_wakes = SpanStarts(), Wakes(), Wakes()
        self._first_requests: FirstRequests | None = None
        self._refused_since: float | None = None
        self._unsettled: ColdStart | None = None  # the last start, as it was before any span
        self.totals = StartTotals(sees_failures=bool(self._log or expects_spans))

    @property
    def logged_slots(self) -> float | None:
        return self._log.settings.slots if self._log else None

    def observe(
        self, poll: Poll, status: Status, progress: Progress, spans: list[Interval]
    ) -> None:
        totals, now = self.totals, poll.at + poll.took
        failed = self._spans.take(spans, progress.clock_offset)
        if self._log:
            failed = self._log.read(now, answers=status.reading is not None)
        for start in progress.cold_starts:
            self._count(self._timed(start, status.reading, now))
        if status.reading:
            self._follow_wakes(poll, asleep=status.state is State.SLEEPING)
        if totals.recent:
            self._refine(poll, progress)
        totals.starting = self._starting(poll, status, progress)
        totals.failed += failed
        totals.failed_in_a_row = 0 if status.reading else totals.failed_in_a_row + failed

    def close(self) -> None:
        if self._log:
            self._log.close()

    def _count(self, start: ColdStart) -> None:
        self._settle()
        self.totals.recent = (*self.totals.recent, start)[-MAX_STARTS:]
        self.totals.starts += 1
        self.totals.seconds += start.seconds
        self._unsettled, self._first_requests = start, FirstRequests(start.ready_at)
        self._scraped_wakes.start_over()

    def _refine(self, poll: Poll, progress: Progress) -> None:
        """Adds to the last start what has come to light since."""
        start, penalty = self.totals.recent[-1], self.totals.recent[-1].penalty
        if first := self._first_requests:
            first.take(progress.steps)
            penalty, self._first_requests = first.penalty(), None if first.is_settled else first
        is_recent, spanned = poll.at + poll.took - start.ready_at < SETTLE_SECONDS, None
        # Afresh from each batch of spans, since a later one can correct an earlier.
        if self._unsettled and (spanned := self._spans.timings(self._unsettled)):
            start = explained(self._unsettled, spanned)
        if is_recent:
            start = explained(start, timings_in_scrape(poll.body))
        self.totals.recent = (*self.totals.recent[:-1], replace(start, penalty=penalty))
        if not (is_recent and (spanned or self._expects_spans)):
            self._settle()

    def _settle(self) -> None:
        """Steps reach their counters only when they can no longer change."""
        if self._unsettled:
            by_step, self._unsettled = Sums(self.totals.step_seconds), None
            by_step.merge(self.totals.recent[-1].steps)
            self.totals.step_seconds = by_step

    def _follow_wakes(self, poll: Poll, *, asleep: bool) -> None:
        """The log's totals count only on versions whose metrics have none."""
        scraped, logged, totals = self._scraped_wakes, self._logged_wakes, sleep_totals(poll.body)
        scraped.observe(totals or SleepTotals(), asleep=asleep)
        if self._log:
            logged.observe(self._log.sleep, asleep=asleep, counts=totals is None)
        self.totals.wakes = scraped.count + logged.count, scraped.seconds + logged.seconds

    def _timed(self, start: ColdStart, reading: Reading | None, now: float) -> ColdStart:
        start = replace(start, target=self._engine.name)
        if not self._in_sidecar:
            return start
        if start.since is Since.PROCESS and reading and reading.started_at:
            early = dated_early_by(self._engine.address.host, reading.started_at)
            start = replace(start, seconds=max(start.seconds - early, 0.0))
        if self._log:
            start = self._log.explain(start, now)
        if reading and reading.engine == "tensorrt-llm":
            start = explained(start, self._server_info())
        return start

    def _starting(self, poll: Poll, status: Status, progress: Progress) -> Starting | None:
        if status.reading:
            self._refused_since = None
            self._spans.answered(poll.at)
            if self._log and progress.steps:  # a scrape that is held in doubt may yet be a start
                self._log.answered(poll.at)
            return None
        if self._refused_since is None:
            self._refused_since = poll.at
        if self._log and (logged := self._log.starting()):
            return logged
        spanned = None if self._log else self._spans.starting()
        if status.state is State.STARTING:
            return Starting(self._refused_since, spanned.step if spanned else None)
        return spanned

    def _server_info(self) -> StartTimings | None:
        address = self._engine.address
        client = HttpClient(address, SERVER_INFO_TIMEOUT_SECONDS, MAX_SERVER_INFO_BYTES)
        with contextlib.closing(client), contextlib.suppress(*FAILURES):
            reply = client.request("GET", f"{address.root}/server_info", {})
            return timings_in_server_info(reply.body) if reply.status == HTTPStatus.OK else None
        return None
