"""Explains a window from the engines' own series in Prometheus, as if they were recordings."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ttft_exporter.accounting.history import MAX_SLICES, History
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.diagnosis.review.days import DAY
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.explain.observed import Observed, with_coverage
from ttft_exporter.explain.past import PastMonitor, alike_engine
from ttft_exporter.explain.prometheus.few_scrapes import without_unproven_limits
from ttft_exporter.explain.prometheus.peaks import with_peaks
from ttft_exporter.explain.prometheus.sparse_polls import SparsePolls, as_scraped, groups_for
from ttft_exporter.model.readings import Pool
from ttft_exporter.model.text import counted, duration
from ttft_exporter.series import resolution
from ttft_exporter.series.engines.polls import FAILED, PastScrapes
from ttft_exporter.series.engines.targets import ScrapedEngine, names_of, scrape_interval
from ttft_exporter.series.grouping import FleetSplit, Group, LabelSet
from ttft_exporter.series.resolution import MINUTE_MS, Signal, Span
from ttft_exporter.series.signals import histogram_signal, silence_signal
from ttft_exporter.sources.prometheus import Grid, Prometheus

# A scrape takes a few milliseconds to fetch and account for, so this many keep the wait short.
SCRAPES = 6000
FEWEST_INSTANTS, MOST_INSTANTS = 60, 1500
EARLIER_INSTANTS = 5
SHORT_SECONDS = 7200
MOST_NAMED = 3


class EngineSeries:
    def __init__(
        self,
        prometheus: Prometheus,
        config: Config,
        span: Span,
        grouping: FleetSplit,
        engines: Sequence[ScrapedEngine],
    ) -> None:
        self._prometheus, self._config, self._span = prometheus, config, span
        services = defaultdict[Group, list[ScrapedEngine]](list)
        for engine in engines:
            services[tuple(map(engine.label, grouping.group_by))].append(engine)
        self._names = {e: name for own in services.values() for e, name in names_of(own).items()}
        self._listed = {engine: engine.listed for engine in engines}
        self._at_once = max(Counter(i for listed in self._listed.values() for i in listed).values())
        self._groups = {e: grouping.labels(e.label, self._names[e]) for e in engines}
        self._selector = config.monitoring.selector
        self._interval = scrape_interval(prometheus, self._selector, span.survey, engines)
        self.notes: list[str] = []
        self.problem = ""  # why an engine could not be read

    def read(self, slices: int, on_progress: Callable[[float], None]) -> dict[LabelSet, Observed]:
        span, own = self._span, self._grids(slices)
        earlier = Grid(span.start_ms, span.earlier_ms // EARLIER_INSTANTS, EARLIER_INSTANTS + 1)
        windows, replicas = self._replay(self._groups, [earlier, *own], span, on_progress)
        self.notes = [self._source_note(own), *self.notes, *self._unread(replicas)]
        self.notes += self._in_gaps(replicas.values())
        return {
            labels: with_peaks(self._observed(window), partial(self._reread, labels))
            for labels, window in windows.items()
        }

    def _reread(self, labels: LabelSet, pool: Pool, span: Span) -> Window:
        group = [engine for engine, of in self._groups.items() if of == labels]
        # An engine that names no model in its series gets a name when it is read.
        engines = [e for e in group if any(pool.model in c.models for c in e.copies)] or group
        length_ms, most = span.end_ms - span.start_ms, SCRAPES / 4 / self._at_once
        step_ms = resolution.affordable_step(length_ms, self._interval * 1000, most)
        grid = Grid(span.end_ms, step_ms, length_ms // step_ms + 1)
        return self._replay(engines, [grid], span, lambda _: None)[0][labels]

    def _replay(
        self,
        engines: Collection[ScrapedEngine],
        grids: Sequence[Grid],
        span: Span,
        on_progress: Callable[[float], None],
    ) -> tuple[dict[LabelSet, Window], dict[ScrapedEngine, SparsePolls]]:
        edges, groups = resolution.edges_of(grids), sorted({self._groups[e] for e in engines})
        histories = {labels: History(edges=edges) for labels in groups}
        monitors = {labels: PastMonitor(self._config, h) for labels, h in histories.items()}
        replicas = dict[ScrapedEngine, SparsePolls]()
        # The config's engines are not the fleet's, so their `model` would lump all models together.
        alike = replace(alike_engine(self._config), model=None, serving_role=None)
        scrapes = PastScrapes(self._prometheus, self._selector, self._interval, grids[0].time(0))
        done, instants = 0, len(edges) - 1
        most_groups = groups_for(instants * self._at_once)
        for grid, there in self._parts(engines, grids, scrapes):
            for engine, poll in scrapes.polls(there, grid):
                if engine not in replicas:
                    named = replace(alike, name=self._names[engine])
                    monitor = monitors[self._groups[engine]]
                    replicas[engine] = SparsePolls(named, monitor, most_groups)
                replicas[engine].take(poll, grid.step)
            for history in histories.values():
                history.pack()
            done += grid.points
            on_progress(done / instants)
        for replica in replicas.values():
            replica.finish()
        last = [engine for engine, at in scrapes.listed_at.items() if at == edges[-1]]
        windows = {}
        for labels, monitor in monitors.items():
            window = as_scraped(monitor.window(span.start_ms / 1000 + 0.001))
            names = {self._names[engine] for engine in last if self._groups[engine] == labels}
            statuses = {name: s for name, s in window.engines.items() if name in names}
            windows[labels] = replace(window, engines=statuses)
        return windows, replicas

    def _observed(self, window: Window) -> Observed:
        report = window.report()
        models = [
            with_coverage(without_unproven_limits(m), self._coverage(m)) for m in report.models
        ]
        return Observed(replace(report, models=models), {(): window})

    def _coverage(self, model: ModelReport) -> float:
        """A first scrape is only a baseline, but it shows that the engine was there."""
        served = sum(m.watched_seconds - m.outage_seconds for m in model.timeline)
        return (served + self._interval) / self._span.seconds

    def _grids(self, slices: int) -> list[Grid]:
        scrapes = SCRAPES * min(max(slices / MAX_SLICES, 1), 4)
        most = min(max(scrapes / self._at_once, FEWEST_INSTANTS), max(MOST_INSTANTS, slices))
        span, interval_ms = self._span, self._interval * 1000
        step_ms = math.ceil(span.seconds / most / self._interval) * interval_ms
        # Slices of one width suit a comparison, and in a short window they cost no more.
        is_even = span.seconds <= SHORT_SECONDS or slices > MAX_SLICES
        has_every_scrape = step_ms == interval_ms and span.seconds <= DAY / 2
        if has_every_scrape or (is_even and step_ms <= MINUTE_MS):
            return resolution.in_steps(*span, step_ms)
        troubles, notes = resolution.find_troubles(self._prometheus, self._signals(), span, most)
        self.notes += notes
        calm_ms = span.seconds * 1000 / max(most / 3, FEWEST_INSTANTS)
        return resolution.around(
            troubles, span, max(calm_ms, interval_ms), interval_ms, most * 2 / 3
        )

    def _unread(self, replicas: Mapping[ScrapedEngine, SparsePolls]) -> Iterator[str]:
        by_problem = defaultdict[str, list[str]](list)
        for engine, replica in replicas.items():
            status = replica.account.status
            if status and not status.reading and status.problem and status.problem != FAILED:
                by_problem[status.problem].append(self._names[engine])
        for problem, names in by_problem.items():
            more = f" and {counted(len(names) - MOST_NAMED, 'other')}" if names[MOST_NAMED:] else ""
            self.problem = (
                f"the series of {', '.join(names[:MOST_NAMED])}{more} cannot be read: {problem}"
            )
            yield f"Left out, as {self.problem}."

    def _in_gaps(self, replicas: Iterable[SparsePolls]) -> Iterator[str]:
        """An incident can lie in a gap, and the counters on either side show that."""
        start = self._span.start_ms / 1000
        gaps = [tokens for replica in replicas for end, tokens in replica.in_gaps if end > start]
        if requests := sum(tokens.count for tokens in gaps):
            mean = duration(max(sum(tokens.total for tokens in gaps), 0) / requests)
            yield (
                f"Left out {counted(requests, 'request')} from gaps of over five minutes in the "
                f"series, since they cannot be dated. Their mean TTFT was {mean}."
            )

    def _signals(self) -> Iterator[Signal]:
        budgets = {self._config.budgets_for(e.model).unsized.ttft for e in self._groups}
        for family in sorted({copy.family for engine in self._groups for copy in engine.copies}):
            yield silence_signal(self._config.monitoring, family.histogram, self._interval)
            yield histogram_signal(
                self._prometheus,
                self._config.monitoring,
                self._span.survey,
                family.histogram,
                [budget / family.unit for budget in budgets],
                self._interval,
            )

    def _parts(
        self, engines: Collection[ScrapedEngine], grids: Sequence[Grid], scrapes: PastScrapes
    ) -> Iterator[tuple[Grid, list[ScrapedEngine]]]:
        """As much as one query should ask for, with the engines that were there."""
        survey = self._span.survey
        for grid in grids:
            first = 0
            while first < grid.points:
                part = grid.part(first, scrapes.points_at_once(len(engines)))
                ends = part.time(-1) - self._interval, part.last_ms / 1000
                low, high = (math.floor((at - survey.time(-1)) / survey.step) for at in ends)
                there = set(range(low - 1, high + 1))
                yield part, [engine for engine in engines if self._listed[engine] & there]
                first += part.points

    def _source_note(self, grids: Sequence[Grid]) -> str:
        how = f"scraped every {duration(self._interval)}"
        if (longest := max(grid.step for grid in grids)) > max(self._interval, 60):
            how += f" and read every {duration(longest)} or less, more often around incidents"
        elif longest > self._interval:
            how += f" and read every {duration(longest)}"
        return (
            f"This is from the engines' own series, {how}. A sidecar (`ttft serve`) reads them "
            "every second: it would narrow the estimates, see short queues and stalls, name more "
            "causes, time cold starts, and alert with the phase and the cause."
        )
