"""Follows one engine's starts through all that tells of them: polls, its log and its spans."""

import http.client
from collections.abc import Mapping
from dataclasses import replace
from http import HTTPStatus
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from ttft_exporter.accounting.polls.tracker import Progress
from ttft_exporter.cold_starts.boot_time import dated_early_by
from ttft_exporter.cold_starts.endpoints import timings_in_server_info
from ttft_exporter.cold_starts.history import SETTLE_SECONDS, StartHistory
from ttft_exporter.cold_starts.span_starts import SpanStarts
from ttft_exporter.cold_starts.steps import explained
from ttft_exporter.config import Engine
from ttft_exporter.model.cold_start import ColdStart, Since, Starting, StartStep, StartTimings
from ttft_exporter.model.readings import Interval, Poll, Reading
from ttft_exporter.model.status import State, Status
from ttft_exporter.plumbing.http_client import HttpClient

if TYPE_CHECKING:
    from ttft_exporter.cold_starts.logs.followed import StartLog

SERVER_INFO_TIMEOUT_SECONDS = 2.0
MAX_SERVER_INFO_BYTES = 1 << 20


class StartTotals(NamedTuple):
    """Replaced whole, so that a reader needs no lock and never sees half of a poll."""

    recent: tuple[ColdStart, ...] = ()
    starts: int = 0
    seconds: float = 0.0
    step_seconds: Mapping[StartStep, float] = MappingProxyType(dict.fromkeys(StartStep, 0.0))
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
        self._history, self._spans = StartHistory(), SpanStarts()
        self._log: StartLog | None = None
        if engine.log:
            from ttft_exporter.cold_starts.logs import followed

            self._log = followed.StartLog(engine.name, engine.log)
        self._refused_since: float | None = None
        self._unsettled: ColdStart | None = None  # the last start, as it was before any span
        self.totals = StartTotals(sees_failures=bool(self._log or expects_spans))

    def observe(
        self, poll: Poll, status: Status, progress: Progress, spans: list[Interval]
    ) -> None:
        totals, now = self.totals, poll.at + poll.took
        failed = self._spans.take(spans, progress.clock_offset)
        if self._log:
            failed = self._log.read(now, answers=status.reading is not None)
        starts = [self._timed(start, status.reading, now) for start in progress.cold_starts]
        if starts:
            totals, progress = self._settled(totals), replace(progress, cold_starts=starts)
        self._history.observe(poll, status, progress, self._log.sleep if self._log else None)
        for start in starts:
            totals = totals._replace(
                starts=totals.starts + 1, seconds=totals.seconds + start.seconds
            )
            if start is not starts[-1]:
                totals = _booked(totals, start)
        if starts:
            self._unsettled = self._history.starts[-1]
        totals = self._refined(totals, now)
        self.totals = totals._replace(
            recent=tuple(self._history.starts),
            starting=self._starting(poll, status, progress),
            failed=totals.failed + failed,
            failed_in_a_row=0 if status.reading else totals.failed_in_a_row + failed,
            wakes=self._history.wakes,
        )

    def close(self) -> None:
        if self._log:
            self._log.close()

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

    def _refined(self, totals: StartTotals, now: float) -> StartTotals:
        """Starts afresh from each batch of spans, since a later one can correct an earlier."""
        if (start := self._unsettled) is None:
            return totals
        if timings := self._spans.timings(start):
            penalty = self._history.starts[-1].penalty
            self._history.starts[-1] = replace(explained(start, timings), penalty=penalty)
        is_waiting = (timings or self._expects_spans) and now - start.ready_at < SETTLE_SECONDS
        return totals if is_waiting else self._settled(totals)

    def _settled(self, totals: StartTotals) -> StartTotals:
        """Steps reach their counters only when they can no longer change."""
        if self._unsettled is None:
            return totals
        self._unsettled = None
        return _booked(totals, self._history.starts[-1])

    def _starting(self, poll: Poll, status: Status, progress: Progress) -> Starting | None:
        if status.reading:
            self._refused_since = None
            self._spans.answered(poll.at)
            if self._log and progress.steps:  # a page that is held in doubt may yet be a start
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
        root = address.path.rstrip("/").removesuffix("/metrics").removesuffix("/prometheus")
        client = HttpClient(address, SERVER_INFO_TIMEOUT_SECONDS, MAX_SERVER_INFO_BYTES)
        try:
            reply = client.request("GET", f"{root}/server_info", {})
        except (OSError, http.client.HTTPException):
            return None
        finally:
            client.close()
        return timings_in_server_info(reply.body) if reply.status == HTTPStatus.OK else None


def _booked(totals: StartTotals, start: ColdStart) -> StartTotals:
    by_step = {step: s + start.steps.get(step, 0.0) for step, s in totals.step_seconds.items()}
    return totals._replace(step_seconds=by_step)
