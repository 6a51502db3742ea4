"""Explains a window of a whole fleet from the series that Prometheus keeps of its sidecars."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.entries import enter_pressure
from ttft_exporter.accounting.tally import Tally, Total
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.incidents import Slice, TimeSlices
from ttft_exporter.diagnosis.report import ModelReport, Moment, Report, report_model
from ttft_exporter.diagnosis.whole_path import with_whole_paths
from ttft_exporter.model.budgets import Budget, ModelBudgets
from ttft_exporter.model.cold_start import ColdStart
from ttft_exporter.model.errors import UnreadableError, naming
from ttft_exporter.model.gauges import Gauges
from ttft_exporter.model.readings import Pool
from ttft_exporter.model.status import State, Status
from ttft_exporter.model.sums import Sums
from ttft_exporter.model.text import duration, percent
from ttft_exporter.plumbing.address import Address
from ttft_exporter.series import read_gauges as gauges
from ttft_exporter.series.cold_starts import SidecarStarts
from ttft_exporter.series.queries import EARLIER_SLICES, Grids, GroupSeries, fetch
from ttft_exporter.series.read_tallies import engine_tally, enter_replica, probe_tally
from ttft_exporter.series.view import REPLICA, Replica, View, replica_name, replica_of
from ttft_exporter.sources.prometheus import Prometheus

LOW_COVERAGE = 0.9
DAY = 86400
_NO_SERIES = (
    "it has no requests from a sidecar in that window; check the times, its retention, that it "
    "scrapes the sidecars, and monitoring.selector"
)


def explain_prometheus(
    address: Address, config: Config, start: float, end: float, *, own_budgets: bool
) -> Report:
    grids, monitoring = Grids.over(start, end), config.monitoring
    with naming(str(address)), contextlib.closing(Prometheus(address)) as prometheus:
        groups = [
            _Group(dict(zip(monitoring.group_by, values, strict=True)), series, grids)
            for values, series in fetch(prometheus, monitoring, grids).items()
        ]
        found = [m for group in groups for m in group.reports(config if own_budgets else None)]
        if not found:
            raise UnreadableError(_NO_SERIES)
    share = (end - start) / (monitoring.period_days * DAY)
    models = with_whole_paths([replace(model, period_share=share) for model in found])
    starts = [s for group in groups for _, s in group.starts if start < s.ready_at <= end]
    notes = [f"Prometheus warns: {warning}." for warning in sorted(prometheus.warnings)]
    return Report(
        # In a large fleet, what is over budget must not scroll by among the rest.
        sorted(models, key=lambda model: not model.verdict.is_bad),
        start,
        end,
        {name: status for group in groups for name, status in group.not_ready().items()},
        sorted(starts, key=lambda s: s.ready_at),
        notes=notes,
    )


class _Group:
    """The series that have one set of values of the `group_by` labels."""

    def __init__(self, labels: Mapping[str, str], series: GroupSeries, grids: Grids) -> None:
        self._labels = {name: value for name, value in labels.items() if value}
        self._series, self._grids = series, grids
        self._all = range(grids.slices.points)
        self._window = self._all[EARLIER_SLICES:]
        self._sidecars = {i: series.settings[i].grouped("instance") for i in self._all}
        self.starts = list(self._starts())

    def _starts(self) -> Iterator[tuple[Replica, ColdStart]]:
        readers = defaultdict[str, SidecarStarts](SidecarStarts)
        for index in self._window:
            for (instance,), view in self._sidecars[index].items():
                readers[instance].take(view.as_page(), self._span(index)[0])
        for instance, reader in readers.items():
            for start in reader.starts:
                replica = (instance, start.target)
                yield replica, replace(start, target=self._name(replica))

    def _name(self, replica: Replica) -> str:
        return replica_name((*self._labels.values(), *replica))

    def not_ready(self) -> dict[str, Status]:
        return {
            self._name(replica): Status(state)
            for replica, state in gauges.states_of(self._series.at_end[0]).items()
            if state is not State.READY
        }

    def reports(self, config: Config | None) -> Iterator[ModelReport]:
        window = [self._series.added[index] for index in self._window]
        for pool in sorted({pool for added in window for pool in added.pools()}):
            yield self._of_engines(pool, config)
        probes = (added.only(c.PROBE_REQUESTS).grouped("model_name", "target") for added in window)
        for model, name in sorted(set().union(*probes)):
            yield self._of_probe(Pool(model), name, config)

    def _of_engines(self, pool: Pool, config: Config | None) -> ModelReport:
        added = [self._series.added[index].of(pool) for index in self._all]
        budgets, notes = self._budgets(pool, added, "engine", config)
        tallies = [engine_tally(pool, view, budgets, rejudge=bool(config)) for view in added]
        served = [self._series.settings[i].only(c.ENGINE_INFO).of(pool) for i in self._all]
        replicas = {replica_of(labels) for v in served for labels, _ in v.rows(c.ENGINE_INFO)}
        states = self._enter_troubles(pool, replicas, tallies)
        for index, tally in enumerate(tallies):
            self._enter_replicas(tally, pool, added[index], states[index])
        now = gauges.now_of(pool, self._series.at_end[0])
        kinds = {kind for i in self._window for kind in served[i].by(c.ENGINE_INFO, "engine")} - {
            ""
        }
        now = replace(now, engine=kinds.pop() if len(kinds) == 1 else None)
        coverage = self._coverage(c.ENGINE_INFO, model_name=pool.model, serving_role=pool.role)
        return self._report(pool, tallies, budgets, now, "engine", coverage, notes)

    def _of_probe(self, pool: Pool, name: str, config: Config | None) -> ModelReport:
        wanted = {"model_name": pool.model, "target": name}
        added = [self._series.added[index].where(**wanted) for index in self._all]
        budgets, notes = self._budgets(pool, added, "client", config)
        tallies = [probe_tally(view, budgets.unsized, rejudge=bool(config)) for view in added]
        coverage = self._coverage(c.PROBE_REQUESTS, **wanted)
        report = self._report(pool, tallies, budgets, Gauges(), "client", coverage, notes)
        return replace(report, labels={**report.labels, "probe": name})

    def _report(
        self,
        pool: Pool,
        tallies: Sequence[Tally],
        budgets: ModelBudgets,
        now: Gauges,
        vantage: str,
        coverage: float,
        notes: list[str],
    ) -> ModelReport:
        slices = [Slice.of(*self._span(i), tally) for i, tally in enumerate(tallies)]
        # Time with no data is not time with no traffic.
        seen = [i for i, tally in enumerate(tallies) if tally.timers]
        window = [slices[i] for i in seen if i in self._window]
        course = TimeSlices(window, [slices[i] for i in seen if i not in self._window])
        whole, moments = Tally(), []
        for index in self._window:
            whole.merge(tally := tallies[index])
            waited = tally.totals.get(Total.WAITING_SECONDS, 0.0)
            moments.append(Moment(*self._span(index), tally.split, waited))
        if coverage < LOW_COVERAGE:
            notes.append(
                f"There is no data for {percent(1 - coverage)} of the window: nothing was running, "
                "read or scraped. These figures are of the rest."
            )
        report = report_model(pool, whole, budgets, now, vantage, course)
        notes = [*report.notes, *notes]
        return replace(
            report, labels=self._labels, coverage=coverage, notes=notes, timeline=moments
        )

    def _budgets(
        self, pool: Pool, added: Sequence[View], vantage: str, config: Config | None
    ) -> tuple[ModelBudgets, list[str]]:
        """The latest of each name, as the sidecars that counted these requests had it."""
        if config:
            return ModelBudgets((), config.budgets_for(pool.model).unsized), []
        latest: dict[str, Budget] = {}
        limits = defaultdict(set)
        for index in self._window:
            judged = added[index].only(c.BUDGET_REQUESTS).where(vantage=vantage)
            for instance, name in sorted(judged.grouped("instance", "budget")):
                of_sidecar = self._sidecars[index][instance,].where(budget=name)
                if budget := gauges.budget_of(pool.model, name, of_sidecar):
                    latest[name] = budget
                    limits[name].add(budget.ttft)
        notes = [
            f"Budget {name!r} was {' and '.join(map(duration, sorted(values)))} in this window. "
            "Each request was judged by the one that its sidecar had."
            for name, values in limits.items()
            if len(values) > 1
        ]
        if not latest:
            notes.append("The sidecars' budgets are not in Prometheus, so give one with --budget.")
        *sized, unsized = latest.values() or [Budget("unknown")]
        return ModelBudgets(tuple(sized), unsized), notes

    def _enter_troubles(
        self, pool: Pool, replicas: set[Replica], tallies: Sequence[Tally]
    ) -> defaultdict[int, Sums[tuple[Replica, State]]]:
        """Returns, for each slice, the seconds that replicas spent in each state but ready."""
        step = self._grids.instants.step
        states = defaultdict[int, Sums[tuple[Replica, State]]](Sums)
        for instant, troubles in self._series.troubles.items():
            index = self._grids.slice_of(instant)
            for view in troubles.of(pool).grouped(*REPLICA).values():
                enter_pressure(tallies[index], gauges.load_of(view, step))
            for replica, state in gauges.states_of(troubles).items():
                if replica in replicas:
                    states[index].add((replica, state), step)
        # An engine that restarts in place is down until it answers; then its start is known.
        for replica, start in self.starts:
            for index in self._window if replica in replicas else ():
                begin, end = self._span(index)
                overlap = min(end, start.ready_at) - max(begin, start.ready_at - start.seconds)
                if overlap > states[index].get((replica, State.STARTING), 0):
                    states[index][replica, State.STARTING] = overlap
        return states

    def _enter_replicas(
        self, tally: Tally, pool: Pool, added: View, states: Mapping[tuple[Replica, State], float]
    ) -> None:
        totals = {State.STALLED: Total.STALLED_SECONDS, State.STARTING: Total.STARTING_SECONDS}
        for state, total in totals.items():
            tally.totals.add(total, sum(s for (_, was), s in states.items() if was is state))
        half = self._grids.slices.step / 2
        away = {r for (r, state), s in states.items() if s > half and state is not State.STALLED}
        for replica, view in added.grouped(*REPLICA).items():
            if replica not in away and view.rows(f"{c.FIRST_TOKEN}_count"):
                enter_replica(tally, pool, replica_name(replica), view)

    def _coverage(self, metric: c.Metric, **labels: str) -> float:
        shares = (view.where(**labels).get(metric) or 0 for view in self._series.coverage.values())
        return min(sum(shares) / self._grids.instants.points, 1.0)

    def _span(self, index: int) -> tuple[float, float]:
        return self._grids.slices.time(index - 1), self._grids.slices.time(index)
