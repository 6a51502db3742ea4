"""Sidecars' series, from a scrape or from Prometheus, to be narrowed by label and added up."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.tally import Split
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import NO_BUCKETS, Histogram, Pool, Role
from ttft_exporter.model.sums import Sums
from ttft_exporter.sources import exposition
from ttft_exporter.sources.exposition import Samples

Name = c.Metric | str
Row = tuple[Mapping[str, str], float]
# `instance` is Prometheus's, so in a sidecar's own scrape it is empty.
REPLICA = ("instance", "target")
_ROLES = frozenset(Role)


class View:
    def __init__(self, rows: dict[str, list[Row]] | None = None) -> None:
        self._rows = rows or {}

    @classmethod
    def of_scrape(cls, samples: Samples, **added: str) -> "View":
        view = cls()
        for name, family in samples.items():
            for labels, value in family.items():
                view.add(name, dict(labels, **added), value)
        return view

    def add(self, name: Name, labels: Mapping[str, str], value: float) -> None:
        if exposition.usable(value):
            self._rows.setdefault(str(name), []).append((labels, value))

    def drop(self, is_unwanted: Callable[[Mapping[str, str]], bool]) -> None:
        for rows in self._rows.values():
            rows[:] = [row for row in rows if not is_unwanted(row[0])]

    def rows(self, name: Name) -> Sequence[Row]:
        return self._rows.get(str(name), ())

    def where(self, **wanted: str) -> "View":
        view = View()
        for name, rows in self._rows.items():
            view._rows[name] = [row for row in rows if wanted.items() <= row[0].items()]
        return view

    def only(self, *names: Name) -> "View":
        return View({str(name): list(self.rows(name)) for name in names})

    def grouped(self, *labels: str) -> defaultdict[tuple[str, ...], "View"]:
        """A label that a series lacks counts as empty."""
        views: defaultdict[tuple[str, ...], View] = defaultdict(View)
        for name, rows in self._rows.items():
            for row in rows:
                key = tuple(row[0].get(label, "") for label in labels)
                views[key]._rows.setdefault(name, []).append(row)
        return views

    def by_replica(self) -> dict[str, "View"]:
        return {"/".join(filter(None, key)): view for key, view in self.grouped(*REPLICA).items()}

    def by_pool(self) -> dict[Pool, "View"]:
        views = self.grouped("model_name", "serving_role").items()
        return {Pool(model, Role(role)): view for (model, role), view in views if role in _ROLES}

    def is_all_zero(self) -> bool:
        return not any(value for rows in self._rows.values() for _, value in rows)

    def by(self, name: Name, label: str) -> Sums[str]:
        sums: Sums[str] = Sums()
        for labels, value in self.rows(name):
            sums.add(labels.get(label, ""), value)
        return sums

    def get(self, name: Name) -> float | None:
        return self.by(name, "").get("")

    def largest(self, name: Name) -> float | None:
        return max((value for _, value in self.rows(name)), default=None)

    def phases(self, name: Name) -> Sums[Phase]:
        seconds = self.by(name, "phase")
        return Sums({phase: seconds[phase] for phase in Phase if phase in seconds})

    def split(self, requests: Name, seconds: Name) -> Split:
        return Split(self.get(requests) or 0, self.phases(seconds))

    def histogram(self, metric: c.Metric) -> Histogram | None:
        """Counts that Prometheus extrapolated are rounded, and kept from falling."""
        count, total = self.get(f"{metric}_count"), self.get(f"{metric}_sum")
        if count is None or total is None:
            return None
        cumulative = _by_bound(self.by(f"{metric}_bucket", "le").items())
        if math.inf not in cumulative:
            return Histogram(NO_BUCKETS, (round(count),), total)
        counts, below = [], 0
        for _, upto in sorted(cumulative.items()):
            counts.append(max(min(round(upto), round(count)) - below, 0))
            below += counts[-1]
        return Histogram(tuple(sorted(cumulative)), tuple(counts), total)


def _by_bound(buckets: Iterable[tuple[str, float]]) -> Sums[float]:
    """Prometheus 2 keeps le="1" as it came and Prometheus 3 makes it "1.0"."""
    sums: Sums[float] = Sums()
    for bound, count in buckets:
        try:
            sums.add(float(bound), count)
        except ValueError:
            continue
    return sums
