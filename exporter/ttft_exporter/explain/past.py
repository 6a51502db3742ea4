"""A monitor for a command that ends: it keeps as many slices as are asked for, and shows them."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

from ttft_exporter.accounting.history import MAX_SLICES, History, TimeSlice
from ttft_exporter.config import Config, Engine
from ttft_exporter.monitor.accounts import Booking, EngineAccount
from ttft_exporter.monitor.monitor import Monitor


class FineHistory(History):
    def __init__(self, horizon: float = math.inf, slices: int = MAX_SLICES) -> None:
        super().__init__(horizon)
        self._scale = min(MAX_SLICES / slices, 1)  # its limits of length and size grow alike

    def _length(self, now: float) -> int:
        return math.ceil(super()._length(now) * self._scale)

    def _size(self) -> int:
        return math.ceil(super()._size() * self._scale)


class UnevenHistory(History):
    """Its slices lie between given edges, each up to and with its end, and never widen."""

    def __init__(self, edges: Sequence[float]) -> None:
        super().__init__()
        self._edges = edges

    def advance(self, now: float) -> None:
        """Replicas are read one after another, so `pack` is left to the caller."""

    def pack(self) -> None:
        for (index, subject), tally in self._unpacked.items():
            self._slices[index].add(subject, tally)
        self._unpacked.clear()

    def _open(self, at: float) -> int:
        index = bisect_left(self._edges, at, 1, len(self._edges) - 1)
        if index not in self._slices:
            self._slices[index] = TimeSlice(self._edges[index - 1], self._edges[index])
        return index


class PastMonitor(Monitor):
    def __init__(self, config: Config, history: History) -> None:
        super().__init__(config)
        self._history = history

    def stand_for(
        self, account: EngineAccount, at: float, seconds: float, bookings: Sequence[Booking]
    ) -> None:
        """Lets the last poll speak for a gap that is too long for a live monitor."""
        if status := account.status:
            self._history.note_watched(account.engine.name, status, at, seconds)
            self._history.note_state(account.engine.name, status.state, at, seconds)
        self.book(account, bookings)


def alike_engine(config: Config) -> Engine:
    """What holds for all of the config's engines, for a source that does not say which it is."""
    engines = config.engines or Config().engines
    models, roles = {each.model for each in engines}, {each.serving_role for each in engines}
    return replace(
        engines[0],
        stall_after=max(each.stall_after for each in engines),
        model=engines[0].model if len(models) == 1 else None,
        serving_role=engines[0].serving_role if len(roles) == 1 else None,
        log=None,
    )
