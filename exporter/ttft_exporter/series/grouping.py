"""Which labels keep a fleet's reports apart: the config's `group_by`, then those of `--by`."""

from collections.abc import Callable
from dataclasses import dataclass

from ttft_exporter.config.monitoring import EACH_REPLICA
from ttft_exporter.series.view import REPLICA

Group = tuple[str, ...]  # the values of such labels
LabelSet = tuple[tuple[str, str], ...]  # as `ModelReport.labels` has them; () if there is one set


@dataclass(frozen=True, slots=True)
class FleetSplit:
    group_by: tuple[str, ...]
    by: tuple[str, ...]

    @property
    def of_sidecars(self) -> tuple[str, ...]:
        by = (label for name in self.by for label in (REPLICA if name == EACH_REPLICA else [name]))
        return tuple(dict.fromkeys((*self.group_by, *by)))

    def labels_of_sidecars(self, values: Group) -> LabelSet:
        named = dict(zip(self.of_sidecars, values, strict=True))
        replica = "/".join(filter(None, map(named.get, REPLICA)))
        return self.labels(lambda name: named.get(name, ""), replica)

    def labels(self, value_of: Callable[[str], str], replica: str) -> LabelSet:
        values = {name: value_of(name) for name in (*self.group_by, *self.by)}
        values |= {EACH_REPLICA: replica} if EACH_REPLICA in self.by else {}
        return tuple((name, value) for name, value in values.items() if value)
