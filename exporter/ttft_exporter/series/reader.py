"""Reads sidecars' series back into history, from a sidecar's /metrics or from Prometheus."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.entries import enter_gauges
from ttft_exporter.accounting.history import History, Subject
from ttft_exporter.accounting.polls.blockers import Blockers
from ttft_exporter.accounting.steps import Blocker, Load
from ttft_exporter.accounting.tally import Tally, Total
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.model.budgets import Budget, ModelBudgets
from ttft_exporter.model.cold_start import ColdStart
from ttft_exporter.model.readings import Pool, Rank
from ttft_exporter.model.status import Gauges, ProbeStatus, State, Status
from ttft_exporter.model.sums import Sums
from ttft_exporter.series.capacity import outlook_of
from ttft_exporter.series.cold_starts import last_start_of
from ttft_exporter.series.read_gauges import BUDGETS, LOAD, budget_of, load_of, statuses_of
from ttft_exporter.series.read_tallies import engine_tally, probe_tally
from ttft_exporter.series.verdicts import leading_causes
from ttft_exporter.series.view import View

# A start that ended this long before we first looked is still worth showing.
RECENT_START_SECONDS = 3600.0
_PROGRESS = (c.OUTPUT_TOKENS, c.PROMPT_TOKENS, c.ATTRIBUTED, f"{c.FIRST_TOKEN}_count")

Settings = Mapping[tuple[str, ...], View]  # budgets' gauges, by instance and name


class SeriesReader:
    def __init__(self, history: History, config: Config | None) -> None:
        """With a config, requests are judged again by its budgets."""
        self._history, self._config = history, config
        self._judged: set[Subject] = set()
        self._pools: dict[str, Collection[Pool]] = {}  # by replica
        self._probes: dict[str, ProbeStatus] = {}
        self._starts: dict[tuple[str, float], ColdStart] = {}
        self._without_progress: dict[tuple[str, Pool], tuple[float | None, float]] = {}
        self._tell_blockers: set[Pool] = set()
        self._blockers: defaultdict[tuple[str, Pool], Blockers] = defaultdict(Blockers)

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
                if tally.blocked:
                    self._tell_blockers.add(pool)
                if seconds:
                    tally.totals.add(Total.STALLED_SECONDS, 0)
                self._history.book(Subject(pool), at, tally)
        earlier, self._probes = self._probes, {}  # one that a reload removed is no longer failing
        for (name, model), of_probe in added.grouped("target", "model_name").items():
            if of_probe.rows(c.PROBE_REQUESTS):
                tally = self._take_probe(Subject(Pool(model), name), at, of_probe, settings)
                before = self._probes.get(name) or earlier.get(name, ProbeStatus())
                self._probes[name] = _probe_status(tally, of_probe, before)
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
                if Subject(pool) not in self._judged:  # it has not said how it judges any request
                    continue
                rise = of_pools.get(pool, View())
                load = load_of(loads.get(pool, View()), seconds, rise)
                enter_gauges(tally := Tally(), load)
                if added and rise.rows(f"{c.FIRST_TOKEN}_count"):
                    tally.replicas[name] = tally.workload()
                if pool not in self._tell_blockers:
                    tally.blocked = self._blocked((name, pool), load)
                stalled = self._stalled_seconds((name, pool), state, seconds, load, rise)
                tally.totals.add(Total.STALLED_SECONDS, stalled)
                self._history.book(Subject(pool), at, tally)

    def window(
        self,
        since: float,
        at_end: View,
        *,
        is_timed: bool = True,
        problem: str = "",
        verdicts: Mapping[float, View] | None = None,
    ) -> Window:
        """`problem`: why the sidecar itself could not be read after it gave those gauges."""
        slices = self._history.slices()
        stated = at_end.only(c.STATE).by_replica()
        statuses = {name: status for name, status in statuses_of(at_end).items() if name in stated}
        if problem:
            statuses = {name: _out_of_sight(status, problem) for name, status in statuses.items()}
        starts = list(self._starts.values())
        reported = partial(leading_causes, verdicts or {})
        window = Window(slices, since, statuses, self._probes, starts, is_timed, reported)
        # Their estimates are for their own budgets, and a load takes time to be seen.
        is_usable = is_timed and not self._config
        return replace(window, assess=partial(outlook_of, at_end, statuses) if is_usable else None)

    def _take_probe(self, subject: Subject, at: float, added: View, settings: Settings) -> Tally:
        judged = added.only(c.BUDGET_REQUESTS).where(vantage="client")
        budget = self._learn_budgets(subject, at, judged, settings).unsized
        tally = probe_tally(added, budget, rejudge=bool(self._config))
        self._history.book(subject, at, tally)
        return tally

    def _blocked(self, key: tuple[str, Pool], load: Load) -> Sums[Blocker]:
        """From the gauges, for a sidecar of a release that did not count this."""
        gauges = Rank(load.waiting, load.running, load.kv_usage)
        blocker = self._blockers[key].observe(gauges, None, 0, is_decoding=True)
        return Sums({blocker: load.capacity_seconds} if blocker else {})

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
        model, budgets = subject.pool.model, list[Budget]()
        for instance, name in judged.grouped("instance", "budget"):
            if (
                budget := budget_of(model, name, settings[instance, name])
            ) and budget not in budgets:
                budgets.append(budget)
        if self._config:
            budgets = [self._config.budgets_for(model).unsized]
        if budgets:
            self._history.note_budgets(subject, at, budgets)
        self._judged.add(subject)
        *sized, unsized = budgets or [Budget("unknown")]
        return ModelBudgets(tuple(sized), unsized)


def _out_of_sight(last: Status, problem: str) -> Status:
    pools = dict.fromkeys(last.pools, Gauges())
    return Status(
        State.UNREADABLE, f"its sidecar gave no reading ({problem})", None, pools, last.engine
    )


def _probe_status(tally: Tally, added: View, before: ProbeStatus) -> ProbeStatus:
    labels = (labels for labels, _ in added.rows(c.PROBE_REQUESTS))
    places = {each.get("probe_location") or each.get("location", "") for each in labels}
    location = ", ".join(sorted(filter(None, places)))
    was_sent = any(tally.probes.values())
    return ProbeStatus(location, not tally.probes.get("ok") if was_sent else before.is_failing)
