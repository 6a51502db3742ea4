"""What is known of the engines and probes. Any thread may post to it or read it."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ttft_exporter.accounting.history import History, Subject
from ttft_exporter.accounting.polls.backlog import watched_between
from ttft_exporter.accounting.polls.tracker import FORGET_AFTER_SECONDS
from ttft_exporter.accounting.tally import Judged, Tally
from ttft_exporter.cold_starts.watch import StartTotals
from ttft_exporter.cold_starts.wording import starting_notes
from ttft_exporter.config import Config, Engine
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.model.budgets import ModelBudgets
from ttft_exporter.model.readings import Poll, Pool, Role
from ttft_exporter.model.status import Gauges, ProbeStatus, Status
from ttft_exporter.probe.account import budget_of

Booking = tuple[Pool, float, Tally]


@dataclass(slots=True)
class PoolAccount:
    tally: Tally = field(default_factory=Tally)
    # Records can correct an estimate downwards, but a counter must not fall: it waits instead.
    peaks: defaultdict[str, Judged] = field(default_factory=lambda: defaultdict(Judged))
    seen_at: float = 0.0

    def add(self, tally: Tally) -> None:
        self.tally.merge(tally)
        for name, judged in self.tally.budgets.items():
            peak = self.peaks[name]
            self.peaks[name] = Judged(
                max(peak.requests, judged.requests),
                max(peak.breaches, judged.breaches),
                max(peak.certain, judged.certain),
                max(peak.possible, judged.possible),
                judged.slow,
                judged.overruns,
            )


@dataclass(slots=True)
class EngineAccount:
    """One engine's latest state, and its totals since we began to watch it."""

    engine: Engine
    status: Status | None = None
    starts: StartTotals = field(default_factory=StartTotals)
    kind: str = ""
    serving: frozenset[Pool] = frozenset()
    pools: defaultdict[Pool, PoolAccount] = field(default_factory=lambda: defaultdict(PoolAccount))
    sources_up: Mapping[str, bool] = field(default_factory=dict)
    good_polls: int = 0
    failed_polls: int = 0
    poll_took: float | None = None
    polled_at: float = -math.inf
    read_at: float | None = None


class Monitor:
    def __init__(self, config: Config, horizon: float = math.inf) -> None:
        """`horizon`: for how many seconds history is kept."""
        self.config = config  # a reload replaces it whole
        self.lock = threading.Lock()
        self.engines: dict[str, EngineAccount] = {}
        self._probes: dict[str, ProbeStatus] = {}
        self._history = History(horizon)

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
        self, account: EngineAccount, poll: Poll, status: Status, bookings: Iterable[Booking]
    ) -> None:
        """All that one poll brought, at once, so that no scrape sees half of it."""
        name, seconds = account.engine.name, watched_between(account.polled_at, poll.at)
        with self.lock:
            self._history.advance(poll.at)
            self._book(account, bookings)
            if status.reading:
                self._note_reading(account, poll, status)
            else:
                account.failed_polls += 1
                last_served = dict.fromkeys(account.serving, Gauges())
                status = replace(status, pools=last_served, engine=account.kind)
            account.status, account.poll_took, account.polled_at = status, poll.took, poll.at
            self._history.note_watched(name, status, poll.at, seconds)
            self._history.note_state(name, status.state, poll.at, seconds)
            # A model stays in reports while its engine cannot be read.
            for pool in () if status.reading else account.serving & account.pools.keys():
                self._history.book(Subject(pool), poll.at, Tally())

    def book(self, account: EngineAccount, bookings: Iterable[Booking]) -> None:
        """Adds what no poll brought, such as what was seen on the engine's GPUs."""
        with self.lock:
            self._book(account, bookings)

    def post_probe(self, subject: Subject, at: float, tally: Tally, status: ProbeStatus) -> None:
        with self.lock:
            self._history.advance(at)
            self._history.book(subject, at, tally)
            self._probes[subject.probe] = status

    def report(self, since: float, now: float) -> Report:
        with self.lock:
            slices, probes = self._history.slices(), dict(self._probes)
            statuses = {name: e.status for name, e in self.engines.items() if e.status}
            starts = {name: account.starts for name, account in self.engines.items()}
        recent = [start for totals in starts.values() for start in totals.recent]
        notes = [
            note
            for name, totals in starts.items()
            for note in starting_notes(name, totals.starting, totals.failed_in_a_row, now)
        ]
        window = Window(slices, self._budgets_of, since, statuses, probes, recent)
        return replace(window.report(), start=since, end=now, notes=notes)

    def _budgets_of(self, subject: Subject) -> ModelBudgets:
        if subject.probe:
            return ModelBudgets((), budget_of(self.config, subject.pool.model))
        return self.config.budgets_for(subject.pool.model)

    def _book(self, account: EngineAccount, bookings: Iterable[Booking]) -> None:
        for pool, at, tally in bookings:
            tally.replicas[account.engine.name] = tally.workload()
            account.pools[pool].add(tally)
            self._history.book(Subject(pool), at, tally)

    def _note_reading(self, account: EngineAccount, poll: Poll, status: Status) -> None:
        account.good_polls += 1
        account.read_at, account.kind = poll.at, status.engine
        account.serving = frozenset(status.pools)
        for pool in account.serving:
            account.pools[pool].seen_at = poll.at
        for pool, of_pool in list(account.pools.items()):
            if poll.at - of_pool.seen_at > FORGET_AFTER_SECONDS:
                del account.pools[pool]
