"""Fetches what the sidecars exported over a window. It needs no recording rule.

A counter's rise in a slice is the difference of its samples, which is exact. Where a series resets
or begins, increase() is used, which can be off by one scrape. Counts in a gap longer than a slice
and BRIDGE_MS are lost. A stall or a queue between two samples of a gauge leaves no evidence, which
is why the sidecars' own verdicts are read too.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.model.status import State
from ttft_exporter.series.grids import Grids
from ttft_exporter.series.grouping import Group
from ttft_exporter.series.promql import selecting
from ttft_exporter.series.read_gauges import BUDGETS, LOAD
from ttft_exporter.series.read_tallies import BY_POOL, BY_REPLICA
from ttft_exporter.series.resolution import DAY_MS, MINUTE_MS
from ttft_exporter.series.view import REPLICA, Name, View
from ttft_exporter.sources.prometheus import Grid, Prometheus

# A counter is followed across a gap in its samples of at least this long.
BRIDGE_MS = 300_000

# fmt: off
_STARTS = (
    c.COLD_STARTS, c.LAST_COLD_START, c.READY_AT, c.LAST_COLD_START_ESTIMATED,
    c.LAST_COLD_START_STEP, c.COLD_START_PENALTY,
)
# fmt: on

_Views = defaultdict[tuple[float, float], View]  # by instant, and the seconds that it stands for


class GroupSeries:
    def __init__(self) -> None:
        self.added = _Views(View)  # by slice
        self.settings = _Views(View)  # last seen in each slice
        self.troubles = _Views(View)  # by instant, when any
        self.coverage = _Views(View)  # by instant
        self.at_end = _Views(View)  # at one instant
        self.verdicts = _Views(View)

    def leave_out(self, models: Collection[str]) -> None:
        """What their engines' sidecars counted. Probes of them stay."""
        for views in vars(self).values() if models else ():
            for view in views.values():
                view.drop(lambda of: of.get("model_name") in models and _is_of_engines(of))


def _is_of_engines(labels: Mapping[str, str]) -> bool:
    return "serving_role" in labels and labels.get("vantage", "engine") == "engine"


def period_totals(
    prometheus: Prometheus, monitoring: Monitoring, end_ms: int
) -> defaultdict[Group, View]:
    """Requests and breaches in the error budget's period, up to the end of the window."""
    groups = defaultdict[Group, View](View)
    for name, query in _Queries(monitoring, round(monitoring.period_days * DAY_MS)).judged():
        for labels, _, value in prometheus.ask(query, Grid(end_ms, MINUTE_MS, 1)):
            group = tuple(labels.get(label, "") for label in monitoring.group_by)
            groups[group].add(name, labels, value)
    return groups


def fetch(
    prometheus: Prometheus,
    monitoring: Monitoring,
    grids: Grids,
    on_progress: Callable[[float], None],
    copied_by: Collection[str] = (),
) -> dict[Group, GroupSeries]:
    """`copied_by`: series that differ only in these labels are of one sidecar, and count once."""
    groups, end_ms = defaultdict[Group, GroupSeries](GroupSeries), grids.own[-1].last_ms
    whole = Grid(end_ms, end_ms - round(grids.earlier.time(-1) * 1000), 1)
    if not prometheus.ask(_Queries(monitoring, whole.step_ms).any_sidecar(), whole):
        return {}
    parts = {
        "added": (_Queries.increases, grids.slices),
        "settings": (_Queries.settings, grids.slices),
        "troubles": (_Queries.troubles, grids.instants),
        "coverage": (_Queries.coverage, grids.instants),
        "at_end": (_Queries.at_end, [Grid(end_ms, MINUTE_MS, 1)]),
        "verdicts": (_Queries.verdicts, [grids.verdicts]),
    }
    asks = [
        (part, name, query, grid)
        for part, (queries, own) in parts.items()
        for grid in own
        for name, query in (
            queries(_Queries(monitoring, grid.step_ms, copied_by)) if grid.points else ()
        )
    ]
    for done, (part, name, query, grid) in enumerate(asks, 1):
        steps = grid.steps()
        for labels, values in prometheus.series(query, grid):
            for group in _groups_of(labels, monitoring.group_by, groups):
                views = getattr(groups[group], part)
                for index, value in values:
                    views[steps[index]].add(name, labels, float(value))
        on_progress(done / len(asks))
    return dict(sorted(groups.items()))


def _groups_of(
    labels: Mapping[str, str], group_by: Sequence[str], known: Iterable[Group]
) -> list[Group]:
    own = tuple(labels.get(label, "") for label in group_by)
    if "target" in labels or "target" not in group_by:
        return [own]
    at = group_by.index("target")  # a sidecar's budgets are those of all its targets
    return [group for group in known if (*group[:at], "", *group[at + 1 :]) == own]


class _Queries:
    def __init__(
        self, monitoring: Monitoring, width_ms: int, copied_by: Collection[str] = ()
    ) -> None:
        self._monitoring, self._width, self._copied_by = monitoring, width_ms, copied_by
        self._same_replica = f"on ({', '.join(dict.fromkeys((*monitoring.group_by, *REPLICA)))})"

    def any_sidecar(self) -> str:
        return f"count(count_over_time({self._series(c.BUDGET_REQUESTS)}[{self._width}ms]))"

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
        capacity = c.CAPACITY, c.CAPACITY_BOUND, c.CAPACITY_INFO
        for metric in (*LOAD, c.LONGEST_WAIT, c.STATE, c.ENGINE_INFO, c.BUCKET_ADVICE, *capacity):
            yield metric, self._series(metric)

    def _increase(self, name: Name) -> str:
        """A difference is exact. increase() extrapolates, so it is kept for resets and starts."""
        series, width = self._series(name), f"{self._width}ms"
        last, before, resets, increase = (
            self._once(query)
            for query in (
                f"last_over_time({series}[{width}])",
                f"last_over_time({series}[{max(self._width, BRIDGE_MS)}ms] offset {width})",
                f"resets({series}[{width}])",
                f"increase({series}[{width}])",
            )
        )
        return f"(({last} - {before} >= 0) unless ({resets} > 0)) or {increase}"

    def _once(self, query: str) -> str:
        """Of a counter's copies the largest is the newest, so each fills the other's gaps."""
        labels = ", ".join(sorted(self._copied_by))
        return f"max without ({labels}) ({query})" if labels else query

    def _in_state(self, states: Iterable[State]) -> str:
        return self._series(c.STATE, f'state=~"{"|".join(states)}"') + " == 1"

    def _series(self, name: Name, matcher: str = "") -> str:
        return selecting(name, matcher, self._monitoring.selector)

    def _by(self, operator: str, labels: Iterable[str], query: str) -> str:
        kept = dict.fromkeys((*self._monitoring.group_by, *labels))
        return f"{operator} by ({', '.join(kept)}) ({query})"


def _counters(metric: c.Metric) -> list[str]:
    return [f"{metric}_sum", f"{metric}_count"] if metric.kind == "histogram" else [metric.name]
