"""Follows a running engine's log: the start that it is in, and those that failed."""

import logging
import time
from dataclasses import dataclass

from ttft_exporter.accounting.polls.new_process import (
    LOADED_TO_ANSWER_SECONDS,
    LONGEST_START_SECONDS,
)
from ttft_exporter.cold_starts.endpoints import SleepTotals
from ttft_exporter.cold_starts.logs.logged_start import LogStart, answered_at, with_log
from ttft_exporter.cold_starts.logs.reader import LogReader
from ttft_exporter.model.cold_start import ColdStart, Starting
from ttft_exporter.plumbing.notices import Notices, log
from ttft_exporter.sources.logs.feed import LogFeed
from ttft_exporter.sources.logs.lines import plain_lines
from ttft_exporter.sources.logs.settings import Settings


@dataclass(slots=True)
class _Attempt:
    logged: LogStart
    since: float  # on our clock
    served_at: float | None = None  # when we heard that it serves
    is_over: bool = False  # it has answered, or has been counted as failed


class StartLog:
    def __init__(self, name: str, path: str) -> None:
        self._name, self._path = name, path
        self._feed, self._reader = LogFeed(path), LogReader(time.time())
        self._notices = Notices()
        self._attempt: _Attempt | None = None
        self._has_read = False
        self.settings = Settings()

    @property
    def sleep(self) -> SleepTotals:
        return self._reader.sleep

    def read(self, now: float, *, answers: bool) -> int:
        """Takes in what is new. Returns how many starts were found to have failed."""
        lines, is_backlog, self._has_read = self._feed.lines(now), not self._has_read, True
        if self._feed.began_anew:
            self._reader.begin_anew(now)
        for line, heard_at in lines:
            for piece in plain_lines(line):
                self._reader.take(piece, heard_at=heard_at)
                self.settings = self.settings.after(piece)
        # Until the engine's container runs, there is no log.
        if (problem := self._feed.problem) and (answers or "no such file" not in problem):
            message = f"{self._name}: cannot read its log {self._path}: {problem}"
            self._notices.say(logging.WARNING, message)
        found = list(self._reader.starts)
        self._reader.starts.clear()
        heard_at = lines[-1][1] if lines else now
        if is_backlog:
            is_history = answers or now - heard_at > LONGEST_START_SECONDS
            served = [index for index, start in enumerate(found) if start.has_served]
            found = found[-1:] if is_history else found[max(served, default=0) :]
        failed = 0
        for logged in found:
            failed += self._give_up()
            self._attempt = _Attempt(logged, now - self._age(logged, now))
            self._attempt.is_over = is_backlog and now - heard_at > LONGEST_START_SECONDS
        if attempt := self._attempt:
            if attempt.logged.has_served and attempt.served_at is None:
                attempt.served_at = heard_at
            if attempt.logged.failed_on_line is not None and not answers:
                failed += self._give_up()
        return failed

    def explain(self, start: ColdStart, now: float) -> ColdStart:
        attempt = self._attempt
        if attempt is None or attempt.is_over or self._is_stale(attempt, now):
            return start
        until = answered_at(attempt.logged)
        return with_log(
            start, attempt.logged, self._reader.clock.now(now) if until is None else until
        )

    def answered(self, at: float) -> None:
        self._reader.note_answer(at)
        if self._attempt:
            self._attempt.is_over = True

    def starting(self) -> Starting | None:
        attempt = self._attempt
        if attempt is None or attempt.is_over or attempt.logged.is_ready:
            return None
        return Starting(attempt.since, attempt.logged.step)

    def close(self) -> None:
        self._feed.close()

    def _age(self, logged: LogStart, now: float) -> float:
        log_now = self._reader.clock.now(now)
        if log_now is None or logged.began_at is None:
            return 0.0
        return max(log_now - logged.began_at, 0.0)

    def _is_stale(self, attempt: _Attempt, now: float) -> bool:
        return attempt.served_at is not None and now - attempt.served_at > LOADED_TO_ANSWER_SECONDS

    def _give_up(self) -> int:
        attempt = self._attempt
        if attempt is None or attempt.is_over or attempt.logged.has_served:
            return 0
        attempt.is_over = True
        cause = f": {attempt.logged.cause}" if attempt.logged.cause else ""
        log.warning("%s: a start failed in step %s%s", self._name, attempt.logged.step, cause)
        return 1
