"""Fetches what the sidecars exported over a window. It needs no recording rule."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.model.status import State
from ttft_exporter.series.read_gauges import BUDGETS, LOAD
from ttft_exporter.series.read_tallies import BY_POOL, BY_REPLICA
from ttft_exporter.series.verdicts import WINDOW_SECONDS
from ttft_exporter.series.view import REPLICA, Name, View
from ttft_exporter.sources.prometheus import Grid, Prometheus

MAX_SLICES = 60
EARLIER_SLICES = 30
MIN_SLICE_MS = 60_000
# Gauges are sampled more finely. Prometheus refuses over 11,000 points.
MAX_INSTANTS = 5000
MIN_INSTANT_MS = 15_000
# A counter is followed across a gap in its samples of at least this long.
BRIDGE_MS = 300_000
DAY_MS = 86_400_000

# fmt: off
_STARTS = (
    c.COLD_STARTS, c.LAST_COLD_START, c.READY_AT, c.LAST_COLD_START_ESTIMATED,
    c.LAST_COLD_START_STEP, c.COLD_START_PENALTY,
)
# fmt: on

Group = tuple[str, ...]  # the values of `group_by`


@dataclass(frozen=True, slots=True)
class Grids:
    slices: Grid  # the end of each; the first EARLIER_SLICES are before the window
    instants: Grid  # over the window alone

    @classmethod
    def over(cls, start: float, end: float, most: int = MAX_SLICES) -> "Grids":
        last, length = round(end * 1000), round((end - start) * 1000)
        slices = max(min(length // MIN_SLICE_MS, most, MAX_INSTANTS), 1)
        width = length // slices
        each = max(min(width // MIN_INSTANT_MS, MAX_INSTANTS // slices), 1)
        return cls(
            Grid(last, width, EARLIER_SLICES + slices), Grid(last, width // each, slices * each)
        )

    @property
    def verdicts(self) -> Grid:
        """The ends of verdicts whose windows follow one another, within this one."""
        length = self.instants.points * self.instants.step_ms
        step = max(WINDOW_SECONDS * 1000, length // MAX_INSTANTS)
        return Grid(self.slices.last_ms, step, round(length / 1000) * 1000 // step)


class GroupSeries:
    def __init__(self) -> None:
        self.added = defaultdict[int, View](View)  # by slice
        self.settings = defaultdict[int, View](View)  # last seen in each slice
        self.troubles = defaultdict[int, View](View)  # by instant, when any
        self.coverage = defaultdict[int, View](View)  # by instant
        self.at_end = defaultdict[int, View](View)  # at 0 alone
        self.verdicts = defaultdict[int, View](View)


def period_totals(
    prometheus: Prometheus, monitoring: Monitoring, grids: Grids
) -> defaultdict[Group, View]:
    """Requests and breaches in the error budget's period, up to the end of the window."""
    last, groups = grids.slices.last_ms, defaultdict[Group, View](View)
    whole = Grid(last, round(monitoring.period_days * DAY_MS), 1)
    for name, query in _Queries(monitoring, Grids(whole, whole)).judged():
        for labels, _, value in prometheus.ask(query, Grid(last, MIN_SLICE_MS, 1)):
            group = tuple(labels.get(label, "") for label in monitoring.group_by)
            groups[group].add(name, labels, value)
    return groups


def fetch(prometheus: Prometheus, monitoring: Monitoring, grids: Grids) -> dict[Group, GroupSeries]:
    queries, groups = _Queries(monitoring, grids), defaultdict[Group, GroupSeries](GroupSeries)
    parts = {
        "added": (queries.increases(), grids.slices),
        "settings": (queries.settings(), grids.slices),
        "troubles": (queries.troubles(), grids.instants),
        "coverage": (queries.coverage(), grids.instants),
        "at_end": (queries.at_end(), Grid(grids.slices.last_ms, MIN_SLICE_MS, 1)),
        "verdicts": (queries.verdicts(), grids.verdicts),
    }
    for part, (named_queries, grid) in parts.items():
        for name, query in named_queries if grid.points else ():
            for labels, index, value in prometheus.ask(query, grid):
                group = groups[tuple(labels.get(label, "") for label in monitoring.group_by)]
                getattr(group, part)[index].add(name, labels, value)
            if not groups:  # the first query is for what every sidecar has
                return {}
    return dict(sorted(groups.items()))


class _Queries:
    def __init__(self, monitoring: Monitoring, grids: Grids) -> None:
        self._monitoring, self._width = monitoring, grids.slices.step_ms
        self._same_replica = f"on ({', '.join((*monitoring.group_by, *REPLICA))})"

    def increases(self) -> Iterator[tuple[Name, str]]:
        for metric in (*BY_REPLICA, *BY_POOL):
            of_pool = [label for label in metric.labels if label != "target"]
            labels = [*of_pool, *REPLICA] if metric in BY_REPLICA else of_pool
            for name in _counters(metric):
                yield name, self._by("sum", labels, self._increase(name))
        for metric, kept in ((c.FIRST_TOKEN, c.MODEL[1:]), (c.PROBE_FIRST_TOKEN, c.PROBE)):
            name = f"{metric}_bucket"
            yield name, self._by("sum", (*kept, "le"), self._increase(name))

    def judged(self) -> Iterator[tuple[Name, str]]:
        for metric in (c.BUDGET_REQUESTS, c.BREACHES):
            rise = f"increase({self._series(metric)}[{self._width}ms])"
            yield metric, self._by("sum", metric.labels, rise)

    def settings(self) -> Iterator[tuple[Name, str]]:
        for metric in (*BUDGETS, *_STARTS, c.ENGINE_INFO):
            last = f"last_over_time({self._series(metric)}[{self._width}ms])"
            yield metric, self._by("max", (*metric.labels, "instance"), last)

    def troubles(self) -> Iterator[tuple[Name, str]]:
        queueing = f"{self._same_replica} ({self._series(c.WAITING)} > 0)"
        for metric in LOAD:
            yield metric, f"{self._series(metric)} and {queueing}"
        yield c.STATE, self._in_state(state for state in State if state is not State.READY)

    def coverage(self) -> Iterator[tuple[Name, str]]:
        """For each pool, the share of its replicas that were read or had nothing to read."""
        seen = self._in_state(s for s in State if s not in (State.DOWN, State.UNREADABLE))
        info, pool = self._series(c.ENGINE_INFO), c.MODEL[1:]
        read = self._by("count", pool, f"{info} and {self._same_replica} ({seen})")
        yield c.ENGINE_INFO, f"{read} / {self._by('count', pool, info)}"
        probes = self._by("max", c.PROBE[:2], f"{self._series(c.PROBE_REQUESTS)} >= bool 0")
        yield c.PROBE_REQUESTS, probes

    def verdicts(self) -> Iterator[tuple[Name, str]]:
        guilty = self._series(c.VERDICT, 'vantage="engine", advice!=""')
        yield c.VERDICT, self._by("sum", (*c.MODEL[1:], "phase", "cause", "advice"), guilty)

    def at_end(self) -> Iterator[tuple[Name, str]]:
        for metric in (*LOAD, c.LONGEST_WAIT, c.STATE, c.ENGINE_INFO, c.BUCKET_ADVICE):
            yield metric, self._series(metric)

    def _increase(self, name: Name) -> str:
        """A difference is exact. increase() extrapolates, so it is kept for resets and starts."""
        series, width = self._series(name), f"{self._width}ms"
        last = f"last_over_time({series}[{width}])"
        before = f"last_over_time({series}[{max(self._width, BRIDGE_MS)}ms] offset {width})"
        rise = f"({last} - {before} >= 0) unless (resets({series}[{width}]) > 0)"
        return f"({rise}) or increase({series}[{width}])"

    def _in_state(self, states: Iterable[State]) -> str:
        return self._series(c.STATE, f'state=~"{"|".join(states)}"') + " == 1"

    def _series(self, name: Name, matcher: str = "") -> str:
        matchers = ", ".join(filter(None, (matcher, self._monitoring.selector)))
        return f"{name}{{{matchers}}}" if matchers else str(name)

    def _by(self, operator: str, labels: Iterable[str], query: str) -> str:
        return f"{operator} by ({', '.join((*self._monitoring.group_by, *labels))}) ({query})"


def _counters(metric: c.Metric) -> list[str]:
    return [f"{metric}_sum", f"{metric}_count"] if metric.kind == "histogram" else [metric.name]
