"""Polls one engine, feeds the pipeline, and logs what is worth knowing."""

import logging
import threading
from collections import Counter, deque

from ttft_exporter.accounting.accountant import Fate
from ttft_exporter.accounting.polls.tracker import Progress
from ttft_exporter.config import Engine
from ttft_exporter.model.readings import Interval, Poll, Record
from ttft_exporter.model.status import State, Status
from ttft_exporter.model.text import duration, printable
from ttft_exporter.monitor.pipeline import Pipeline
from ttft_exporter.plumbing.notices import Notices, log
from ttft_exporter.sidecar.monitor import SidecarMonitor
from ttft_exporter.sources.engine_poller import EnginePoller

MAX_INBOX = 100_000
FATES_JUDGED_TOGETHER = 50
_UNMATCHED = (
    "most records match no polled request, so the tail is estimated and budgets by prompt size "
    "cannot apply; are they late, on another clock, or another engine's?"
)
_STALLED = "requests are in it and no token is coming"


class Watcher:
    def __init__(self, engine: Engine, monitor: SidecarMonitor) -> None:
        self.engine, self._monitor = engine, monitor
        expects_records = monitor.config.has_records(engine)
        self._pipeline = Pipeline(engine, monitor, in_sidecar=True, expects_records=expects_records)
        self.account = self._pipeline.account
        self._inbox: deque[Record | Interval] = deque()
        self._notices = Notices()
        self._recent_fates: Counter[Fate] = Counter()
        self._owes_recovery = True
        self._has_failed = False

    def offer(self, record: Record | Interval) -> bool:
        """Called from a receiver's thread. Returns False if there is no room."""
        if has_room := len(self._inbox) < MAX_INBOX:
            self._inbox.append(record)
        return has_room

    def run(self, interval: float, stop: threading.Event) -> None:
        """Until `stop` is set; the engine's series then vanish."""
        try:
            self._watch(interval, stop)
        finally:
            self._pipeline.close()
        self._monitor.close_account(self.account)

    def _watch(self, interval: float, stop: threading.Event) -> None:
        poller = EnginePoller(self.engine)
        for poll in poller.polls(interval, stop):
            try:
                self._note_sources(poller.problems)
                self.take(poll)
            except Exception:  # noqa: BLE001
                # A scrape that we mishandle must cost its own data only, never the sidecar.
                if not self._has_failed:
                    log.exception("%s: internal error; please report it", self.engine.name)
                self._has_failed = True
                self._pipeline.start_afresh()
                failed = Status(State.UNREADABLE, "an internal error; see the log")
                self._monitor.post(self.account, poll, failed, ())

    def take(self, poll: Poll) -> None:
        accountant, starts = self._pipeline.accountant, self.account.starts.starts
        records_flowed = accountant.records_flow
        spans = [self._inbox.popleft() for _ in range(len(self._inbox))]
        progress = self._pipeline.take(poll, spans)

        self._count_fates(accountant.fates)
        if self.account.starts.starts > starts:
            start = self.account.starts.recent[-1]
            about = "about " if start.estimated else ""
            log.info("%s: cold start of %s%s", self.engine.name, about, duration(start.seconds))
        if status := self.account.status:
            self._log(status, progress)
        if records_flowed and not accountant.records_flow:
            self._warn_of_no_records()

    def _note_sources(self, problems: dict[str, str | None]) -> None:
        self.account.sources_up = {name: problem is None for name, problem in problems.items()}
        for problem in filter(None, problems.values()):
            self._notices.say(logging.WARNING, f"{self.engine.name}: {problem}")

    def _count_fates(self, fates: Counter[Fate]) -> None:
        while fates:
            fate, spans = fates.popitem()
            self._monitor.count(self._monitor.spans, fate, spans)
            self._recent_fates[fate] += spans
        if self._recent_fates.total() >= FATES_JUDGED_TOGETHER:
            if self._recent_fates[Fate.UNMATCHED] > self._recent_fates[Fate.MATCHED]:
                self._notices.say(logging.WARNING, f"{self.engine.name}: {_UNMATCHED}")
            self._recent_fates.clear()

    def _log(self, status: Status, progress: Progress) -> None:
        name = self.engine.name
        for step in progress.steps:
            for reason in step.discarded:
                message = f"{name}: left requests out of the split: the engine's sums are {reason}"
                self._notices.say(logging.WARNING, message)
        problem = _STALLED if status.state is State.STALLED else status.problem
        if problem or status.state is not State.READY:
            expected = status.state in (State.STARTING, State.SLEEPING)
            message = f"{name} is {status.state}" + (f": {problem}" if problem else "")
            level = logging.INFO if expected else logging.WARNING
            self._owes_recovery |= self._notices.say(level, message)
        elif self._owes_recovery and status.reading:
            self._owes_recovery = False
            models = sorted({series.model for series in status.reading.series.values()})
            log.info("%s is ready, serving %s", name, printable(", ".join(models)))

    def _warn_of_no_records(self) -> None:
        message = (
            f"{self.engine.name}: requests finish but no records come, so the tail is estimated"
        )
        if any(budget.max_prompt_tokens for budget in self._monitor.config.budgets):
            message += " and budgets with max_prompt_tokens cannot apply"
        self._notices.say(logging.WARNING, f"{message}; `ttft check` gives the engine's flag")
