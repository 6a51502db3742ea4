"""A pool's schedulers at one time: a few are modelled, and they stand for the rest."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from ttft_exporter.accounting.ticks import SchedulerName, TickLog
from ttft_exporter.capacity.declined import DeclinedError
from ttft_exporter.capacity.fitting import Fit, learn
from ttft_exporter.capacity.watched import Watched

MOST_MODELLED = 3
ENOUGH = 4000  # replayed requests, after which no more schedulers are modelled
# A scheduler that was not read for this long, or for two polls, no longer serves.
GONE_SECONDS = 20.0
_RANKED_OVER_SECONDS = 300.0

Logs = Mapping[SchedulerName, TickLog]


@dataclass(frozen=True, slots=True)
class Fleet:
    logs: Logs  # also of those that have gone
    serving: Logs
    fits: Mapping[SchedulerName, Fit]
    until: float

    @classmethod
    def learn(cls, logs: Logs, until: float = math.inf, changed_at: float | None = None) -> Self:
        """`changed_at`: when an incident began, since which the engine may be another."""
        lasts = {
            name: last for name, log in logs.items() if (last := next(log.backwards(until), None))
        }
        if not lasts:
            raise DeclinedError("It needs the engine's own metrics, read again and again.")
        until = max(end for end, _ in lasts.values())
        serving = {
            name: logs[name]
            for name, (end, tick) in lasts.items()
            if until - end <= max(GONE_SECONDS, 2 * tick.seconds)
        }
        by_load = sorted(
            serving, key=lambda n: -arrivals(logs[n], until - _RANKED_OVER_SECONDS, until)
        )
        # The idlest are left out, as they show the least.
        spacing = max(len(by_load) // (MOST_MODELLED + 1), 1)
        fits, refusals = dict[SchedulerName, Fit](), list[DeclinedError]()
        ceiling = max((log.ceiling or 0 for log in serving.values()), default=0)
        for name in by_load[::spacing][:MOST_MODELLED]:
            if sum(len(f.watched.seen.requests) / f.watched.group for f in fits.values()) > ENOUGH:
                break
            try:
                fits[name] = _fit(_like_its_peers(logs[name], ceiling), until, changed_at)
            except DeclinedError as refusal:
                refusals.append(refusal)
        if len(refusals) > len(fits):
            raise refusals[0]
        return cls(logs, serving, fits, until)

    @property
    def replicas(self) -> int:
        return len({name.replica for name in self.serving})

    def offered(self, since: float, until: float) -> float:
        """Requests a second."""
        return offered(self.logs, since, until)


def last_poll(logs: Logs) -> float:
    return max((log.ends[-1] for log in logs.values() if log.ends), default=0.0)


def offered(logs: Logs, since: float, until: float) -> float:
    return sum(arrivals(log, since, until) for log in logs.values()) / max(until - since, 1e-3)


def arrivals(log: TickLog, since: float, until: float) -> float:
    """As counted; or else those that were served or left, and the growth of the queue."""
    total, later = 0.0, None
    for end, tick in log.backwards(until + _longest_tick(log, until)):
        if later:
            came, share = later[0].arrivals, later[1]
            if math.isnan(came):
                came = later[0].first_tokens + later[0].abandoned + later[0].waiting - tick.waiting
            total += 0.0 if math.isnan(came) else came * share
        if end <= since:
            break
        inside = min(end, until) - max(end - tick.seconds, since)
        later = tick, max(inside, 0.0) / tick.seconds
    return max(total, 0.0)


def _longest_tick(log: TickLog, until: float) -> float:
    return next((2 * tick.seconds for _, tick in log.backwards(until)), 0.0)


def _like_its_peers(log: TickLog, ceiling: float) -> TickLog:
    """One that never met its limit on slots probably has the one that another met."""
    return replace(log, slots=log.slots or ceiling or None)


def _fit(log: TickLog, until: float, changed_at: float | None) -> Fit:
    try:
        return learn(Watched.of(log, -math.inf, until))
    except DeclinedError:
        if changed_at is None:
            raise
    return learn(Watched.of(log, changed_at, until))
