"""Reads the Prometheus and OpenMetrics text formats.

Written by hand because it runs every second beside an engine that is short of CPU: a line that
it has seen before costs one look-up.
"""

import math
import re
import sys
from collections.abc import Container
from functools import lru_cache
from operator import sub

from ttft_exporter.errors import UnreadableError
from ttft_exporter.readings import NO_BUCKETS, Histogram

MAX_PAGE_BYTES = 32 << 20
MAX_LABEL_TEXT = 16 << 10
MAX_REMEMBERED_TEXT = 4 << 20

Labels = tuple[tuple[str, str], ...]  # sorted by name
Samples = dict[str, dict[Labels, float]]

_UNWANTED: tuple[str, Labels] = ("", ())
_NAME = re.compile(r"[ \t]*([a-zA-Z_:][a-zA-Z0-9_:]*)")
_QUOTED = r'"(?:[^"\\]++|\\.)*+"'
_LABELS_AND_VALUE = re.compile(rf'[ \t]*(?:\{{((?:[^"}}]++|{_QUOTED})*+)\}})?\s*([^\s{{]\S*)')
_LABEL = re.compile(rf"\s*([a-zA-Z_][a-zA-Z0-9_]*|{_QUOTED})\s*=\s*({_QUOTED})\s*(?:,\s*|$)")
_ESCAPE = re.compile(r'\\([\\"n])')


class Parser:
    """Reads the samples whose names are wanted. Timestamps, exemplars and comments are ignored.

    From poll to poll only the values change, so it remembers what stands before each.
    """

    def __init__(self, wanted: Container[str]) -> None:
        self._wanted = wanted
        self._known: dict[str, tuple[str, Labels]] = {}
        self._room = MAX_REMEMBERED_TEXT

    def parse(self, text: str) -> Samples:
        samples: Samples = {}
        recall, last_name = self._known.get, ""
        family: dict[Labels, float] = {}
        lines = text.split("\n")
        for line in lines:
            if not line or line[0] == "#":
                continue
            head, _, value = line.rpartition(" ")
            known = recall(head)
            if known is _UNWANTED:
                continue
            try:
                if known is None or not value or "_" in value:
                    raise ValueError(line)
                number = float(value)
            except ValueError:
                known, number = self._learn(line, lines)
                if known is _UNWANTED:
                    continue
            name, labels = known
            if name != last_name:
                last_name, family = name, samples.setdefault(name, {})
            size = len(family)
            family[labels] = number
            if len(family) == size:
                raise UnreadableError(f"{name} appears twice, as if two pages were joined")
        return samples

    def _learn(self, line: str, lines: list[str]) -> tuple[tuple[str, Labels], float]:
        named, head = _NAME.match(line), line.rpartition(" ")[0]
        if named is None:
            return _UNWANTED, 0.0
        name = named[1]
        if name not in self._wanted:
            if head == name or head.endswith("}"):
                self._remember(head, _UNWANTED)
            return _UNWANTED, 0.0
        rest = _LABELS_AND_VALUE.match(line, named.end())
        try:
            if rest is None or "_" in rest[2]:
                raise ValueError(line)
            known, number = (sys.intern(name), _labels(rest[1] or "")), float(rest[2])
        except ValueError:
            cause = f"a line of {name} is cut off or malformed"
            raise UnreadableError(cause, lines.index(line) + 1) from None
        if rest.span(2) == (len(head) + 1, len(line)):
            self._remember(head, known)
        return known, number

    def _remember(self, head: str, known: tuple[str, Labels]) -> None:
        if self._room < 0:
            self._known.clear()
            self._room = MAX_REMEMBERED_TEXT
        self._room -= len(head) + 100
        self._known[head] = known


def parse(text: str, wanted: Container[str]) -> Samples:
    return Parser(wanted).parse(text)


def names_in(text: str) -> set[str]:
    """The names of everything that looks like a sample."""
    sample = r"^[ \t]*+([a-zA-Z_:][\w:]*+)(?:\{.*\})?[ \t]++(?:[-+.\d]|NaN)"
    return set(re.findall(sample, text, re.MULTILINE))


def has_samples(text: str) -> bool:
    return re.search(r"^[ \t]*[^#\s]", text, re.MULTILINE) is not None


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


@lru_cache(maxsize=8192)
def without(labels: Labels, dropped: frozenset[str]) -> Labels:
    return tuple(pair for pair in labels if pair[0] not in dropped)


def usable(value: float) -> bool:
    """Whether a value can be a count. Past 2**63 it is no measurement, and sums would overflow."""
    return 0 <= value < 2.0**63


def histograms(samples: Samples, name: str) -> dict[Labels, Histogram | None]:
    """Each of a family's histograms; None for one whose sum or count is no usable number."""
    buckets = samples.get(f"{name}_bucket", {})
    values, layout = list(buckets.values()), _layout(tuple(buckets))
    sums, counts = samples.get(f"{name}_sum", {}), samples.get(f"{name}_count", {})
    found = {}
    for labels in {**layout, **sums, **counts}:
        bounds, places = layout.get(labels, ((), ()))
        total, count = sums.get(labels, math.nan), counts.get(labels, math.nan)
        found[labels] = _histogram(bounds, tuple([values[i] for i in places]), total, count)
    return found


@lru_cache(maxsize=64)
def _layout(buckets: tuple[Labels, ...]) -> dict[Labels, tuple[tuple[float, ...], list[int]]]:
    """For each histogram, its bounds in order and where in the family each stands."""
    placed: dict[Labels, list[tuple[float, int]]] = {}
    for place, labels in enumerate(buckets):
        rest, bound = _split_bound(labels)
        placed.setdefault(rest, []).append((bound, place))
    layout = {}
    for labels, pairs in placed.items():
        bounds, places = [bound for bound, _ in sorted(pairs)], [i for _, i in sorted(pairs)]
        is_sound = all(bound >= 0 for bound in bounds) and bounds[-1] == math.inf
        layout[labels] = (tuple(bounds), places) if is_sound else ((), [])
    return layout


def _histogram(
    bounds: tuple[float, ...], cumulative: tuple[float, ...], total: float, count: float
) -> Histogram | None:
    if not (usable(abs(total)) and usable(count)):  # a poisoned sum can be negative
        return None
    if bounds and cumulative[-1] == count and usable(sum(cumulative)):
        whole = list(map(round, cumulative))
        increments = tuple(map(sub, whole, [0, *whole]))
        if min(increments) >= 0:
            if bounds[0] > 0:
                return Histogram(bounds, increments, total)
            if bounds[1] > 0:  # a bucket for exact zeros has no width to place them in
                return Histogram(bounds[1:], (whole[1], *increments[2:]), total)
    return Histogram(NO_BUCKETS, (round(count),), total)


def _split_bound(labels: Labels) -> tuple[Labels, float]:
    try:
        bound = float(dict(labels)["le"])
    except (KeyError, ValueError):
        bound = math.nan
    return without(labels, frozenset({"le"})), bound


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
