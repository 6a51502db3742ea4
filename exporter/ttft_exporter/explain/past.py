"""A monitor for a command that ends: it keeps as many slices as are asked for, and shows them."""

import math

from ttft_exporter.accounting.history import MAX_SLICES, History
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.monitor.monitor import Monitor


class FineHistory(History):
    def __init__(
        self,
        horizon: float = math.inf,
        slices: int = MAX_SLICES,
        *,
        width: float = 1.0,
        origin: float = 0.0,
    ) -> None:
        super().__init__(horizon, width=width, origin=origin)
        self._scale = min(MAX_SLICES / slices, 1)  # its limits of length and size grow alike

    def _length(self, now: float) -> int:
        return math.ceil(super()._length(now) * self._scale)

    def _size(self) -> int:
        return math.ceil(super()._size() * self._scale)


class PastMonitor(Monitor):
    def __init__(self, config: Config, history: History) -> None:
        super().__init__(config)
        self._history = history

    def window(self, since: float = -math.inf) -> Window:
        return self._window(since)[0]
