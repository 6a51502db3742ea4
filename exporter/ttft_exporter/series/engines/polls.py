"""Rebuilds engines' scrapes from range queries, a few hundred thousand samples at a time."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from http import HTTPStatus

from ttft_exporter.model.readings import Poll
from ttft_exporter.model.sums import Sums
from ttft_exporter.series.engines.families import ENGINE_LABELS, UP
from ttft_exporter.series.engines.targets import ScrapedEngine, ScrapeTarget, TargetIndex
from ttft_exporter.series.promql import selecting
from ttft_exporter.series.resolution import in_parts
from ttft_exporter.sources.prometheus import Grid, Prometheus, SeriesValues

# A hundredth of what a default Prometheus allows a query, and about 60 MiB once it is parsed.
SAMPLES_PER_QUERY = 300_000
ENGINES_PER_QUERY = 25
FIRST_GUESS_SERIES = 1000  # of an engine
# When an engine came, went or restarted between two instants.
CLOSER_POINTS, MOST_CHANGES = 1000, 8
FAILED = "Prometheus could not scrape it"

_Polls = dict[ScrapeTarget, dict[int, Poll]]  # by place on the grid
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class PastScrapes:
    def __init__(self, prometheus: Prometheus, selector: str, interval: int, since: float) -> None:
        self._prometheus, self._selector, self._interval_ms = prometheus, selector, interval * 1000
        self._series_each: float | None = None
        self._last: dict[ScrapedEngine, tuple[ScrapeTarget, Poll]] = {}
        self._answered: dict[ScrapedEngine, bool] = {}  # at the last instant
        self._since = since
        self.listed_at: dict[ScrapedEngine, float] = {}

    def points_at_once(self, engines: int) -> int:
        series = (self._series_each or FIRST_GUESS_SERIES) * min(engines, ENGINES_PER_QUERY)
        return max(int(SAMPLES_PER_QUERY / max(series, 1)), 1)

    def polls(
        self, engines: Sequence[ScrapedEngine], grid: Grid
    ) -> Iterator[tuple[ScrapedEngine, Poll]]:
        """Each engine's in order. Grids must come in order too."""
        is_coarse = grid.step_ms > 1.5 * self._interval_ms
        for first in range(0, len(engines), ENGINES_PER_QUERY):
            some = engines[first : first + ENGINES_PER_QUERY]
            targets = [copy for engine in some for copy in engine.copies]
            found = self._fetch(targets, grid)
            resets = self._resets(targets, grid) if is_coarse else set()
            for engine, index in itertools.product(some, range(grid.points)):
                here = _at(found, engine, index)
                answers = any(poll.status for poll in here.values())
                has_changed = self._answered.get(engine, False) != answers
                self._answered[engine] = answers
                if here:
                    self.listed_at[engine] = grid.time(index)
                has_changed |= any((copy, index) in resets for copy in engine.copies)
                if is_coarse and has_changed and grid.time(index) > self._since:
                    for poll in self._between(engine, grid.part(index, 1)):
                        yield engine, poll
                if newest := self._next(engine, here):
                    yield engine, newest

    def _next(self, engine: ScrapedEngine, here: Mapping[ScrapeTarget, Poll]) -> Poll | None:
        """Stays with one copy while it has new scrapes. A query repeats the last for 5 minutes."""
        copy, last = self._last.get(engine, (None, Poll(-math.inf, None)))
        has_answer = any(poll.status for poll in here.values())
        new = [
            c for c, poll in here.items() if poll.at > last.at and bool(poll.status) == has_answer
        ]
        if not new:
            return None
        copy = copy if copy and copy in new else new[0]
        self._last[engine] = copy, here[copy]
        return here[copy]

    def _between(self, engine: ScrapedEngine, step: Grid) -> Iterator[Poll]:
        """The scrapes on both sides of each start, end or restart within one step."""
        longest = max(self._interval_ms, step.step_ms / CLOSER_POINTS)
        grid = in_parts(step.last_ms - step.step_ms, step.last_ms, longest)
        grid = Grid(grid.last_ms, grid.step_ms, grid.points + 1)
        changes = set[int]()
        for copy in engine.copies:
            counts = Sums[int]()
            for _, _, values in self._ask(f"{copy.family.counter}{{%s}}", [copy], grid):
                counts.merge({index: float(value) for index, value in values})
            for index in range(1, grid.points):
                before, now = counts.get(index - 1), counts.get(index)
                if (before is None) != (now is None) or (now or 0) < (before or 0):
                    changes.add(index)
        for index in sorted(changes)[:MOST_CHANGES]:
            found = self._fetch(engine.copies, grid.part(index - 1, 2))
            yield from filter(None, (self._next(engine, _at(found, engine, i)) for i in (0, 1)))

    def _resets(self, targets: Sequence[ScrapeTarget], grid: Grid) -> set[tuple[ScrapeTarget, int]]:
        """Also where an engine came and went unseen: it has samples, but none at the instant."""
        found, width = set[tuple[ScrapeTarget, int]](), f"[{grid.step_ms + self._interval_ms}ms]"
        for counter, own in _by_counter(targets).items():
            resets, now = f"resets({counter}{{%s}}{width})", f"{counter}{{%s}}"
            for target, _, values in self._ask(
                f"{resets} > 0 or ({resets} unless {now})", own, grid
            ):
                found |= {(target, index) for index, _ in values}
        return found

    def _fetch(self, targets: Sequence[ScrapeTarget], grid: Grid) -> _Polls:
        polls: _Polls = defaultdict(dict)
        for counter, own in _by_counter(targets).items():
            series = defaultdict[ScrapeTarget, list[tuple[str, SeriesValues]]](list)
            names = f'{{__name__=~"{own[0].family.names}|{UP}", %s}}'
            for target, labels, values in self._ask(names, own, grid):
                if labels.get("__name__") != UP:
                    series[target].append((_head(labels, target), values))
                    continue
                for index in (index for index, value in values if not float(value)):
                    failed = Poll(math.floor(grid.time(index)), None, error=FAILED, refused=True)
                    polls[target][index] = failed
            self._series_each = max([self._series_each or 0, *map(len, series.values())])
            times = defaultdict[ScrapeTarget, dict[int, float]](dict)
            for target, _, values in self._ask(f"timestamp({counter}{{%s}})", own, grid):
                for index, value in values:
                    times[target][index] = max(times[target].get(index, 0), float(value))
            for target, scraped_at in times.items():
                bodies = _bodies(series.pop(target, []), grid.points)
                for index, at in scraped_at.items():
                    # Whole seconds, or a scrape that is a little late would look like a gap.
                    poll = Poll(math.floor(at), HTTPStatus.OK, bodies[index])
                    polls[target].setdefault(index, poll)
        return polls

    def _ask(
        self, query: str, targets: Sequence[ScrapeTarget], grid: Grid
    ) -> Iterator[tuple[ScrapeTarget, Mapping[str, str], SeriesValues]]:
        """Matchers for these targets take the place of each %s."""
        index, seen = TargetIndex(targets), set[frozenset[tuple[str, str]]]()
        matchers = index.matchers()
        for matcher in matchers:
            narrowed = query.replace("%s", ", ".join(filter(None, (matcher, self._selector))))
            for labels, values in self._prometheus.series(narrowed, grid):
                if matchers[1:]:
                    if (key := frozenset(labels.items())) in seen:
                        continue
                    seen.add(key)
                if target := index.owner(labels):
                    yield target, labels, values


def _at(found: _Polls, engine: ScrapedEngine, index: int) -> dict[ScrapeTarget, Poll]:
    return {copy: found[copy][index] for copy in engine.copies if index in found[copy]}


def _by_counter(targets: Iterable[ScrapeTarget]) -> dict[str, list[ScrapeTarget]]:
    by_counter = defaultdict(list)
    for target in targets:
        by_counter[target.family.counter].append(target)
    return by_counter


def _head(labels: Mapping[str, str], target: ScrapeTarget) -> str:
    """A line of the scrape up to its value, as the engine wrote it."""
    own = {n: v for n, v in labels.items() if n not in target.labels or n in ENGINE_LABELS}
    for name in own.keys() & target.labels.keys():  # Prometheus renames the engine's in a clash
        own[name] = own.pop(f"exported_{name}", own[name])
    name = own.pop("__name__", "")
    pairs = (f'{n}="{v.translate(_ESCAPES)}"' for n, v in sorted(own.items()) if n.isidentifier())
    return f"{selecting(name, *pairs)} "


def _bodies(series: list[tuple[str, SeriesValues]], points: int) -> list[str]:
    lines: list[list[str]] = [[] for _ in range(points)]
    for head, values in sorted(series, key=lambda pair: pair[0]):
        for index, value in values:
            lines[index].append(head + value)
    return ["\n".join([*own, ""]) for own in lines]
