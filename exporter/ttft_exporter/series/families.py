"""One scrape's metrics, which prometheus_client writes in Prometheus's format or OpenMetrics."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from prometheus_client import PROCESS_COLLECTOR, core, generate_latest
from prometheus_client.openmetrics import exposition
from prometheus_client.utils import floatToGoString

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.tally import Exemplar, Ladder

Labels = Sequence[str]
_END = b"# EOF\n"  # of OpenMetrics
_FAMILIES = {"counter": core.CounterMetricFamily, "gauge": core.GaugeMetricFamily}
_bucket_label = cache(floatToGoString)  # 1.0, never 1: that is how Prometheus 3 stores it
# Both encoders check the same few names again for each sample, which is a third of their time.
exposition.escape_label_name = cache(exposition.escape_label_name)
exposition.escape_metric_name = cache(exposition.escape_metric_name)


class _Histogram(NamedTuple):
    bounds: tuple[float, ...]
    counts: Mapping[int, float]
    total: float
    exemplars: Mapping[int, Exemplar]


class _Alone(NamedTuple):
    family: core.Metric

    def collect(self) -> list[core.Metric]:
        return [self.family]


class Families:
    """A value of None is unknown and makes no series. Adding only copies, so it is quick."""

    def __init__(self) -> None:
        # By the metric's name, whose hash is cached, unlike the metric's own.
        self._values: dict[str, list[tuple[Labels, float]]] = defaultdict(list)
        self._histograms: dict[str, list[tuple[Labels, _Histogram]]] = defaultdict(list)
        self._process: list[core.Metric] = []

    def add(self, metric: c.Metric, labels: Labels, value: float | None) -> None:
        if value is not None:
            self._values[metric.name].append((tuple(labels), value))

    def add_histogram(
        self, metric: c.Metric, labels: Labels, bounds: Sequence[float], ladder: Ladder
    ) -> None:
        copy = _Histogram(tuple(bounds), dict(ladder.counts), ladder.total, dict(ladder.exemplars))
        self._histograms[metric.name].append((tuple(labels), copy))

    def add_process(self) -> None:
        """The standard `process_*` metrics."""
        self._process = list(PROCESS_COLLECTOR.collect())

    def __iter__(self) -> Iterator[core.Metric]:
        """Each family is built when it is asked for: together they would take much memory."""
        for metric in itertools.chain(*c.SECTIONS.values()):
            if values := self._values.get(metric.name):
                family = _FAMILIES[metric.kind](metric.name, metric.help, labels=metric.labels)
                for labels, value in values:
                    family.add_metric(_encodable(labels), value)
                yield family
            elif histograms := self._histograms.get(metric.name):
                family = core.HistogramMetricFamily(metric.name, metric.help, labels=metric.labels)
                for labels, histogram in histograms:
                    family.add_metric(_encodable(labels), _buckets(histogram), histogram.total)
                yield family
        yield from self._process

    def text(self, openmetrics: bool = False) -> bytes:
        """A family at a time, since an encoder keeps every line until it has them all."""
        write: Callable[[Any], bytes] = (
            exposition.generate_latest if openmetrics else generate_latest
        )
        texts = (write(_Alone(family)) for family in self)
        return b"".join([*(text.removesuffix(_END) for text in texts), _END * openmetrics])


def _buckets(histogram: _Histogram) -> list[Any]:
    exemplars = {
        index: core.Exemplar({"trace_id": seen.trace_id}, seen.value, round(seen.at, 3))
        for index, seen in histogram.exemplars.items()
    }
    buckets, below = [], 0.0
    for index, bound in enumerate(histogram.bounds):
        below += histogram.counts.get(index, 0)
        buckets.append((_bucket_label(bound), below, exemplars.get(index)))
    return buckets


def _encodable(labels: Labels) -> list[str]:
    """A lone surrogate in one model's name would fail the whole scrape."""
    return [str(label).encode(errors="replace").decode() for label in labels]
