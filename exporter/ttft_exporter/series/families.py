"""One scrape's metrics, and their text in Prometheus's format or in OpenMetrics.

The text is written here because prometheus_client takes ten times as long over it.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.tally import Exemplar, Ladder

if TYPE_CHECKING:
    import prometheus_client

Labels = Sequence[str]
TEXT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
OPENMETRICS_TYPE = "application/openmetrics-text; version=1.0.0; charset=utf-8"
_NOT_FINITE = {"inf": "+Inf", "-inf": "-Inf", "nan": "NaN"}


class _Histogram(NamedTuple):
    bounds: tuple[float, ...]
    counts: Mapping[int, float]
    total: float
    exemplars: Mapping[int, Exemplar]


class Families:
    """A value of None is unknown and makes no series. Adding only copies, so it is quick."""

    def __init__(self) -> None:
        # By the metric's name, whose hash is cached, unlike the metric's own.
        self._values: dict[str, list[tuple[tuple[str, ...], float]]] = {}
        self._histograms: dict[str, list[tuple[tuple[str, ...], _Histogram]]] = {}

    def __iter__(self) -> Iterator["prometheus_client.Metric"]:
        """As a scraper reads them."""
        from prometheus_client.openmetrics.parser import text_string_to_metric_families

        yield from text_string_to_metric_families(  # type: ignore[no-untyped-call]
            self.text(LabelTexts(), openmetrics=True)
        )

    def add(self, metric: c.Metric, labels: Labels, value: float | None) -> None:
        if value is not None:
            self._values.setdefault(metric.name, []).append((tuple(labels), value))

    def add_histogram(
        self, metric: c.Metric, labels: Labels, bounds: Sequence[float], ladder: Ladder
    ) -> None:
        copy = _Histogram(tuple(bounds), dict(ladder.counts), ladder.total, dict(ladder.exemplars))
        self._histograms.setdefault(metric.name, []).append((tuple(labels), copy))

    def text(self, known: "LabelTexts", *, openmetrics: bool) -> str:
        lines: list[str] = []
        for metric in itertools.chain(*c.SECTIONS.values(), c.PROCESS):
            name, names = metric.name, metric.labels
            if values := self._values.get(name):
                lines.append(_heading(name, metric.kind, metric.help, openmetrics))
                lines += [f"{name}{known[names, row]} {_number(value)}" for row, value in values]
            elif histograms := self._histograms.get(name):
                lines.append(_heading(name, metric.kind, metric.help, openmetrics))
                for row, histogram in histograms:
                    lines += _histogram_lines(name, known[names, row], histogram, openmetrics)
        lines.append("# EOF\n" if openmetrics else "")
        return "\n".join(lines)


_LabelSet = tuple[tuple[str, ...], tuple[str, ...]]  # names and values


class LabelTexts(dict[_LabelSet, str]):
    """Label sets as text. Given the last scrape's, it takes over those that are still in use."""

    def __init__(self, earlier: "LabelTexts | None" = None) -> None:
        super().__init__()
        self._earlier: dict[_LabelSet, str] = dict(earlier) if earlier else {}

    def __missing__(self, labels: _LabelSet) -> str:
        if (text := self._earlier.get(labels)) is None:
            pairs = ",".join(f'{n}="{_escaped(str(v))}"' for n, v in zip(*labels, strict=True))
            text = f"{{{pairs}}}" if pairs else ""
        self[labels] = text
        return text


def _histogram_lines(name: str, labels: str, histogram: _Histogram, exemplars: bool) -> list[str]:
    start = f"{name}_bucket{labels[:-1]}," if labels else f"{name}_bucket{{"
    counts, lines, below, value = histogram.counts, [], 0.0, "0.0"
    for index, le in enumerate(_bucket_labels(histogram.bounds)):
        if index in counts:
            below += counts[index]
            value = _number(below)
        lines.append(f"{start}{le}{value}")
    for index, seen in histogram.exemplars.items() if exemplars else ():
        lines[index] += f' # {{trace_id="{_escaped(seen.trace_id)}"}} {seen.value} {seen.at:.3f}'
    lines += (f"{name}_count{labels} {value}", f"{name}_sum{labels} {_number(histogram.total)}")
    return lines


@cache
def _bucket_labels(bounds: tuple[float, ...]) -> list[str]:
    # Always 1.0, never 1: that is how Prometheus 3 stores it.
    return [f'le="{_number(bound)}"}} ' for bound in bounds]


@cache
def _heading(name: str, kind: str, help_text: str, openmetrics: bool) -> str:
    help_text = _escaped(help_text)
    if not openmetrics:
        help_text = help_text.replace('\\"', '"')
    elif kind == "counter":
        name = name.removesuffix("_total")
    return f"# HELP {name} {help_text}\n# TYPE {name} {kind}"


def _number(value: float) -> str:
    text = repr(float(value))
    return _NOT_FINITE.get(text, text)


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace("\n", "\\n").replace('"', '\\"')
