"""Decides whose scrape this is: the same process, a new one, or another behind a balancer.

A restart shows as a new start time or a falling count, never as a falling sum. Without a start
time, one lasting switch to a busier engine reads as a burst of traffic.
"""

from collections import deque
from dataclasses import dataclass, replace
from enum import Enum, auto

from ttft_exporter.accounting.polls.new_process import Outage, judge_start
from ttft_exporter.model.cold_start import ColdStart
from ttft_exporter.model.readings import Count, Poll, Reading, Series, Timer

# A scrape that may be another engine's is held back until this many in a row agree with it.
PROBATION_POLLS = 4
# A balancer is believed gone after this many polls without a switch.
STEADY_POLLS = 20
# No engine restarts faster than this, so a change without an outage may be a switch.
FASTEST_RESTART_SECONDS = 10.0
REMEMBERED_ENGINES = 64
ORDINARY_RISE = 10  # first tokens in one poll

_RISING = (Count.OUTPUT_TOKENS, Count.PROMPT_TOKENS, Count.OK)


class Origin(Enum):
    CONTINUES = auto()
    STARTED = auto()  # we saw it start, so it counts from zero
    JOINED = auto()  # it was already running, so this scrape is a baseline


@dataclass(frozen=True, slots=True)
class TrustedScrape:
    at: float
    reading: Reading
    origin: Origin
    after_outage: bool = False
    cold_start: ColdStart | None = None


class RestartDetector:
    def __init__(self) -> None:
        self._current: Reading | None = None
        self._seen_at: float | None = None
        self._outage: Outage | None = None
        self._former: deque[Reading] = deque(maxlen=REMEMBERED_ENGINES)
        self._held: list[TrustedScrape] = []
        self._since_switch = self._last_rise = 0
        self.balanced = False

    def miss(self, poll: Poll) -> None:
        self._outage = Outage.extended(self._outage, poll)

    def see(self, poll: Poll, reading: Reading) -> list[TrustedScrape]:
        """The scrapes that can now be trusted, oldest first."""
        current, seen_at, outage = self._current, self._seen_at, self._outage
        self._seen_at, self._outage = poll.at, None
        returned = current is not None and self._has_returned(reading, current)
        if current is not None and not returned and continues(reading, current):
            self._current = _remembering(reading, current)
            if not (outage and outage.refused_since and _is_anonymous_and_unused(reading)):
                scrape = TrustedScrape(poll.at, reading, Origin.CONTINUES, bool(outage))
                return self._carry_on(scrape, in_doubt=self._has_leapt(reading, current))

        # What was held before an outage was one engine's; before a sudden change, perhaps not.
        kept = self.release() if outage and not returned else []
        self._current, self._since_switch, self._held = reading, 0, []
        sudden = seen_at is not None and not outage and poll.at - seen_at < FASTEST_RESTART_SECONDS
        if current is not None and (sudden or current.started_at != reading.started_at):
            self._former.append(current)
        self.balanced |= returned
        if self.balanced:
            return []
        started, cold_start = judge_start(reading, poll, current, seen_at, outage)
        origin = Origin.STARTED if started else Origin.JOINED
        self._held = [TrustedScrape(poll.at, reading, origin, bool(outage), cold_start)]
        on_probation = sudden or (reading.started_at is None and not started)
        return kept if on_probation else kept + self.release()

    def release(self) -> list[TrustedScrape]:
        held, self._held = self._held, []
        return held

    def _carry_on(self, scrape: TrustedScrape, *, in_doubt: bool) -> list[TrustedScrape]:
        self._since_switch += 1
        if self._since_switch == STEADY_POLLS:
            # Without a start time, a new process would in time grow to look like a former one.
            current = self._current.started_at if self._current else None
            others = [r for r in self._former if r.started_at not in (None, current)]
            self._former = deque(others, maxlen=REMEMBERED_ENGINES)
            if self.balanced:
                self.balanced = False
                return [replace(scrape, origin=Origin.JOINED)]
        if self.balanced:
            return []
        if not (self._held or in_doubt):
            return [scrape]
        self._held.append(scrape)
        return self.release() if len(self._held) >= PROBATION_POLLS else []

    def _has_leapt(self, reading: Reading, current: Reading) -> bool:
        """Without a start time, a busier engine is told apart only by how far its counts rose."""
        rise = reading.observed(Timer.FIRST_TOKEN) - current.observed(Timer.FIRST_TOKEN)
        last_rise, self._last_rise = self._last_rise, rise
        waiting = sum(series.waiting or 0 for series in current.series.values())
        return reading.started_at is None and rise > ORDINARY_RISE + waiting + 2 * last_rise

    def _has_returned(self, reading: Reading, current: Reading) -> bool:
        for former in self._former:
            if not continues(reading, former):
                continue
            if not continues(reading, current):
                return True
            # It could follow either; a leap to just past the former one gives it away.
            if reading.tokens - former.tokens < former.tokens - current.tokens:
                return True
        return False


def continues(reading: Reading, earlier: Reading) -> bool:
    """Whether one process can have served both scrapes in this order.

    Only counts are compared: a request that ends unscheduled makes a sum fall.
    """
    if reading.engine != earlier.engine:
        return False
    starts = (reading.started_at, earlier.started_at)
    if None not in starts and starts[0] != starts[1]:
        return False
    shared = reading.series.keys() & earlier.series.keys()
    return bool(shared) and not any(fell(reading.series[k], earlier.series[k]) for k in shared)


def fell(series: Series, earlier: Series) -> bool:
    timers = series.timers.keys() & earlier.timers.keys()
    changed = (t for t in timers if series.timers[t] != earlier.timers[t])
    return any(min(series.timers[t].since(earlier.timers[t]).counts) < 0 for t in changed) or any(
        series.counts[count] < earlier.counts.get(count, 0)
        for count in _RISING
        if count in series.counts
    )


def _remembering(reading: Reading, earlier: Reading) -> Reading:
    """Keeps what this scrape lacks, so that a restart is noticed even after a partial scrape."""
    series = {}
    for key, now in reading.series.items():
        then = earlier.series.get(key, now)
        whole = now.timers.keys() >= then.timers.keys() and now.counts.keys() >= then.counts.keys()
        series[key] = now if whole else _merged(now, then)
    return replace(reading, series=series, started_at=reading.started_at or earlier.started_at)


def _merged(now: Series, then: Series) -> Series:
    return replace(now, timers={**then.timers, **now.timers}, counts={**then.counts, **now.counts})


def _is_anonymous_and_unused(reading: Reading) -> bool:
    """Such an engine looks the same after a restart; only the closed port tells."""
    return reading.started_at is None and not reading.tokens
