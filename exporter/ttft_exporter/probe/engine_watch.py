"""Watches an engine's metrics around one request, to learn what the engine made of it."""

import threading
import time
from dataclasses import dataclass, replace
from typing import Self

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.readings import Count, Reading, Role, Timer
from ttft_exporter.plumbing.address import Address
from ttft_exporter.probe.api import api_root
from ttft_exporter.probe.attempt import Attempt, EngineTiming
from ttft_exporter.probe.rise import Rise
from ttft_exporter.sources.engines import read_poll
from ttft_exporter.sources.polling import Poller

READ_TIMEOUT_SECONDS = 2.0
# The rest between two reads: short for a request of ordinary length, then a share of its age.
REST_SECONDS, ORDINARY_SECONDS, REST_SHARE = 0.008, 3.0, 0.02
CLOSED_REST_SECONDS = 0.1  # a refused connection costs the engine nothing
# An engine can answer a moment before it counts.
COUNTING_LAG_SECONDS = 0.05
_NOTHING_YET = Reading("", {})


@dataclass(frozen=True, slots=True)
class EngineActivity:
    """What one engine's metrics showed."""

    was_up: bool = False
    # It refused connections, or slept, from before the request until then.
    closed_until: float | None = None
    opened: bool = False
    problem: str = ""
    is_asleep: bool = False
    is_worker: bool = False  # of a prefill pool or a decode pool
    lag: float = 0.0  # the longest that its server took to give a scrape
    missed: bool = False  # it gave no request a first token
    was_busy: bool = False
    timing: EngineTiming | None = None
    did_part: bool = False  # another engine served the same request
    sampled_between: tuple[float, float] | None = None  # the first token, on our clock
    cached_tokens: float | None = None
    kv_wait: float | None = 0.0  # of a typical request meanwhile; None if it cannot be told

    @property
    def takes_requests(self) -> bool:
        """One sent straight to a sleeping engine, or past a worker's router, can crash it."""
        return (self.was_up or self.opened) and not (self.is_asleep or self.is_worker)


def metrics_poller(address: Address) -> Poller:
    root = api_root(address)[0]
    metrics = replace(root, path=root.path.removesuffix("/v1") + "/metrics")
    return Poller(metrics, READ_TIMEOUT_SECONDS, filtered=True)


class EngineWatch:
    """Reads often only while nobody else uses the engine, since each read takes its time."""

    def __init__(self, poller: Poller, *, times_first_token: bool) -> None:
        self._poller = poller
        self._times_first_token = times_first_token
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._before: Reading | None = None
        self._was_up = self._has_answered = self._is_closed = self._opened = False
        self._latest = _NOTHING_YET
        self._problem = ""
        self._closed_until: float | None = None
        self._asked = self._took = self._lag = self._waited_for_kv = 0.0
        self._risen: tuple[float, float, bool] | None = None

    def __enter__(self) -> Self:
        self._before = self._read()
        self._was_up = self._has_answered and not self._is_closed
        if self._is_closed or (self._times_first_token and _is_idle(self._before)):
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._end()
        self._poller.close()

    def activity(self, attempt: Attempt | None = None) -> EngineActivity:
        """To be asked once the request has ended."""
        self._end()
        if self._is_closed:
            self._read()  # a short answer can come and go between two reads
        before = self._before or (_NOTHING_YET if self._opened else None)
        if before is None or attempt is None or not attempt.token_times:
            return self._state()
        rise = self._rise(before)
        if rise and not (rise.count(Timer.FIRST_TOKEN) and rise.count(Timer.DURATION)):
            time.sleep(COUNTING_LAG_SECONDS)
            rise = self._rise(before)
        if rise is None:
            return self._state()
        first_tokens = rise.count(Timer.FIRST_TOKEN)
        was_busy = bool(_load(before)) or first_tokens > 1
        seen = replace(
            self._state(), missed=not first_tokens, was_busy=was_busy, kv_wait=rise.kv_wait()
        )
        if first_tokens != 1 or not rise.is_of(attempt, was_busy):
            return seen
        timing = rise.timing(self._waited_for_kv)
        made_one_of_many = rise.tokens(Count.OUTPUT_TOKENS) == 1 < len(attempt.token_times)
        return replace(
            seen,
            timing=timing,
            did_part=made_one_of_many or seen.is_worker,
            sampled_between=self._sampled_between(timing),
            cached_tokens=rise.tokens(Count.LOCAL_CACHE),
        )

    def _state(self) -> EngineActivity:
        return EngineActivity(
            self._was_up,
            self._closed_until,
            self._opened,
            self._problem,
            is_asleep=self._latest.asleep,
            is_worker=any(series.role is not Role.BOTH for series in self._latest.series.values()),
            lag=self._lag,
        )

    def _end(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()

    def _read(self) -> Reading | None:
        is_first, last_asked, self._asked = not self._asked, self._asked, time.monotonic()
        poll = self._poller.poll()
        try:
            reading, self._problem = read_poll(poll), ""
        except UnreadableError as error:
            reading, self._problem = None, str(error)
        self._latest = reading or self._latest
        if (poll.refused or self._latest.asleep) and (is_first or self._is_closed):
            self._is_closed, self._closed_until = True, self._asked
        elif self._is_closed:
            self._is_closed, self._opened = False, True
            self._closed_until = (last_asked + self._asked) / 2
        self._took, self._lag = poll.took, max(self._lag, poll.took)
        self._has_answered = poll.status is not None and poll.status < 500
        return reading

    def _rise(self, before: Reading) -> Rise | None:
        after = self._read()
        return Rise(before, after) if after else None

    def _follow(self) -> None:
        began = time.monotonic()
        while True:
            age, last_asked, was_closed = time.monotonic() - began, self._asked, self._is_closed
            rest = REST_SECONDS if age < ORDINARY_SECONDS else REST_SHARE * age
            rest = min(rest, CLOSED_REST_SECONDS if was_closed else 1.0)
            if self._stop.wait(max(rest, self._took)):
                return
            reading = self._read()
            if self._is_closed:
                continue
            if was_closed:
                began = self._asked
            if reading is None or not self._times_first_token:
                return
            rise = Rise(self._before or _NOTHING_YET, reading)
            if rise.count(Timer.FIRST_TOKEN):
                had_finished = bool(rise.count(Timer.DURATION))
                self._risen = (last_asked, self._asked + self._took, had_finished)
                return
            if _load(reading) > 1:
                return
            if _waits_for_kv(reading):
                self._waited_for_kv += self._asked - last_asked

    def _sampled_between(self, timing: EngineTiming) -> tuple[float, float] | None:
        if self._risen is None:
            return None
        after, before, had_finished = self._risen
        if not had_finished:
            return after, before
        # What was seen is the finish: some engines count the first token only then.
        return None if timing.decode is None else (after - timing.decode, before - timing.decode)


def _load(reading: Reading) -> float:
    return sum((s.waiting or 0) + (s.running or 0) for s in reading.series.values())


def _waits_for_kv(reading: Reading) -> bool:
    return any(
        s.deferred if s.transferring is None and s.role is Role.DECODE else s.transferring
        for s in reading.series.values()
    )


def _is_idle(reading: Reading | None) -> bool:
    """An engine with no gauges may be busy."""
    if reading is None or all(series.running is None for series in reading.series.values()):
        return False
    return not _load(reading)
