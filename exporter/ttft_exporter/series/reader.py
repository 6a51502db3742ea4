"""Reads a sidecar's own /metrics back into tallies, so that `explain` can be pointed at one."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.accountant import Book
from ttft_exporter.accounting.entries import enter_pressure
from ttft_exporter.accounting.history import History
from ttft_exporter.accounting.tally import Tally, Total
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.incidents import TimeSlices
from ttft_exporter.diagnosis.report import ModelReport, report_model
from ttft_exporter.diagnosis.whole_path import with_whole_paths
from ttft_exporter.model.budgets import ModelBudgets
from ttft_exporter.model.cold_start import ColdStart
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.gauges import Gauges
from ttft_exporter.model.readings import Pool
from ttft_exporter.model.status import State, Status
from ttft_exporter.series import read_gauges as gauges
from ttft_exporter.series.cold_starts import SidecarStarts
from ttft_exporter.series.read_tallies import engine_tally, enter_replica, probe_tally
from ttft_exporter.series.view import REPLICA, View, replica_name
from ttft_exporter.sources import exposition
from ttft_exporter.sources.exposition import Samples

_METRICS = list(itertools.chain(*c.SECTIONS.values()))
_RISING = {m.name for m in _METRICS if m.kind == "counter"} | {
    m.name + part
    for m in _METRICS
    if m.kind == "histogram"
    for part in ("_bucket", "_sum", "_count")
}
_WANTED = _RISING | {metric.name for metric in _METRICS}
GAUGES_HOLD_SECONDS = 5.0


def is_sidecar_page(text: str) -> bool:
    return c.BUILD_INFO.name in text or f"\n{c.FIRST_TOKEN}_bucket" in text


def last_read(text: str) -> float:
    return View.of_page(exposition.parse(text, {c.LAST_READ.name})).largest(c.LAST_READ) or 0.0


class SidecarSource:
    def __init__(self, config: Config | None, book: Book, horizon: float | None = None) -> None:
        """With a config, requests are judged again by its budgets."""
        self._config, self._book = config, book
        self._page: Samples = {}
        self._view = View()
        self._at: float | None = None
        self._probes: defaultdict[str, History] = defaultdict(lambda: History(1.0, horizon))
        self.has_read = self.restarted = False
        self._starts = SidecarStarts()

    @property
    def cold_starts(self) -> list[ColdStart]:
        return self._starts.starts

    @property
    def start_notes(self) -> list[str]:
        return self._starts.notes

    def count_from_zero(self) -> None:
        self.has_read = True

    def take(self, text: str, at: float) -> bool:
        try:
            page = exposition.parse(text, _WANTED)
        except UnreadableError:
            return False
        if c.BUILD_INFO.name not in page or exposition.ends_abruptly(text):
            return False
        increase = _increase(page, self._page if self.has_read else page)
        if increase is None:
            self.restarted, increase = True, _increase(page, {}) or {}
        elapsed = max(at - self._at, 0.0) if self._at is not None else 0.0
        self._page, self._view, self._at, self.has_read = page, View.of_page(page), at, True
        added = View.of_page(increase)
        self._starts.take(page, at)
        for pool in self._view.pools():
            self._book(pool, at, self._engine_tally(pool, added.of(pool), elapsed))
        self._book_probes(added, at)
        return True

    def statuses(self) -> dict[str, Status]:
        states = gauges.states_of(self._view)
        return {replica_name(replica): Status(state) for replica, state in states.items()}

    def reports(
        self,
        totals: Mapping[Pool, Tally],
        course_of: Callable[[Pool], TimeSlices] | None = None,
        since: float = -math.inf,
    ) -> list[ModelReport]:
        """`totals` are of what this has booked. The probes' reports follow the engines'."""
        models = [
            self._of_engines(pool, tally, course_of(pool) if course_of else None)
            for pool, tally in totals.items()
        ]
        for name, history in sorted(self._probes.items()):
            for pool, tally in history.totals(since).items():
                report = report_model(
                    pool, tally, self._budgets(pool, "client"), Gauges(), "client"
                )
                models.append(replace(report, labels={"probe": name}))
        return with_whole_paths(models)

    def _of_engines(self, pool: Pool, tally: Tally, course: TimeSlices | None) -> ModelReport:
        budgets, now = self._budgets(pool, "engine"), gauges.now_of(pool, self._view)
        return report_model(pool, tally, budgets, now, course=course)

    def _budgets(self, pool: Pool, vantage: str) -> ModelBudgets:
        if self._config:
            return ModelBudgets((), self._config.budgets_for(pool.model).unsized)
        judged = self._view.only(c.BUDGET_REQUESTS).where(model_name=pool.model, vantage=vantage)
        return gauges.budgets_of(pool.model, judged.by(c.BUDGET_REQUESTS, "budget"), self._view)

    def _engine_tally(self, pool: Pool, added: View, elapsed: float) -> Tally:
        tally = engine_tally(pool, added, self._budgets(pool, "engine"), rejudge=bool(self._config))
        states, by_replica = gauges.states_of(self._view), added.grouped(*REPLICA)
        for replica, now in self._view.of(pool).grouped(*REPLICA).items():
            if (state := states.get(replica)) in (State.READY, State.STALLED):
                enter_replica(tally, pool, replica_name(replica), by_replica[replica])
            # Gauges speak for the time since the last page only if that was short.
            if 0 < elapsed <= GAUGES_HOLD_SECONDS:
                enter_pressure(tally, gauges.load_of(now, elapsed))
                tally.totals.add(Total.STALLED_SECONDS, elapsed * (state is State.STALLED))
                tally.totals.add(Total.STARTING_SECONDS, elapsed * (state is State.STARTING))
        return tally

    def _book_probes(self, added: View, at: float) -> None:
        for name, model in added.only(c.PROBE_REQUESTS).grouped("target", "model_name"):
            pool, of_probe = Pool(model), added.where(target=name, model_name=model)
            budget = self._budgets(pool, "client").unsized
            self._probes[name].forget(at)
            tally = probe_tally(of_probe, budget, rejudge=bool(self._config))
            self._probes[name].book(pool, at, tally)


def _increase(page: Samples, earlier: Samples) -> Samples | None:
    """None if a counter fell."""
    increase: Samples = defaultdict(dict)
    for name in _RISING & page.keys():
        for labels, value in page[name].items():
            increase[name][labels] = value - earlier.get(name, {}).get(labels, 0)
            if increase[name][labels] < 0 and earlier:
                return None
    return increase
