"""What an engine's file gives the registry, and the reading of a scrape that they share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.readings import LATEST_TIME, NO_BUCKETS, Histogram, Reading
from ttft_exporter.sources import exposition
from ttft_exporter.sources.exposition import Labels, Parser, Samples, usable

PROCESS_START = "process_start_time_seconds"
# The ends of the paths at which a request is for tokens.
GENERATING = (
    "/completions",
    "/responses",
    "/messages",
    "/generate",
    "/cohere/v2/chat",
)


@dataclass(frozen=True, slots=True)
class Adapter:
    kind: str
    looks_for: str  # in words, for the message about an unknown engine
    mark: str  # text that each of its scrapes has, so that others are not parsed
    read: Callable[[str], Reading | None]  # None: not this engine's scrape
    advise: Callable[[Reading], Iterator[str]]  # what would show more of it
    # With {url} for the receiver, {http_url} for the same with http://, or {address} for host:port.
    spans_flag: str | None = None


def histogram_names(*families: str) -> set[str]:
    return {family + part for family in families for part in ("_bucket", "_sum", "_count")}


def parser_for(prefixes: Sequence[str], names: Iterable[str], *others: str) -> Parser:
    return Parser({*(p + name for name in names for p in prefixes), *others, PROCESS_START})


def under(prefix: str, samples: Samples) -> Samples:
    return {name[len(prefix) :]: v for name, v in samples.items() if name.startswith(prefix)}


def times(samples: Samples, name: str) -> list[float]:
    return [time for time in samples.get(name, {}).values() if 0 < time < LATEST_TIME]


def started_at(samples: Samples) -> float | None:
    starts = times(samples, PROCESS_START)
    return starts[0] if len(starts) == 1 else None


class SampleSet:
    """Some of a scrape's samples. Each figure is added up over them, and None if there is none."""

    def __init__(self, samples: Samples, flawed: set[str] | None = None) -> None:
        self._samples = samples
        self.flawed = set() if flawed is None else flawed

    def __contains__(self, name: str) -> bool:
        return bool(self._samples.get(name) or self._samples.get(f"{name}_count"))

    def flaws(self) -> tuple[str, ...]:
        return tuple(f"{name} is not a usable number" for name in sorted(self.flawed))

    def labels(self, name: str) -> list[dict[str, str]]:
        return [dict(labels) for labels in self._samples.get(name, {})]

    def label_values(self, label: str) -> list[str]:
        every = {labels for family in self._samples.values() for labels in family}
        return sorted({value for labels in every for name, value in labels if name == label})

    def only(self, *families: str) -> "SampleSet":
        names = {*families, *histogram_names(*families)}
        return SampleSet({n: v for n, v in self._samples.items() if n in names}, self.flawed)

    def keep(self, is_kept: Callable[[dict[str, str]], bool]) -> "SampleSet":
        kept = {
            name: {labels: value for labels, value in family.items() if is_kept(dict(labels))}
            for name, family in self._samples.items()
        }
        return SampleSet(kept, self.flawed)

    def where(self, **wanted: str) -> "SampleSet":
        return self.keep(lambda labels: wanted.items() <= labels.items())

    def values(self, name: str) -> list[float]:
        """A family with one bad value is left out whole: a part of it would look like a reset."""
        values = list(self._samples.get(name, {}).values())
        if all(map(usable, values)):
            return values
        self.flawed.add(name)
        return []

    def total(self, name: str) -> float | None:
        return sum(values) if (values := self.values(name)) else None

    def by(self, name: str, label: str) -> dict[str, float]:
        totals: dict[str, float] = {}
        for labels, value in zip(self.labels(name), self.values(name), strict=False):
            totals[labels.get(label, "")] = totals.get(labels.get(label, ""), 0) + value
        return totals

    def timer(self, name: str, unit: float = 1.0) -> Histogram | None:
        """`unit`: the seconds in one of the family's own units."""
        parts = list(exposition.histograms(self._samples, name).values())
        sound = [part for part in parts if part is not None]
        if len(sound) < len(parts):
            self.flawed.add(name)
            return None
        if not sound:
            return None
        whole = reduce(Histogram.plus, sound)
        return Histogram(tuple(b * unit for b in whole.bounds), whole.counts, whole.total * unit)

    def required_timer(self, name: str, unit: float = 1.0) -> Histogram:
        if timer := self.timer(name, unit):
            return timer
        if name in self.flawed:
            raise UnreadableError(f"{name} is NaN or incomplete")
        raise UnreadableError(f"the scrape lacks {name}: it is cut off or filtered")


def mean_only(count: float | None, total: float | None, unit: float = 1.0) -> Histogram | None:
    if count is None or total is None:
        return None
    return Histogram(NO_BUCKETS, (round(count),), total * unit)


def key_of(model: str) -> Labels:
    return (("model_name", model),)
