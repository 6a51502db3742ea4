"""Each engine's latest state and running totals, from which /metrics is written."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ttft_exporter.accounting.polls.tracker import FORGET_AFTER_SECONDS
from ttft_exporter.accounting.tally import Judged, Tally
from ttft_exporter.cold_starts.watch import StartTotals
from ttft_exporter.config import Engine
from ttft_exporter.model.readings import Poll, Pool
from ttft_exporter.model.status import Gauges, Status

Booking = tuple[Pool, float, Tally]
# Only reports read these, and they can have hundreds of rows.
_NOT_EXPORTED = frozenset(("first_tokens", "by_ttft", "ranks"))


@dataclass(slots=True)
class PoolAccount:
    tally: Tally = field(default_factory=Tally)
    # Records can correct an estimate downwards, but a counter must not fall: it waits instead.
    peaks: defaultdict[str, Judged] = field(default_factory=lambda: defaultdict(Judged))
    seen_at: float = 0.0

    def add(self, tally: Tally) -> None:
        self.tally.merge(tally, but=_NOT_EXPORTED)
        for name, judged in self.tally.budgets.items():
            peak = self.peaks[name]
            self.peaks[name] = Judged(
                max(peak.requests, judged.requests),
                max(peak.breaches, judged.breaches),
                max(peak.certain, judged.certain),
                max(peak.possible, judged.possible),
                judged.slow,
                judged.overruns,
                judged.margins,
            )


@dataclass(slots=True)
class EngineAccount:
    engine: Engine
    status: Status | None = None
    starts: StartTotals = field(default_factory=StartTotals)
    kind: str = ""
    serving: frozenset[Pool] = frozenset()
    pools: defaultdict[Pool, PoolAccount] = field(default_factory=lambda: defaultdict(PoolAccount))
    sources_up: Mapping[str, bool] = field(default_factory=dict)
    good_polls: int = 0
    failed_polls: int = 0
    poll_took: float | None = None
    polled_at: float = -math.inf
    read_at: float | None = None

    def add(self, bookings: Iterable[Booking]) -> None:
        for pool, _, tally in bookings:
            self.pools[pool].add(tally)

    def take(self, poll: Poll, status: Status) -> Status:
        """Returns the status; without a reading, with the pools that the engine last served."""
        if status.reading is None:
            self.failed_polls += 1
            status = replace(status, pools=dict.fromkeys(self.serving, Gauges()), engine=self.kind)
        else:
            self.good_polls += 1
            self.read_at, self.kind, self.serving = poll.at, status.engine, frozenset(status.pools)
            for pool in self.serving:
                self.pools[pool].seen_at = poll.at
            for pool, of_pool in list(self.pools.items()):
                if poll.at - of_pool.seen_at > FORGET_AFTER_SECONDS:
                    del self.pools[pool]
        self.status, self.poll_took, self.polled_at = status, poll.took, poll.at
        return status
