"""Keeps each pool's last estimate of capacity. One costs a few tenths of a second of CPU."""

import math
from dataclasses import dataclass, replace

from ttft_exporter.capacity.fleet import Logs, last_poll, offered
from ttft_exporter.capacity.outlook import (
    BURSTY_SECONDS,
    LATEST_SECONDS,
    SPARE,
    STEADY_SECONDS,
    Breach,
    Headroom,
    Outlook,
    assess,
)
from ttft_exporter.capacity.remedies import LEAST_MARGIN, Lever
from ttft_exporter.model.budgets import ModelBudgets
from ttft_exporter.model.readings import Pool

# It is made afresh after the longer time; in trouble, or if the traffic changed, after the shorter.
OLDEST_SECONDS, YOUNGEST_SECONDS = 900.0, 60.0
CHANGED = 1.3


@dataclass(frozen=True, slots=True)
class _Kept:
    outlook: Outlook
    at: float
    first_at: float  # of the polls that it was made from
    budgets: ModelBudgets
    levers: frozenset[Lever] | None  # None: there was no breach
    traffic: tuple[float, ...]
    schedulers: int
    was_in_trouble: bool  # which it can be without a breach


class Outlooks:
    """One thread refreshes it, and any may read it."""

    def __init__(self) -> None:
        self._kept: dict[Pool, _Kept] = {}

    def is_due(self, pool: Pool, logs: Logs, budgets: ModelBudgets, is_in_trouble: bool) -> bool:
        kept = self._valid(pool, logs, budgets)
        if kept is None or (is_in_trouble and not kept.was_in_trouble and _age(kept, logs) >= 10):
            return True
        age, headroom = _age(kept, logs), kept.outlook.headroom
        if age >= 10 and _has_outgrown(kept.outlook, logs):
            return True
        if age < (YOUNGEST_SECONDS if headroom else YOUNGEST_SECONDS / 2):
            return False
        if is_in_trouble or kept.levers is not None or len(logs) != kept.schedulers:
            return True
        # Each doubling of what it has seen makes for a better one.
        if age >= min(kept.at - kept.first_at, OLDEST_SECONDS):
            return True
        if (
            headroom
            and _with_present_load(headroom, kept.first_at, logs).ratio < SPARE <= headroom.ratio
        ):
            return True
        pairs = zip(_traffic(logs), kept.traffic, strict=True)
        return any(max(now, then) > CHANGED * min(now, then) for now, then in pairs)

    def refresh(
        self,
        pool: Pool,
        logs: Logs,
        budgets: ModelBudgets,
        breach: Breach | None,
        is_in_trouble: bool,
    ) -> None:
        outlook, levers = assess(pool, logs, budgets, breach), _levers(breach)
        first_at = min((log.ends[0] for log in logs.values() if log.ends), default=0.0)
        self._kept[pool] = _Kept(
            outlook,
            last_poll(logs),
            first_at,
            budgets,
            levers,
            _traffic(logs),
            len(logs),
            is_in_trouble,
        )

    def last(
        self, pool: Pool, logs: Logs, budgets: ModelBudgets, breach: Breach | None
    ) -> Outlook | None:
        """With the present load, and with no remedy that was sized for another cause or load."""
        if (kept := self._valid(pool, logs, budgets)) is None:
            return None
        outlook = kept.outlook
        is_going_on = breach is not None and breach.until >= last_poll(logs) - LATEST_SECONDS
        if kept.levers != _levers(breach) or (is_going_on and _has_outgrown(outlook, logs)):
            outlook = replace(outlook, remedies=())
        if not outlook.headroom or _age(kept, logs) < YOUNGEST_SECONDS / 4:
            return outlook
        headroom = _with_present_load(outlook.headroom, kept.first_at, logs)
        is_needless = outlook.is_precaution and headroom.ratio >= SPARE
        return replace(outlook, headroom=headroom, remedies=() if is_needless else outlook.remedies)

    def as_made(self, pool: Pool, logs: Logs, budgets: ModelBudgets) -> Outlook | None:
        kept = self._valid(pool, logs, budgets)
        return kept.outlook if kept else None

    def keep_only(self, pools: set[Pool]) -> None:
        self._kept = {pool: kept for pool, kept in self._kept.items() if pool in pools}

    def _valid(self, pool: Pool, logs: Logs, budgets: ModelBudgets) -> _Kept | None:
        """Not after a reload, nor once every engine that it was made from has restarted."""
        kept = self._kept.get(pool)
        is_known = kept and any(log.ends and log.ends[0] <= kept.at for log in logs.values())
        return kept if kept and (is_known or not logs) and kept.budgets == budgets else None


def _with_present_load(headroom: Headroom, first_at: float, logs: Logs) -> Headroom:
    end, seconds = last_poll(logs), BURSTY_SECONDS if headroom.is_bursty else STEADY_SECONDS
    return replace(headroom, offered=offered(logs, max(end - seconds, first_at), end))


def _has_outgrown(outlook: Outlook, logs: Logs) -> bool:
    """Whether more requests now come than either chance or a remedy's margin allows for."""
    expected, end = outlook.sized_for * LATEST_SECONDS, last_poll(logs)
    came = offered(logs, end - LATEST_SECONDS, end) * LATEST_SECONDS
    return came > expected + max(2 * math.sqrt(expected), (LEAST_MARGIN - 1) * expected)


def _levers(breach: Breach | None) -> frozenset[Lever] | None:
    return breach.levers if breach else None


def _age(kept: _Kept, logs: Logs) -> float:
    return abs(last_poll(logs) - kept.at)


def _traffic(logs: Logs) -> tuple[float, ...]:
    """Of late: the rate, the size of a prompt and of an answer, and the time between tokens."""
    since = last_poll(logs) - BURSTY_SECONDS
    sums = [0.0] * 6
    for log in logs.values():
        for end, t in log.backwards(math.inf):
            if end <= since:
                break
            figures = (
                t.seconds,
                t.first_tokens,
                t.computed,
                t.output_tokens,
                t.gaps,
                t.gap_seconds,
            )
            sums = [total + (x if x > 0 else 0) for total, x in zip(sums, figures, strict=True)]
    seconds, requests, computed, output, gaps, gap_seconds = sums
    return (
        requests / (seconds or 1),
        computed / (requests or 1),
        output / (requests or 1),
        gap_seconds / (gaps or 1),
    )
