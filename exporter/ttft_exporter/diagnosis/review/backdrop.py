"""What else was so in a slice of time, beside how its requests fared."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from ttft_exporter.accounting.history import Presence
from ttft_exporter.accounting.tally import Tally
from ttft_exporter.accounting.workload import Work
from ttft_exporter.diagnosis.moments import Moment
from ttft_exporter.diagnosis.stretches import Slice
from ttft_exporter.model.readings import TOKEN_SOURCES, Count


class Backdrop(NamedTuple):
    cached_tokens: float = 0
    prompt_tokens: float = 0  # 0 too if it is not known how many were cached
    absent: Mapping[str, float] = {}  # the seconds in which a replica did not serve
    counts_arrivals: bool = False  # or else they are estimated

    @classmethod
    def of(cls, tally: Tally, replicas: Mapping[str, Presence]) -> Self:
        absent = {name: replica.absent for name, replica in replicas.items() if replica.absent}
        is_counted = bool(tally.counts.get(Count.ARRIVALS))
        computed, local, external = (tally.counts.get(source) for source in TOKEN_SOURCES)
        if computed is None or (local is None and not external):
            return cls(0, 0, absent, is_counted)
        cached = (local or 0) + (external or 0)
        return cls(cached, cached + computed, absent, is_counted)


def with_arrivals(timeline: Sequence[Moment], diagnosed: Sequence[Slice]) -> list[Moment]:
    """Those that the diagnosis worked with: first tokens alone hide an overload."""
    arrivals = {s.start: s.whole[Work.ARRIVALS] for s in diagnosed if Work.ARRIVALS in s.whole}
    return [replace(m, arrivals=arrivals.get(m.start, m.arrivals)) for m in timeline]
