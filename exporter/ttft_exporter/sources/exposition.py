"""Reads the Prometheus and OpenMetrics text formats.

Written by hand because it runs every second beside an engine that is short of CPU: of a scrape
that it has seen before, only the values are read.
"""

import itertools
import math
import re
from collections.abc import Container
from functools import lru_cache
from operator import sub

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.readings import NO_BUCKETS, Histogram

MAX_SCRAPE_BYTES = 32 << 20
MAX_LABEL_TEXT = 16 << 10
MAX_REMEMBERED_LINES = 30_000
FORGET_AFTER_SCRAPES = 1000  # more than the engines that one process can watch

Labels = tuple[tuple[str, str], ...]  # sorted by name
Samples = dict[str, dict[Labels, float]]

_NAME = re.compile(r"[ \t]*([a-zA-Z_:][a-zA-Z0-9_:]*)")
_QUOTED = r'"(?:[^"\\]++|\\.)*+"'
_LABELS_AND_VALUE = re.compile(rf'[ \t]*(?:\{{((?:[^"}}]++|{_QUOTED})*+)\}})?\s*([^\s{{]\S*)')
_LABEL = re.compile(rf"\s*([a-zA-Z_][a-zA-Z0-9_]*|{_QUOTED})\s*=\s*({_QUOTED})\s*(?:,\s*|$)")
_ESCAPE = re.compile(r'\\([\\"n])')


class Parser:
    """`parse` for scrapes that come again and again, with nothing changed but their values."""

    def __init__(self, wanted: Container[str]) -> None:
        self._wanted = wanted
        self._templates: tuple[_Template, ...] = ()  # replaced whole, as threads share it
        self._scrapes = itertools.count()

    def parse(self, text: str) -> Samples:
        lines, scrape = text.split("\n"), next(self._scrapes)
        for template in self._templates:
            if (samples := template.fill(lines)) is not None:
                template.last_scrape = scrape
                return samples
        samples, template = _read_lines(lines, self._wanted)
        if template.is_sound:
            template.last_scrape = scrape
            in_use = (t for t in self._templates if scrape - t.last_scrape < FORGET_AFTER_SCRAPES)
            newest_first = (template, *in_use)
            sizes = itertools.accumulate(len(kept.heads) for kept in newest_first)
            pairs = zip(newest_first, sizes, strict=True)
            self._templates = tuple(kept for kept, size in pairs if size <= MAX_REMEMBERED_LINES)
        return samples


class _Template:
    """What stood before each value of a scrape. Its loops all run inside the interpreter's C."""

    def __init__(self) -> None:
        self.heads: list[str] = []
        self.blanks = self.last_scrape = 0
        self.places: list[int] = []  # of the wanted lines, family by family
        self.wanted_heads: list[str] = []
        self.families: dict[str, list[Labels]] = {}
        self.is_sound = True

    def fill(self, lines: list[str]) -> Samples | None:
        """None unless every line starts as it did."""
        heads = self.heads
        if len(lines) != len(heads) or not all(map(str.startswith, lines, heads)):
            return None
        if lines.count("") != self.blanks:
            return None
        wanted = map(lines.__getitem__, self.places)
        values = map(float, map(str.removeprefix, wanted, self.wanted_heads))
        try:
            # Each zip ends with its labels, and leaves the rest of the values to the next.
            return {name: dict(zip(of, values, strict=False)) for name, of in self.families.items()}
        except ValueError:
            return None


def parse(text: str, wanted: Container[str]) -> Samples:
    """The samples whose names are wanted. Timestamps, exemplars and comments are ignored."""
    return _read_lines(text.split("\n"), wanted)[0]


def _read_lines(lines: list[str], wanted: Container[str]) -> tuple[Samples, _Template]:
    samples: Samples = {}
    template = _Template()
    places: dict[str, list[int]] = {}
    for place, line in enumerate(lines):
        named = _NAME.match(line)
        if named is None or (name := named[1]) not in wanted:
            # With the character after it, a name cannot be the start of a longer one.
            head = line[: named.end() + 1] if named else line[:1]
            template.heads.append(head)
            template.blanks += not line
            template.is_sound &= len(head) > named.end() if named else head in ("", "#")
            continue
        rest = _LABELS_AND_VALUE.match(line, named.end())
        try:
            if rest is None:
                raise ValueError(line)
            labels, value = _labels(rest[1] or ""), float(rest[2])
        except ValueError:
            raise UnreadableError(f"a line of {name} is cut off or malformed", place + 1) from None
        family = samples.setdefault(name, {})
        if labels in family:
            raise UnreadableError(f"{name} appears twice, as if two scrapes were joined", place + 1)
        family[labels] = value
        template.heads.append(line[: rest.start(2)])
        template.is_sound &= not line[rest.end() :].strip() and rest.start(2) > named.end()
        places.setdefault(name, []).append(place)
    template.families = {name: list(family) for name, family in samples.items()}
    template.places = [place for of_family in places.values() for place in of_family]
    template.wanted_heads = [template.heads[place] for place in template.places]
    return samples, template


def names_in(text: str) -> set[str]:
    """The names of everything that looks like a sample."""
    sample = r"^[ \t]*+([a-zA-Z_:][\w:]*+)(?:\{.*\})?[ \t]++(?:[-+.\d]|NaN)"
    return set(re.findall(sample, text, re.MULTILINE))


def has_samples(text: str) -> bool:
    return re.search(r"^[ \t]*[^#\s]", text, re.MULTILINE) is not None


def ends_abruptly(text: str) -> bool:
    """Whether the scrape stops where no whole scrape does. A lost last newline alone is no sign."""
    last = text[text.rfind("\n") + 1 :].strip()
    if not last or last == "# EOF":
        return False
    if all(name.endswith("_bucket") for name in names_in(last)):
        return True
    # A scrape that writes every other value as 5.0 would not end in 5, 5. or 5.0e+0.
    writes_floats = ".0\n" in text and not re.search(r"\} -?\d+\n", text)
    return writes_floats and bool(re.search(r"\} -?(\d+\.?|[\d.]+e[-+]?\d?)$", last))


@lru_cache(maxsize=2048)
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
    return tuple(pair for pair in labels if pair[0] != "le"), bound


@lru_cache(maxsize=1024)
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
