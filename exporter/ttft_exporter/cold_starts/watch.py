"""Follows one engine's starts, and exports them."""

import http.client
from collections.abc import Mapping
from dataclasses import replace
from http import HTTPStatus
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.polls.tracker import Progress
from ttft_exporter.cold_starts.boot_time import dated_early_by
from ttft_exporter.cold_starts.endpoints import timings_in_server_info
from ttft_exporter.cold_starts.history import SETTLE_SECONDS, StartHistory
from ttft_exporter.cold_starts.span_starts import SpanStarts
from ttft_exporter.cold_starts.steps import explained
from ttft_exporter.cold_starts.wording import starting_notes
from ttft_exporter.config import Engine
from ttft_exporter.model.cold_start import ColdStart, Since, Starting, StartStep, StartTimings
from ttft_exporter.model.readings import Interval, Poll, Reading
from ttft_exporter.model.status import State, Status
from ttft_exporter.model.text import duration
from ttft_exporter.plumbing.http_client import HttpClient
from ttft_exporter.plumbing.notices import log
from ttft_exporter.series.families import Families

if TYPE_CHECKING:
    from ttft_exporter.cold_starts.logs.followed import StartLog

RECENT_STARTS = 10
SERVER_INFO_TIMEOUT_SECONDS = 2.0
MAX_SERVER_INFO_BYTES = 1 << 20


class _Shown(NamedTuple):
    """Replaced whole, so that a reader needs no lock and never sees half of a poll."""

    recent: tuple[ColdStart, ...] = ()
    starts: int = 0
    seconds: float = 0.0
    step_seconds: Mapping[StartStep, float] = MappingProxyType(dict.fromkeys(StartStep, 0.0))
    starting: Starting | None = None
    failed: int = 0
    failed_in_a_row: int = 0
    wakes: tuple[int, float] = (0, 0.0)


class StartWatch:
    """`observe` and `close` are called by the engine's watcher, the rest by any thread."""

    def __init__(self, engine: Engine, *, expects_spans: bool = False) -> None:
        self._engine, self._expects_spans = engine, expects_spans
        self._history, self._spans = StartHistory(RECENT_STARTS), SpanStarts()
        self._log: StartLog | None = None
        if engine.log:
            from ttft_exporter.cold_starts.logs import followed

            self._log = followed.StartLog(engine.name, engine.log)
        self._refused_since: float | None = None
        self._unsettled: ColdStart | None = None  # the last start, as it was before any span
        self._shown = _Shown()

    def observe(
        self, poll: Poll, status: Status, progress: Progress, spans: list[Interval]
    ) -> None:
        shown, now = self._shown, poll.at + poll.took
        failed = self._spans.take(spans, progress.clock_offset)
        if self._log:
            failed = self._log.read(now, answers=status.reading is not None)
        starts = [self._timed(start, status.reading, now) for start in progress.cold_starts]
        if starts:
            shown, progress = self._settled(shown), replace(progress, cold_starts=starts)
        self._history.observe(poll, status, progress, self._log.sleep if self._log else None)
        for start in starts:
            about = "about " if start.estimated else ""
            log.info("%s: cold start of %s%s", self._engine.name, about, duration(start.seconds))
            shown = shown._replace(starts=shown.starts + 1, seconds=shown.seconds + start.seconds)
            if start is not starts[-1]:
                shown = _booked(shown, start)
        if starts:
            self._unsettled = self._history.starts[-1]
        shown = self._refined(shown, now)
        self._shown = shown._replace(
            recent=tuple(self._history.starts),
            starting=self._starting(poll, status, progress),
            failed=shown.failed + failed,
            failed_in_a_row=0 if status.reading else shown.failed_in_a_row + failed,
            wakes=self._history.wakes,
        )

    def close(self) -> None:
        if self._log:
            self._log.close()

    def recent(self) -> list[ColdStart]:
        return list(self._shown.recent)

    def notes(self, now: float) -> list[str]:
        shown = self._shown
        return starting_notes(self._engine.name, shown.starting, shown.failed_in_a_row, now)

    def collect(self, out: Families) -> None:
        shown, labels = self._shown, [self._engine.name]
        out.add(c.COLD_STARTS, labels, shown.starts)
        out.add(c.COLD_START_SECONDS, labels, shown.seconds)
        for step, seconds in shown.step_seconds.items():
            out.add(c.COLD_START_STEP_SECONDS, [*labels, step], seconds)
        if self._log or self._expects_spans or shown.failed:
            out.add(c.FAILED_STARTS, labels, shown.failed)
        out.add(c.WAKES, labels, shown.wakes[0])
        out.add(c.WAKE_SECONDS, labels, shown.wakes[1])
        if starting := shown.starting:
            out.add(c.STARTING_SINCE, labels, starting.since)
            if starting.step:
                out.add(c.STARTING_STEP, [*labels, starting.step], 1)
        if shown.recent:
            last = shown.recent[-1]
            out.add(c.LAST_COLD_START, labels, last.seconds)
            out.add(c.LAST_COLD_START_ESTIMATED, labels, int(last.estimated))
            out.add(c.READY_AT, labels, last.ready_at)
            out.add(c.COLD_START_PENALTY, labels, last.penalty)
            for step, seconds in last.steps.items():
                out.add(c.LAST_COLD_START_STEP, [*labels, step], seconds)

    def _timed(self, start: ColdStart, reading: Reading | None, now: float) -> ColdStart:
        start = replace(start, target=self._engine.name)
        if start.since is Since.PROCESS and reading and reading.started_at:
            early = dated_early_by(self._engine.address.host, reading.started_at)
            start = replace(start, seconds=max(start.seconds - early, 0.0))
        if self._log:
            start = self._log.explain(start, now)
        if reading and reading.engine == "tensorrt-llm":
            start = explained(start, self._server_info())
        return start

    def _refined(self, shown: _Shown, now: float) -> _Shown:
        """Starts afresh from each batch of spans, since a later one can correct an earlier."""
        if (start := self._unsettled) is None:
            return shown
        if timings := self._spans.timings(start):
            penalty = self._history.starts[-1].penalty
            self._history.starts[-1] = replace(explained(start, timings), penalty=penalty)
        is_waiting = (timings or self._expects_spans) and now - start.ready_at < SETTLE_SECONDS
        return shown if is_waiting else self._settled(shown)

    def _settled(self, shown: _Shown) -> _Shown:
        """Steps reach their counters only when they can no longer change."""
        if self._unsettled is None:
            return shown
        self._unsettled = None
        return _booked(shown, self._history.starts[-1])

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


def _booked(shown: _Shown, start: ColdStart) -> _Shown:
    totals = {step: s + start.steps.get(step, 0.0) for step, s in shown.step_seconds.items()}
    return shown._replace(step_seconds=totals)
