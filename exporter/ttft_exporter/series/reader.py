"""Reads sidecars' series back into history, from a sidecar's /metrics or from Prometheus."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.entries import enter_pressure
from ttft_exporter.accounting.history import History, Subject
from ttft_exporter.accounting.steps import Load
from ttft_exporter.accounting.tally import Tally, Total
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.report import ModelReport, Report
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.model.budgets import Budget, ModelBudgets
from ttft_exporter.model.cold_start import ColdStart
from ttft_exporter.model.readings import Pool
from ttft_exporter.model.status import ProbeStatus, State
from ttft_exporter.model.text import duration
from ttft_exporter.series.cold_starts import last_start_of
from ttft_exporter.series.read_gauges import BUDGETS, LOAD, budget_of, load_of, statuses_of
from ttft_exporter.series.read_tallies import engine_tally, probe_tally
from ttft_exporter.series.view import View

# A start that ended this long before we first looked is still worth showing.
RECENT_START_SECONDS = 3600.0
_PROGRESS = (c.OUTPUT_TOKENS, c.PROMPT_TOKENS, c.ATTRIBUTED, f"{c.FIRST_TOKEN}_count")

Settings = Mapping[tuple[str, ...], View]  # budgets' gauges, by instance and name


class SeriesReader:
    def __init__(self, history: History, config: Config | None) -> None:
        """With a config, requests are judged again by its budgets."""
        self._history, self._config = history, config
        self._budgets: defaultdict[Subject, dict[tuple[str, float], tuple[float, Budget]]]
        self._budgets = defaultdict(dict)  # by name and TTFT, with when each was last in force
        self._pools: dict[str, Collection[Pool]] = {}  # by replica
        self._probes: dict[str, ProbeStatus] = {}
        self._starts: dict[tuple[str, float], ColdStart] = {}
        self._without_progress: dict[tuple[str, Pool], tuple[float | None, float]] = {}

    def take(self, at: float, seconds: float, added: View, gauges: View) -> None:
        """By how much the counters rose, and the last gauges.

        `seconds` is the time that `sample` will also be told of; 0 if none.
        """
        self._history.advance(at)
        statuses = statuses_of(gauges)
        settings = gauges.only(*BUDGETS).grouped("instance", "budget")
        for name, status in statuses.items():
            self._history.note_watched(name, status, at, seconds)
            self._pools[name] = status.pools
        served = {pool for status in statuses.values() for pool in status.pools}
        for pool, of_pool in added.by_pool().items():
            judged = of_pool.only(c.BUDGET_REQUESTS).where(vantage="engine")
            if judged.rows(c.BUDGET_REQUESTS) and (pool in served or not of_pool.is_all_zero()):
                budgets = self._learn_budgets(Subject(pool), at, judged, settings)
                tally = engine_tally(pool, of_pool, budgets, rejudge=bool(self._config))
                if seconds:
                    tally.totals.add(Total.STALLED_SECONDS, 0)
                self._history.book(Subject(pool), at, tally)
        for (name, model), of_probe in added.grouped("target", "model_name").items():
            if of_probe.rows(c.PROBE_REQUESTS):
                self._take_probe(Subject(Pool(model), name), at, of_probe, settings)
        for name, replica in gauges.by_replica().items():
            if start := last_start_of(name, replica):  # a later scrape may know more of the same
                key = (name, start.ready_at)
                if key in self._starts or at - seconds - start.ready_at < RECENT_START_SECONDS:
                    self._starts[key] = start

    def sample(self, at: float, seconds: float, gauges: View, added: View | None = None) -> None:
        """Lets one instant's load and states stand for the `seconds` before it."""
        rises = (added or View()).by_replica()
        for name, replica in gauges.only(c.STATE, *LOAD).by_replica().items():
            state, loads = statuses_of(replica)[name].state, replica.by_pool()
            self._history.note_state(name, state, at, seconds)
            of_pools = rises.get(name, View()).by_pool()
            for pool in self._pools.get(name, ()) if state is State.STALLED else loads:
                if Subject(pool) not in self._budgets:  # it has not said how it judges any request
                    continue
                rise = of_pools.get(pool, View())
                load = load_of(loads.get(pool, View()), seconds, rise)
                enter_pressure(tally := Tally(), load)
                stalled = self._stalled_seconds((name, pool), state, seconds, load, rise)
                tally.totals.add(Total.STALLED_SECONDS, stalled)
                self._history.book(Subject(pool), at, tally)

    def report(self, since: float, at_end: View, *, is_timed: bool = True) -> Report:
        slices = self._history.slices()
        stated = at_end.only(c.STATE).by_replica()
        statuses = {name: status for name, status in statuses_of(at_end).items() if name in stated}
        budgets_of = partial(self._budgets_of, since=since)
        starts = list(self._starts.values())
        report = Window(
            slices, budgets_of, since, statuses, self._probes, starts, is_timed
        ).report()
        models = [replace(m, notes=[*m.notes, *self._notes(m, since)]) for m in report.models]
        return replace(report, models=models)

    def _take_probe(self, subject: Subject, at: float, added: View, settings: Settings) -> None:
        judged = added.only(c.BUDGET_REQUESTS).where(vantage="client")
        budget = self._learn_budgets(subject, at, judged, settings).unsized
        tally = probe_tally(added, budget, rejudge=bool(self._config))
        self._history.book(subject, at, tally)
        location = ", ".join(sorted(filter(None, added.by(c.PROBE_REQUESTS, "location"))))
        if any(tally.probes.values()) or subject.probe not in self._probes:
            is_failing = any(tally.probes.values()) and not tally.probes.get("ok")
            self._probes[subject.probe] = ProbeStatus(location, is_failing)

    def _stalled_seconds(
        self, key: tuple[str, Pool], state: State, seconds: float, load: Load, rise: View
    ) -> float:
        """The state turns to stalled only after a while; the counters tell when it began."""
        kv_usage, frozen_for = self._without_progress.get(key, (None, 0.0))
        progress = rise.only(*_PROGRESS)
        stood_still = bool(progress.rows(_PROGRESS[-1])) and progress.is_all_zero()
        is_frozen = stood_still and (load.running or load.waiting) and load.kv_usage == kv_usage
        frozen_for = frozen_for + seconds if is_frozen else 0.0
        self._without_progress[key] = load.kv_usage, 0.0 if state is State.STALLED else frozen_for
        return max(frozen_for, seconds) if state is State.STALLED else 0.0

    def _learn_budgets(
        self, subject: Subject, at: float, judged: View, settings: Settings
    ) -> ModelBudgets:
        """As the sidecar that counted by each had it: two may differ in what a name stands for."""
        known = self._budgets[subject]
        for instance, name in judged.grouped("instance", "budget"):
            if budget := budget_of(subject.pool.model, name, settings[instance, name]):
                known[name, budget.ttft] = at, budget
        return self._budgets_of(subject, -math.inf)

    def _in_force(self, subject: Subject, since: float) -> list[Budget]:
        """The latest last."""
        known = sorted(self._budgets[subject].values(), key=lambda seen: seen[0])
        return [budget for at, budget in known if at >= min(since, known[-1][0])]

    def _budgets_of(self, subject: Subject, since: float) -> ModelBudgets:
        if self._config:
            return ModelBudgets((), self._config.budgets_for(subject.pool.model).unsized)
        latest = {budget.name: budget for budget in self._in_force(subject, since)}
        *sized, unsized = latest.values() or [Budget("unknown")]
        return ModelBudgets(tuple(sized), unsized)

    def _notes(self, model: ModelReport, since: float) -> Iterator[str]:
        if self._config:
            return
        limits = defaultdict(list)
        for budget in self._in_force(Subject(model.pool, model.labels.get("probe", "")), since):
            limits[budget.name].append(budget.ttft)
        if not limits:
            yield "The sidecars' budgets are not among their series, so give one with --budget."
        for name, values in limits.items():
            if values[1:]:
                yield (
                    f"Budget {name!r} was {' and '.join(map(duration, sorted(values)))} in this "
                    "window. Each request was judged by the one that its sidecar had."
                )
