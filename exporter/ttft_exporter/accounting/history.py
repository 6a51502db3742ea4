"""Tallies by pool and slice of time, in bounded memory."""

import math
from collections import defaultdict

from ttft_exporter.accounting.tally import Tally, Total
from ttft_exporter.diagnosis.incidents import Slice, TimeSlices
from ttft_exporter.diagnosis.report import Moment
from ttft_exporter.model.readings import Pool

MAX_SLICES = 90


class History:
    """With a horizon, older slices are dropped. Without, slices widen to cover any length."""

    def __init__(self, width: float, horizon: float | None = None) -> None:
        self._width, self._horizon = width, horizon
        self._slices: dict[int, defaultdict[Pool, Tally]] = {}

    def book(self, pool: Pool, at: float, tally: Tally) -> None:
        index = math.floor(at / self._width)
        is_new = index not in self._slices
        self._slices.setdefault(index, defaultdict(Tally))[pool].merge(tally)
        if is_new and self._horizon is None:
            self._widen()

    def forget(self, now: float) -> None:
        """Drops what is beyond the horizon: in either direction, as the clock may be set back."""
        if self._horizon is not None:
            reach = self._horizon + self._width
            for index in [i for i in self._slices if abs(now - i * self._width) > reach]:
                del self._slices[index]

    def totals(self, since: float = -math.inf) -> dict[Pool, Tally]:
        totals: defaultdict[Pool, Tally] = defaultdict(Tally)
        for index, pools in self._slices.items():
            if (index + 1) * self._width > since:
                for pool, tally in pools.items():
                    totals[pool].merge(tally)
        return dict(sorted(totals.items()))

    def course(self, pool: Pool, since: float = -math.inf) -> TimeSlices:
        slices = [
            Slice.of(index * self._width, (index + 1) * self._width, pools[pool])
            for index, pools in sorted(self._slices.items())
            if pool in pools
        ]
        return TimeSlices(
            [s for s in slices if s.end > since], [s for s in slices if s.end <= since]
        )

    def timelines(self, since: float = -math.inf) -> dict[Pool, list[Moment]]:
        timelines: defaultdict[Pool, list[Moment]] = defaultdict(list)
        for index, pools in sorted(self._slices.items()):
            start, end = index * self._width, (index + 1) * self._width
            for pool, tally in pools.items() if end > since else ():
                waited = tally.totals.get(Total.WAITING_SECONDS, 0.0)
                timelines[pool].append(Moment(start, end, tally.split.copy(), waited))
        return timelines

    def _widen(self) -> None:
        while max(self._slices) - min(self._slices) >= MAX_SLICES:
            narrow, self._slices = self._slices, {}
            self._width *= 2
            for index, pools in narrow.items():
                for pool, tally in pools.items():
                    self._slices.setdefault(index // 2, defaultdict(Tally))[pool].merge(tally)
