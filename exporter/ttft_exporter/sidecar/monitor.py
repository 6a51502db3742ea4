"""What the sidecar knows. Pollers post to it, and the web server reads it, under one short lock."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from ttft_exporter.accounting.entries import enter_replica
from ttft_exporter.accounting.history import History
from ttft_exporter.accounting.polls.tracker import FORGET_AFTER_SECONDS
from ttft_exporter.accounting.tally import Judged, Tally
from ttft_exporter.cold_starts.watch import StartWatch
from ttft_exporter.config import Config, Engine
from ttft_exporter.diagnosis.report import Report, now_of, report_model
from ttft_exporter.diagnosis.whole_path import with_whole_paths
from ttft_exporter.model.readings import Poll, Pool, Role
from ttft_exporter.model.status import Status
from ttft_exporter.series.families import Families

HISTORY_SECONDS = 900.0
SLICE_SECONDS = 10.0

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
    engine: Engine
    starts: StartWatch
    status: Status | None = None
    kind: str = ""
    serving: frozenset[Pool] = frozenset()
    pools: defaultdict[Pool, PoolAccount] = field(default_factory=lambda: defaultdict(PoolAccount))
    sources_up: Mapping[str, bool] = field(default_factory=dict)
    good_polls: int = 0
    failed_polls: int = 0
    poll_took: float | None = None
    read_at: float | None = None


class SidecarMonitor:
    def __init__(self, config: Config, started_at: float) -> None:
        self.config = config  # a reload replaces it whole
        self._started_at = started_at
        self.lock = threading.Lock()
        self.engines: dict[str, EngineAccount] = {}
        self.spans: Counter[str] = Counter()
        self.batches: Counter[str] = Counter()
        self.forwarded: Counter[str] = Counter()
        # Other parts of the sidecar add to /metrics and the page. They are called without the lock.
        self.collectors: list[Callable[[Families], None]] = []
        self.reporters: list[Callable[[Report], Report]] = []
        self._history = History(SLICE_SECONDS, HISTORY_SECONDS)

    def open_account(self, engine: Engine) -> EngineAccount:
        """It takes the place of any of the same name."""
        account = EngineAccount(
            engine, StartWatch(engine, expects_spans=self.config.records.enabled)
        )
        if engine.model:  # so that an engine that never answers is still some model's
            account.serving = frozenset({Pool(engine.model, engine.serving_role or Role.BOTH)})
        with self.lock:
            self.engines[engine.name] = account
        return account

    def close_account(self, account: EngineAccount) -> None:
        with self.lock:
            if self.engines.get(account.engine.name) is account:
                del self.engines[account.engine.name]

    def count(self, counter: Counter[str], result: str, amount: int = 1) -> None:
        with self.lock:
            counter[result] += amount

    def post(
        self, account: EngineAccount, poll: Poll, status: Status, bookings: Iterable[Booking]
    ) -> None:
        """All that one poll brought, at once, so that no scrape sees half of it."""
        with self.lock:
            account.status, account.poll_took = status, poll.took
            self._book(account, bookings)
            self._history.forget(poll.at)
            if status.reading is None:
                account.failed_polls += 1
                return
            account.good_polls += 1
            account.read_at, account.kind = poll.at, status.reading.engine
            account.serving = frozenset(series.pool for series in status.reading.series.values())
            for pool in account.serving:
                account.pools[pool].seen_at = poll.at
            for pool, of_pool in list(account.pools.items()):
                if poll.at - of_pool.seen_at > FORGET_AFTER_SECONDS:
                    del account.pools[pool]

    def book(self, account: EngineAccount, at: float, tally: Tally) -> None:
        """Adds what was seen beside an engine, such as on its GPUs, to each pool that it serves."""
        with self.lock:
            self._book(account, [(pool, at, tally) for pool in account.serving])

    def _book(self, account: EngineAccount, bookings: Iterable[Booking]) -> None:
        for pool, at, tally in bookings:
            enter_replica(tally, account.engine.name)
            account.pools[pool].add(tally)
            self._history.book(pool, at, tally)

    def report(self, now: float, seconds: float) -> Report:
        since = now - seconds
        with self.lock:
            totals, timelines = self._history.totals(since), self._history.timelines(since)
            courses = {pool: self._history.course(pool, since) for pool in totals}
            accounts = dict(self.engines)
            statuses = {name: e.status for name, e in accounts.items() if e.status}
        models = []
        for pool, tally in totals.items():
            gauges = now_of(pool, (s for n, s in statuses.items() if pool in accounts[n].serving))
            budgets = self.config.budgets_for(pool.model)
            models.append(report_model(pool, tally, budgets, gauges, course=courses[pool]))
        starts = [s for e in accounts.values() for s in e.starts.recent() if s.ready_at > since]
        notes = [note for account in accounts.values() for note in account.starts.notes(now)]
        report = Report(
            models, max(since, self._started_at), now, statuses, starts, timelines, notes
        )
        for add_to in self.reporters:
            report = add_to(report)
        return replace(report, models=with_whole_paths(report.models))
