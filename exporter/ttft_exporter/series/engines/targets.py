"""Finds the engines that Prometheus scraped in a window, and which series are of the same one."""

import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ttft_exporter.model.sums import Sums
from ttft_exporter.series.engines.families import ENGINE_LABELS, FAMILIES, UP, Family
from ttft_exporter.series.promql import one_of, selecting
from ttft_exporter.sources.prometheus import Grid, Prometheus

# As Kubernetes's scrape configs and OpenTelemetry's collector name them.
PODS = ("pod", "exported_pod", "kubernetes_pod_name", "pod_name", "k8s_pod_name")
ADDRESSES = ("instance", "exported_instance", "service_instance_id")
PLACES = ("cluster", "namespace")
USUAL_INTERVAL, LONGEST_INTERVAL = 15, 300
TOGETHER = 3  # instants of a survey; fewer can be one pod that takes the place of another

Pairs = frozenset[tuple[str, str]]


@dataclass(eq=False, slots=True)
class ScrapeTarget:
    """One engine, as one job of one Prometheus scraped it."""

    labels: Mapping[str, str]  # those that the scrape adds
    family: Family
    models: set[str] = field(default_factory=set)
    counts: Sums[int] = field(default_factory=Sums)  # its requests, by place on the survey's grid
    listed: set[int] = field(default_factory=set)  # where it was scraped, with or without success

    @property
    def address(self) -> tuple[str, str]:
        """The label that best narrows a query to it. Its value is empty if it has none."""
        name = next((n for n in (*ADDRESSES, *PODS) if n in self.labels), ADDRESSES[0])
        return name, self.labels.get(name, "")


@dataclass(eq=False, slots=True)
class ScrapedEngine:
    copies: list[ScrapeTarget]  # from an HA pair, two jobs, or a change of labels

    def label(self, name: str) -> str:
        return next((c.labels[name] for c in self.copies if name in c.labels), "")

    @property
    def model(self) -> str:
        return min(model for copy in self.copies for model in copy.models)

    @property
    def pod(self) -> str:
        return next(filter(None, map(self.label, reversed(PODS))), "")

    @property
    def answered(self) -> set[int]:
        return set[int]().union(*(copy.counts for copy in self.copies))

    @property
    def listed(self) -> set[int]:
        return set[int]().union(*(copy.listed for copy in self.copies))


class TargetIndex:
    """Tells whose a series is."""

    def __init__(self, targets: Iterable[ScrapeTarget]) -> None:
        self._at = defaultdict[tuple[str, str], list[ScrapeTarget]](list)
        for target in sorted(targets, key=lambda target: -len(target.labels)):
            self._at[target.address].append(target)
        self._names = sorted({name for name, _ in self._at})

    def owner(self, labels: Mapping[str, str]) -> ScrapeTarget | None:
        for name in self._names:
            for target in self._at.get((name, labels.get(name, "")), ()):
                if target.labels.items() <= labels.items():
                    return target
        return None

    def matchers(self) -> list[str]:
        """One for each query that it takes. Every target in a cluster has some of the names."""
        return [one_of(name, (v for n, v in self._at if n == name)) for name in self._names]


def find_engines(
    prometheus: Prometheus,
    selector: str,
    survey: Grid,
    apart: Sequence[str],
    kinds: Sequence[Family] = FAMILIES,
) -> list[ScrapedEngine]:
    """Series that differ in a label of `apart` are never taken for copies."""
    families, width = {family.counter: family for family in kinds}, f"[{survey.step_ms}ms]"
    counters = selecting("", one_of("__name__", families), selector)
    found = prometheus.series(f"last_over_time({counters}{width})", survey)
    found = [(labels, values) for labels, values in found if labels.get("__name__") in families]
    found.sort(key=lambda series: kinds.index(families[series[0]["__name__"]]))
    scraped = _scraped(prometheus, selector, survey, [labels for labels, _ in found])
    targets: dict[Pairs, ScrapeTarget] = {}
    for labels, values in found:
        own, listed = _target_labels(labels, scraped)
        family = families[labels["__name__"]]
        target = targets.setdefault(frozenset(own.items()), ScrapeTarget(own, family))
        if target.family is family:
            names = ("exported_model_name", "model_name", "model")
            target.models.add(next(filter(None, map(labels.get, names)), ""))
            target.counts.merge({index: float(value) for index, value in values})
            target.listed |= {*listed, *target.counts}
    return _without_copies(targets.values(), apart)


def labels_of_copies(engines: Iterable[ScrapedEngine]) -> set[str]:
    """Those that only tell who scraped a target, as an HA pair's does."""
    return {
        name
        for engine in engines
        for one, other in itertools.combinations(engine.copies, 2)
        if len(one.counts.keys() & other.counts.keys()) >= min(len(engine.answered), TOGETHER)
        for name, _ in one.labels.items() ^ other.labels.items()
    }


def scrape_interval(
    prometheus: Prometheus, selector: str, survey: Grid, engines: Sequence[ScrapedEngine]
) -> int:
    """The shortest of any job, in seconds."""
    targets = sorted((c for e in engines for c in e.copies), key=lambda c: len(c.counts))
    intervals = []
    for target in {target.labels.get("job"): target for target in targets}.values():
        name, value = target.address
        series = selecting(target.family.counter, one_of(name, [value]), selector)
        middle = survey.part(statistics.median_high(target.counts), 1).last_ms
        seconds = Grid(middle + LONGEST_INTERVAL * 1000, 1000, 3 * LONGEST_INTERVAL)
        for _, values in prometheus.series(f"timestamp({series})", seconds):
            times = sorted({float(at) for _, at in values})
            if gaps := [later - earlier for earlier, later in itertools.pairwise(times)]:
                intervals.append(statistics.median_low(gaps))
    return max(round(min(intervals, default=USUAL_INTERVAL)), 1)


def names_of(engines: Sequence[ScrapedEngine]) -> dict[ScrapedEngine, str]:
    """Each by its pod, or else by as much more as tells it from the others."""
    names = {e: e.pod or e.copies[0].address[1] or e.label("job") or "engine" for e in engines}
    for label in (*ADDRESSES, *PLACES, *sorted({n for e in engines for n in e.copies[0].labels})):
        values = defaultdict[str, set[str]](set)
        for engine, name in names.items():
            values[name].add(engine.label(label))
        for engine, name in names.items():
            if len(values[name]) > 1:
                names[engine] = f"{name}/{engine.label(label)}"
    return names


def _scraped(
    prometheus: Prometheus, selector: str, survey: Grid, found: Sequence[Mapping[str, str]]
) -> dict[str, list[ScrapeTarget]]:
    """By instance. `up` has the scrape's labels and no others."""
    scraped = defaultdict[str, list[ScrapeTarget]](list)
    if instances := {labels["instance"] for labels in found if "instance" in labels}:
        series = selecting(UP, one_of("instance", instances), selector)
        for labels, values in prometheus.series(
            f"count_over_time({series}[{survey.step_ms}ms])", survey
        ):
            listed = {index for index, count in values if float(count)}
            target = ScrapeTarget(labels, FAMILIES[0], listed=listed)
            scraped[labels.get("instance", "")].append(target)
    return scraped


def _target_labels(
    labels: Mapping[str, str], scraped: Mapping[str, list[ScrapeTarget]]
) -> tuple[Mapping[str, str], set[int]]:
    """And when it was scraped. Series that were pushed have no `up` to tell either."""
    ups = [
        t for t in scraped.get(labels.get("instance", ""), ()) if t.labels.items() <= labels.items()
    ]
    if not ups:
        return {name: value for name, value in labels.items() if name not in ENGINE_LABELS}, set()
    up = max(ups, key=lambda target: len(target.labels))
    # A collector or a federation shows many engines as one target.
    named = {name: labels[name] for name in (*PODS, *ADDRESSES, *PLACES) if name in labels}
    return {**up.labels, **named}, up.listed if named.items() <= up.labels.items() else set()


def _without_copies(targets: Iterable[ScrapeTarget], apart: Sequence[str]) -> list[ScrapedEngine]:
    at = defaultdict[tuple[str, ...], list[ScrapedEngine]](list)
    for target in targets:
        here = at[target.address[1], *(target.labels.get(name, "") for name in apart)]
        same = (e for e in here if all(_is_copy(target, copy) for copy in e.copies))
        if engine := next(same, None):
            engine.copies.append(target)
        else:
            here.append(ScrapedEngine([target]))
    return [engine for here in at.values() for engine in here]


def _is_copy(one: ScrapeTarget, other: ScrapeTarget) -> bool:
    """An HA pair's label can have any name, so the counts decide: they rise in step."""
    shared = one.labels.keys() & other.labels.keys() & {*PODS, *ADDRESSES, *PLACES}
    if one.models != other.models or any(one.labels[n] != other.labels[n] for n in shared):
        return False
    votes = Counter[bool]()
    for index in one.counts.keys() & other.counts.keys():
        if index - 1 in one.counts and index + 1 in one.counts:
            votes[one.counts[index - 1] <= other.counts[index] <= one.counts[index + 1]] += 1
    return votes[True] >= votes[False]
