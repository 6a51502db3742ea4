"""Reads the Prometheus and OpenMetrics text formats.

Written by hand because it runs every second beside an engine that is short of CPU: it skips
unwanted lines after one look at their name, and remembers label sets from poll to poll.
"""

import math
import re
from collections.abc import Container, Iterable, Mapping
from functools import lru_cache

from ttft_exporter.errors import UnreadableError
from ttft_exporter.readings import NO_BUCKETS, Histogram

MAX_PAGE_BYTES = 32 << 20
MAX_LABEL_TEXT = 16 << 10

Labels = tuple[tuple[str, str], ...]  # sorted by name
Samples = dict[str, dict[Labels, float]]

_NAME = re.compile(r"[ \t]*([a-zA-Z_:][a-zA-Z0-9_:]*)")
_QUOTED = r'"(?:[^"\\]++|\\.)*+"'
_LABELS_AND_VALUE = re.compile(rf'[ \t]*(?:\{{((?:[^"}}]++|{_QUOTED})*+)\}})?\s*([^\s{{]\S*)')
_LABEL = re.compile(rf"\s*([a-zA-Z_][a-zA-Z0-9_]*|{_QUOTED})\s*=\s*({_QUOTED})\s*(?:,\s*|$)")
_ESCAPE = re.compile(r'\\([\\"n])')


def parse(text: str, wanted: Container[str]) -> Samples:
    """The samples whose names are wanted. Timestamps, exemplars and comments are ignored."""
    samples: Samples = {}
    for number, line in enumerate(text.split("\n"), 1):
        named = _NAME.match(line)
        if named is None or (name := named[1]) not in wanted:
            continue
        rest = _LABELS_AND_VALUE.match(line, named.end())
        try:
            if rest is None:
                raise ValueError(line)
            labels, value = _labels(rest[1] or ""), float(rest[2])
        except ValueError:
            raise UnreadableError(f"a line of {name} is cut off or malformed", number) from None
        family = samples.setdefault(name, {})
        if labels in family:
            raise UnreadableError(f"{name} appears twice, as if two pages were joined", number)
        family[labels] = value
    return samples


def names_in(text: str) -> set[str]:
    """The names of everything that looks like a sample."""
    sample = r"^[ \t]*+([a-zA-Z_:][\w:]*+)(?:\{.*\})?[ \t]++(?:[-+.\d]|NaN)"
    return set(re.findall(sample, text, re.MULTILINE))


def ends_abruptly(text: str) -> bool:
    """Whether the page stops where no whole page does. A lost last newline alone is no sign."""
    last = text[text.rfind("\n") + 1 :].strip()
    if not last or last == "# EOF":
        return False
    if all(name.endswith("_bucket") for name in names_in(last)):
        return True
    # A page that writes every other value as 5.0 would not end in 5, 5. or 5.0e+0.
    writes_floats = ".0\n" in text and not re.search(r"\} -?\d+\n", text)
    return writes_floats and bool(re.search(r"\} -?(\d+\.?|[\d.]+e[-+]?\d?)$", last))


def without(labels: Labels, dropped: Container[str]) -> Labels:
    return tuple(pair for pair in labels if pair[0] not in dropped)


def usable(value: float) -> bool:
    """Whether a value can be a count. Past 2**63 it is no measurement, and sums would overflow."""
    return 0 <= value < 2.0**63


def histograms(samples: Samples, name: str) -> dict[Labels, Histogram | None]:
    """Each of a family's histograms; None for one whose sum or count is no usable number."""
    buckets: dict[Labels, list[tuple[float, float]]] = {}
    for labels, value in samples.get(f"{name}_bucket", {}).items():
        rest, bound = _split_bound(labels)
        buckets.setdefault(rest, []).append((bound, value))
    sums, counts = samples.get(f"{name}_sum", {}), samples.get(f"{name}_count", {})
    return {
        labels: _histogram(buckets.get(labels, ()), sums, counts, labels)
        for labels in {**buckets, **sums, **counts}
    }


def _histogram(
    buckets: Iterable[tuple[float, float]],
    sums: Mapping[Labels, float],
    counts: Mapping[Labels, float],
    labels: Labels,
) -> Histogram | None:
    total, count = sums.get(labels, math.nan), counts.get(labels, math.nan)
    if not (usable(abs(total)) and usable(count)):  # a poisoned sum can be negative
        return None
    bounds, increments, below = [], [], 0.0
    for bound, cumulative in sorted(buckets):
        if not (bound > 0 and below <= cumulative <= count):
            break
        bounds.append(bound)
        increments.append(round(cumulative) - round(below))
        below = cumulative
    if below != count or not bounds or bounds[-1] != math.inf:
        return Histogram(NO_BUCKETS, (round(count),), total)
    return Histogram(tuple(bounds), tuple(increments), total)


@lru_cache(maxsize=8192)
def _split_bound(labels: Labels) -> tuple[Labels, float]:
    try:
        bound = float(dict(labels)["le"])
    except (KeyError, ValueError):
        bound = math.nan
    return without(labels, ("le",)), bound


@lru_cache(maxsize=8192)
def _labels(text: str) -> Labels:
    if len(text) > MAX_LABEL_TEXT:
        raise UnreadableError(f"a sample has over {MAX_LABEL_TEXT >> 10} KiB of labels")
    pairs, position, text = [], 0, text.strip()
    while position < len(text):
        pair = _LABEL.match(text, position)
        if pair is None:
            raise ValueError(text)
        value = _ESCAPE.sub(lambda m: "\n" if m[1] == "n" else m[1], pair[2][1:-1])
        pairs.append((pair[1].strip('"'), value))
        position = pair.end()
    return tuple(sorted(pairs))
