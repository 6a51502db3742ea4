"""What an engine was short of while requests waited, going by its gauges."""

from dataclasses import dataclass

from ttft_exporter.accounting.tally import Split, Tally, Total
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Count, Role
from ttft_exporter.model.status import Gauges

MOSTLY = 0.7


@dataclass(frozen=True, slots=True)
class Pressure:
    """Shares are of the time that requests waited for this engine. None is unknown."""

    kv_full: float | None
    kv_roomy: float | None
    ceiling: int | None  # the running count, if it stood at one value
    is_highest: bool  # no more ever ran at once, and those that ran got tokens
    prefills: float | None  # prompts being computed at once

    @classmethod
    def of(cls, tally: Tally, tail: Split | None) -> "Pressure":
        watched = tally.totals.get(Total.WAITING_SECONDS_WITH_KV_KNOWN, 0)
        kv_full, kv_roomy = (
            tally.totals.get(total, 0) / watched if watched else None
            for total in (Total.WAITING_SECONDS_WITH_KV_FULL, Total.WAITING_SECONDS_WITH_KV_ROOMY)
        )
        ceiling = _ceiling(tally)
        is_highest = ceiling == max(tally.waiting_by_running, default=0)
        is_highest &= bool(tally.counts.get(Count.OUTPUT_TOKENS))
        return cls(kv_full, kv_roomy, ceiling, is_highest, _prefills(tally, tail))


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
    waits = {running: s for running, s in tally.waiting_by_running.items() if s > 0}
    whole, above = sum(waits.values()), 0.0
    for ceiling in sorted(waits, reverse=True):
        # The gauge is read after a step's finishes and before their slots are filled again.
        floor = min(ceiling - 1, 0.9 * ceiling)
        if sum(s for running, s in waits.items() if floor <= running <= ceiling) >= MOSTLY * whole:
            return ceiling or None
        # A little may lie above it: from before the limit was lowered.
        if (above := above + waits[ceiling]) > 0.02 * whole:
            break
    return None


def _prefills(tally: Tally, tail: Split | None) -> float | None:
    """By Little's law: those ahead of a request each took one prefill, within its one wait."""
    waited = tally.totals.get(Total.CAPACITY_WAIT_SECONDS)
    if not (tail and waited and tail.phases.get(Phase.QUEUE) and Phase.PREFILL in tail.phases):
        return None
    depth = tally.totals[Total.CAPACITY_WAIT_BY_DEPTH] / waited
    return depth * tail.phases[Phase.PREFILL] / tail.phases[Phase.QUEUE]
