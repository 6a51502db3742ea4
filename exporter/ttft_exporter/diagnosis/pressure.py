"""What an engine was short of while requests waited, going by its gauges."""

from dataclasses import dataclass

from ttft_exporter.accounting.steps import Blocker
from ttft_exporter.accounting.tally import Split, Tally, Total
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Role
from ttft_exporter.model.status import Gauges
from ttft_exporter.model.sums import Sums

MOSTLY = 0.7


@dataclass(frozen=True, slots=True)
class Pressure:
    """Of the time that requests waited for this engine. None is unknown."""

    shares: Sums[Blocker]  # empty if the gauges did not tell
    kv_usage: float | None  # its mean
    ceiling: int | None  # the most that often ran
    prefills: float | None  # prompts being computed at once

    @classmethod
    def of(cls, tally: Tally, tail: Split | None) -> "Pressure":
        shares: Sums[Blocker] = Sums()
        if blocked := sum(tally.blocked.values()):
            shares.merge(dict.fromkeys(Blocker, 0.0) | tally.blocked, 1 / blocked)
        watched = tally.totals.get(Total.WAIT_WITH_KV_SECONDS)
        kv_usage = tally.totals[Total.WAIT_BY_KV_USAGE] / watched if watched else None
        return cls(shares, kv_usage, _ceiling(tally), _prefills(tally, tail))


def mostly_deferred(tally: Tally, gauges: Gauges) -> bool:
    """Whether most of the waiting was for something other than this pool's capacity."""
    if waited := tally.totals.get(Total.WAITING_SECONDS):
        return tally.totals.get(Total.DEFERRED_SECONDS, 0) > waited / 2
    return (gauges.deferred or 0) > (gauges.waiting or 0) / 2


def queue_hides_transfer(tally: Tally, gauges: Gauges) -> bool:
    is_told_apart = (
        Phase.KV_TRANSFER in tally.split.phases or Total.DEFERRED_SECONDS in tally.totals
    )
    return gauges.role is Role.DECODE and not is_told_apart


def _ceiling(tally: Tally) -> int | None:
    waits, above = tally.waiting_by_running, 0.0
    for running in sorted(waits, reverse=True):
        if (above := above + waits[running]) >= sum(waits.values()) / 10:
            return running or None
    return None


def _prefills(tally: Tally, tail: Split | None) -> float | None:
    """By Little's law: those ahead of a request each took one prefill, within its one wait."""
    waited = tally.totals.get(Total.CAPACITY_WAIT_SECONDS)
    if not (tail and waited and tail.phases.get(Phase.QUEUE) and Phase.PREFILL in tail.phases):
        return None
    depth = tally.totals[Total.CAPACITY_WAIT_BY_DEPTH] / waited
    return depth * tail.phases[Phase.PREFILL] / tail.phases[Phase.QUEUE]
