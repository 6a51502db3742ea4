"""What is known of the engines and probes. Any thread may post to it or read it."""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ttft_exporter.accounting.history import History, Subject
from ttft_exporter.accounting.polls.backlog import watched_between
from ttft_exporter.accounting.polls.tracker import Progress
from ttft_exporter.accounting.tally import Tally
from ttft_exporter.accounting.ticks import TickLogs
from ttft_exporter.accounting.workload import Workload
from ttft_exporter.capacity.fleet import Logs
from ttft_exporter.capacity.outlook import Outlook
from ttft_exporter.cold_starts.watch import StartTotals
from ttft_exporter.cold_starts.wording import starting_notes
from ttft_exporter.config import Config, Engine
from ttft_exporter.diagnosis.report import ModelReport, Report
from ttft_exporter.diagnosis.sizing import breach_in
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.model.readings import Poll, Pool, Record, Role
from ttft_exporter.model.status import ProbeStatus, Status, ready_for
from ttft_exporter.model.sums import Table
from ttft_exporter.monitor.accounts import Booking, EngineAccount
from ttft_exporter.monitor.outlooks import Outlooks
from ttft_exporter.monitor.troubles import Troubles
from ttft_exporter.probe.account import budget_of
from ttft_exporter.series.verdicts import WINDOW_SECONDS


class Monitor:
    assesses_when_asked = True  # or else a report has what `refresh_outlooks` last found

    def __init__(self, config: Config, horizon: float = math.inf) -> None:
        """`horizon`: for how many seconds history is kept."""
        self.config = config  # a reload replaces it whole
        self.lock = threading.Lock()
        self.engines: dict[str, EngineAccount] = {}
        self._probes: dict[str, ProbeStatus] = {}
        # A lock of its own: compressing history can take seconds, and /metrics must not wait.
        self._history, self._history_lock = History(horizon), threading.Lock()
        self._troubles, self._ticks = Troubles(), TickLogs(horizon)  # under that lock too
        self._outlooks = Outlooks()

    def open_account(self, engine: Engine) -> EngineAccount:
        """It takes the place of any of the same name."""
        account = EngineAccount(engine)
        if engine.model:  # so that an engine that never answers is still some model's
            account.serving = frozenset({Pool(engine.model, engine.serving_role or Role.BOTH)})
        with self.lock:
            self.engines[engine.name] = account
        return account

    def close_account(self, account: EngineAccount) -> None:
        with self.lock:
            if self.engines.get(account.engine.name) is account:
                del self.engines[account.engine.name]

    def post(
        self, account: EngineAccount, poll: Poll, status: Status, bookings: Sequence[Booking]
    ) -> None:
        """All that one poll brought, at once, so that no scrape sees half of it."""
        name, seconds = account.engine.name, watched_between(account.polled_at, poll.at)
        with self.lock:
            account.add(bookings)
            status = account.take(poll, status)
            unread = () if status.reading else account.serving & account.pools.keys()
        with self._history_lock:
            self._history.advance(poll.at)
            self._add_to_history(account, bookings)
            self._history.note_watched(name, status, poll.at, seconds)
            self._history.note_state(name, status.state, poll.at, seconds)
            for pool, _, tally in bookings:
                budgets = self.config.budgets_for(pool.model)
                self._troubles.note_requests(Subject(pool), poll.at, tally, budgets)
            for pool, gauges in status.pools.items():
                budgets = self.config.budgets_for(pool.model)
                self._history.note_budgets(Subject(pool), poll.at, budgets)
                self._troubles.note_wait(Subject(pool), poll.at, gauges.longest_wait, budgets)
            for pool in unread:  # a model stays in reports while its engine cannot be read
                self._history.book(Subject(pool), poll.at, Tally())

    def note_ticks(
        self, name: str, progress: Progress, records: Sequence[Record], slots: float | None
    ) -> None:
        with self._history_lock:
            self._ticks.note(name, progress, records, slots)

    def book(self, account: EngineAccount, bookings: Sequence[Booking]) -> None:
        """Adds what no poll brought, such as what was seen on the engine's GPUs."""
        with self.lock:
            account.add(bookings)
        with self._history_lock:
            self._add_to_history(account, bookings)

    def post_probe(self, subject: Subject, at: float, tally: Tally, status: ProbeStatus) -> None:
        with self._history_lock:
            self._history.advance(at)
            self._history.book(subject, at, tally)
            budgets = [budget_of(self.config, subject.pool.model)]
            self._history.note_budgets(subject, at, budgets)
            self._troubles.note_requests(subject, at, tally, budgets)
            self._probes[subject.probe] = status

    def forget_probe(self, name: str) -> None:
        """Its results stay in history, but it is no longer failing."""
        with self._history_lock:
            self._probes.pop(name, None)

    def report(self, since: float, now: float) -> Report:
        window, starts = self._window(since)
        notes = [
            note
            for name, totals in starts.items()
            for note in starting_notes(name, totals.starting, totals.failed_in_a_row, now)
        ]
        return replace(window.report(), start=since, end=now, notes=notes)

    def statuses(self) -> dict[str, Status]:
        with self.lock:
            return {name: e.status for name, e in self.engines.items() if e.status}

    def window(self, since: float = -math.inf) -> Window:
        return self._window(since)[0]

    def report_troubles(self, now: float) -> Iterator[ModelReport]:
        """On the last few minutes, of only those whose budget was in trouble in them."""
        with self._history_lock:
            subjects = self._troubles.recent(now)
        if subjects:
            yield from map(self.window(now - WINDOW_SECONDS).sized_model, subjects)

    def refresh_outlooks(self, now: float) -> dict[Pool, Outlook]:
        """Estimates the capacity of each pool that is due. Returns the last estimate of each."""
        with self._history_lock:
            troubled = set(self._troubles.recent(now))
        with self.lock:
            pools = {pool for account in self.engines.values() for pool in account.serving}
        self._outlooks.keep_only(pools)
        outlooks = {}
        for pool in pools:
            logs, budgets = self._logs_of(pool), self.config.budgets_for(pool.model)
            subject = Subject(pool)
            if self._outlooks.is_due(pool, logs, budgets, subject in troubled):
                breach = None
                if subject in troubled:
                    breach = breach_in(self.window(now - WINDOW_SECONDS).model(subject))
                self._outlooks.refresh(pool, logs, budgets, breach, subject in troubled)
            outlooks[pool] = self._outlooks.as_made(pool, logs, budgets) or Outlook()
        return outlooks

    def _assess(self, report: ModelReport) -> Outlook | None:
        pool, breach = report.pool, breach_in(report)
        logs, budgets = self._logs_of(pool), self.config.budgets_for(pool.model)
        if self.assesses_when_asked and self._outlooks.is_due(pool, logs, budgets, bool(breach)):
            self._outlooks.refresh(pool, logs, budgets, breach, bool(breach))
        outlook = self._outlooks.last(pool, logs, budgets, breach)
        return outlook.with_ready(ready_for(pool, self.statuses())) if outlook else None

    def _logs_of(self, pool: Pool) -> Logs:
        with self._history_lock:
            return self._ticks.of(pool)

    def _window(self, since: float) -> tuple[Window, dict[str, StartTotals]]:
        with self._history_lock:
            slices, probes = self._history.slices(), dict(self._probes)
        with self.lock:
            statuses = {name: e.status for name, e in self.engines.items() if e.status}
            starts = {name: account.starts for name, account in self.engines.items()}
        recent = [start for totals in starts.values() for start in totals.recent]
        return Window(
            slices, since, statuses, probes, recent, ticks=self._logs_of, assess=self._assess
        ), starts

    def _add_to_history(self, account: EngineAccount, bookings: Iterable[Booking]) -> None:
        for pool, at, tally in bookings:
            name = account.engine.name
            tally.replicas[name] = tally.workload()
            if tally.ranks and len(self.engines) > 1:
                ranks = {f"{name} {rank}": work for rank, work in tally.ranks.items()}
                tally.ranks = Table(Workload, ranks)
            self._history.book(Subject(pool), at, tally)
