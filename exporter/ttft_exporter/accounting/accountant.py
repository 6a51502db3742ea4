"""Books one engine's steps and records as one account.

Polls decide how many requests there were. Records only replace estimates of those requests with
their exact times, so totals hold when records are sampled, repeated, late or stop.
"""

import itertools
import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from enum import StrEnum, auto
from functools import partial

from ttft_exporter.accounting.abandoned import enter_abandoned
from ttft_exporter.accounting.estimates.tail import MAX_GROUPS
from ttft_exporter.accounting.polls.tracker import Progress
from ttft_exporter.accounting.records import exact_entries
from ttft_exporter.accounting.records.matching import SCRAPE_SECONDS
from ttft_exporter.accounting.records.reconciler import CLOSE_SLACK, LOOSE_SLACK, Reconciler
from ttft_exporter.accounting.steps import Step
from ttft_exporter.accounting.tally import Tally
from ttft_exporter.model.budgets import ModelBudgets
from ttft_exporter.model.readings import Pool, Record

# Steps stop waiting for records once this many requests in a row have had none. If records came
# before they may only be sampled, so it also takes this long.
UNRECORDED_REQUESTS = 5
RECORD_SILENCE_SECONDS = 300.0
# Long enough for the poll that counts a record's request, even after a few torn ones.
LOOSEN_AFTER_SECONDS = 6.0
# For this long after a record fitted no poll closely, its engine's clock is not trusted.
MISFIT_SECONDS = 60.0
MAX_UNMATCHED = 30_000
MAX_AHEAD_SECONDS = 30.0

BudgetsFor = Callable[[str], ModelBudgets]  # a model's name
Book = Callable[[Pool, float, Tally], None]  # pool, when it happened, what to add


class Fate(StrEnum):
    MATCHED = auto()
    UNMATCHED = auto()  # too late, from before the first poll, or on a wrong clock


class Accountant:
    def __init__(
        self,
        budgets_for: BudgetsFor,
        book: Book,
        *,
        expects_records: bool = False,
        most_groups: int = MAX_GROUPS,
    ) -> None:
        self._budgets_for, self._book, self._most_groups = budgets_for, book, most_groups
        self._reconcilers: dict[Pool, Reconciler] = {}
        self._serving: set[Pool] = set()
        self._unmatched: defaultdict[Pool | None, list[Record]] = defaultdict(list)  # by pool
        self._blind: deque[tuple[float, float]] = deque(maxlen=8)
        self._now = self._counted_until = self._last_record_at = self._last_misfit = -math.inf
        self._unrecorded = 0
        self.records_flow = expects_records
        self.fates: Counter[Fate] = Counter()

    def advance(self, now: float, progress: Progress, records: Iterable[Record] = ()) -> None:
        """Call once for every poll, with the records that came since the last one."""
        self._now = now
        if arrived := list(records):
            self.records_flow, self._last_record_at, self._unrecorded = True, now, 0
        if offset := progress.clock_offset:
            arrived = [r._replace(arrived_at=r.arrived_at - offset) for r in arrived]
        self._blind.extend(progress.blind)
        for end, steps in itertools.groupby(progress.steps, lambda step: step.end):
            self._enter(end, steps)
        self._match(arrived, final=False)
        self._settle()
        is_silent = abs(now - self._last_record_at) > RECORD_SILENCE_SECONDS
        if self.records_flow and is_silent and self._unrecorded >= UNRECORDED_REQUESTS:
            self.records_flow = False
            self._settle()

    def reconfigure(self, budgets_for: BudgetsFor) -> None:
        """What waits for its records is first booked under the budgets that it was opened with."""
        self._budgets_for = budgets_for
        for pool, reconciler in self._reconcilers.items():
            if (budgets := budgets_for(pool.model)) != reconciler.budgets:
                reconciler.settle(self._now, everything=True)
                reconciler.budgets = budgets

    def finish(self) -> None:
        self._match([], final=True)
        self.records_flow = False
        self._settle()

    def _enter(self, end: float, steps: Iterable[Step]) -> None:
        by_pool = defaultdict(list)
        for step in steps:
            by_pool[step.pool].append(step)
        for pool, of_pool in by_pool.items():
            if pool not in self._reconcilers:
                budgets = self._budgets_for(pool.model)
                self._reconcilers[pool] = Reconciler(
                    budgets, partial(self._book, pool), self._most_groups
                )
            self._reconcilers[pool].enter(of_pool, expects_records=self.records_flow)
            for step in of_pool:
                if step.abandoned:
                    # With no record, the size of their prompts is never known.
                    budget = self._reconcilers[pool].budgets.unsized
                    enter_abandoned(tally := Tally(), step.abandoned, step.first_tokens, budget)
                    self._book(pool, end, tally)
        self._counted_until, self._serving = end, set(by_pool)

    def _settle(self) -> None:
        for pool, reconciler in list(self._reconcilers.items()):
            self._unrecorded += reconciler.settle(self._now, everything=not self.records_flow)
            if pool not in self._serving and reconciler.is_settled:
                del self._reconcilers[pool]

    def _match(self, arrived: list[Record], *, final: bool) -> None:
        if not (arrived or self._unmatched):
            return
        details: defaultdict[Pool | None, list[Record]] = defaultdict(list)
        for record in arrived:
            details[self._pool_of(record)].append(record)
        waiting, self._unmatched = self._unmatched, defaultdict(list)
        for named, records in details.items():
            waiting[named] += records
        for named, records in waiting.items():
            rest = self._claim_clear_cases(records, named)
            for index, record in enumerate(rest):
                is_last_try = (
                    final or len(rest) - index > MAX_UNMATCHED or self._is_hopeless(record)
                )
                pool = self._claim_singly(record, named, is_last_try)
                if pool is None and not is_last_try:
                    self._unmatched[named].append(record)
                    continue
                self.fates[Fate.UNMATCHED if pool is None else Fate.MATCHED] += 1
                if named is None:
                    details[pool or self._pool_of(record)].append(record)
        for pool, of_pool in details.items():
            if pool is not None:
                exact_entries.enter_details(tally := Tally(), of_pool)
                self._book(pool, self._now, tally)

    def _is_hopeless(self, record: Record) -> bool:
        """No later poll will count it; or it is dated so far ahead that it would stay for good."""
        earliest = self._counted_until - LOOSEN_AFTER_SECONDS
        return not earliest <= record.finished_at <= self._now + MAX_AHEAD_SECONDS

    def _claim_clear_cases(self, records: list[Record], pool: Pool | None) -> list[Record]:
        if pool is None or pool not in self._reconcilers:
            return sorted(records, key=lambda record: record.finished_at)
        rest = self._reconcilers[pool].claim_clear_cases(records)
        self.fates[Fate.MATCHED] += len(records) - len(rest)
        return rest

    def _claim_singly(self, record: Record, named: Pool | None, is_last_try: bool) -> Pool | None:
        pool, at = self._claim(record, named, CLOSE_SLACK), record.finished_at
        if pool is None and (is_last_try or at < self._now - LOOSEN_AFTER_SECONDS):
            pool = self._claim(record, named, LOOSE_SLACK)
            if pool or (at < self._counted_until and not self._blind_since(record)):
                self._last_misfit = at
        return pool or (self._claim_without_finish(record) if is_last_try else None)

    def _pool_of(self, record: Record) -> Pool | None:
        if len(self._serving) == 1:
            return next(iter(self._serving))
        named = [pool for pool in self._serving if pool.model == record.model]
        return named[0] if len(named) == 1 else None

    def _claim(self, record: Record, pool: Pool | None, slack: float) -> Pool | None:
        if pool is None or pool not in self._reconcilers:
            # A V1 span names no model. If several could have served it, it is not guessed.
            fitting = [p for p, each in self._reconcilers.items() if each.has_room(record, slack)]
            if len(fitting) != 1:
                return None
            pool = fitting[0]
        return pool if self._reconcilers[pool].claim(record, slack) else None

    def _claim_without_finish(self, record: Record) -> Pool | None:
        """Counts a request that finished between the last poll and the end of its engine."""
        if (pool := self._pool_of(record)) is None:
            return None
        reconciler, tally = self._reconcilers[pool], Tally()
        # On a clock that is off, one that a poll did count would look as if it came after.
        is_timely = abs(record.finished_at - self._last_misfit) > MISFIT_SECONDS
        since = self._blind_since(record) if is_timely else None
        if since is not None and reconciler.first_token_seen_at(record) > since + SCRAPE_SECONDS:
            exact_entries.enter_unpolled(tally, [record], reconciler.budgets)
        else:
            reconciler.claim_first_token(record)  # even a late record can still pick its budget
            if since is None:
                return None
            exact_entries.enter_unpolled_finishes(tally, [record], reconciler.budgets)
        self._book(pool, record.finished_at, tally)
        return pool

    def _blind_since(self, record: Record) -> float | None:
        at = record.finished_at
        return next(
            (start for start, end in self._blind if start + SCRAPE_SECONDS < at < end), None
        )
