"""Reads NVML in the background, and exports the last snapshot while it is fresh."""

import logging
import math
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

from ttft_exporter import catalogue as c
from ttft_exporter.config.gpus import EngineGpus
from ttft_exporter.plumbing.notices import Notices, log
from ttft_exporter.series.export import GPU_TOTALS
from ttft_exporter.series.families import Families
from ttft_exporter.series.gpus import add_gpus
from ttft_exporter.sidecar.gpus.join import Join
from ttft_exporter.sidecar.monitor import SidecarMonitor
from ttft_exporter.sources.gpu.readings import GpuError, NoLibraryError, Snapshot, Xid
from ttft_exporter.sources.gpu.source import GpuSource
from ttft_exporter.sources.gpu.xids import Fault, remedy_for

LONGEST_RETRY_SECONDS = 60.0
GRACE_SECONDS = 10.0
LONGEST_TICK_SECONDS, TICKS_PER_READ = 1.0, 5


class _Published(NamedTuple):
    snapshot: Snapshot
    owners: Mapping[str, Mapping[str, str]]
    expires_at: float = math.inf


class GpuWatch:
    def __init__(self, monitor: SidecarMonitor, poll_interval: float) -> None:
        """Busy engines' clocks are sampled each tick, and all is read every few ticks."""
        self._monitor, self._tick = monitor, min(poll_interval, LONGEST_TICK_SECONDS)
        self._period = TICKS_PER_READ * self._tick
        self._source = GpuSource(self._tell_of_xid)
        self._join = Join(monitor, self._source)
        self._notices = Notices()
        self._published: _Published | None = None
        self._retry_after = self._period
        self._owes_good_news = True
        self._has_failed = False

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self._round(stop)
            except Exception:  # noqa: BLE001
                # A driver that we mishandle must cost its own series only.
                if not self._has_failed:
                    log.exception("GPUs: internal error; please report it")
                self._has_failed = True
                self._published = _Published(Snapshot(GpuError("an internal error")), {})
                stop.wait(self._back_off())
        self._source.close()

    def _round(self, stop: threading.Event) -> None:
        if not self._monitor.config.gpus:
            self._published = None
            self._source.close()
            stop.wait(self._period)
            return
        started = time.monotonic()
        snapshot = self._source.read()
        owners = self._join.owners(snapshot) if snapshot.gpus else {}
        self._tell(snapshot)
        if not snapshot.has_values:
            self._published = _Published(snapshot, owners)
            stop.wait(self._back_off())
            return
        self._retry_after, ends_at = self._period, started + self._period
        self._published = _Published(snapshot, owners, ends_at + GRACE_SECONDS)
        if not self._join.has_any:
            stop.wait(self._period)
            return
        for _ in range(TICKS_PER_READ):
            if stop.wait(self._tick) or time.monotonic() > ends_at + GRACE_SECONDS:
                return
            self._join.sample(snapshot, self._tick)

    def _back_off(self) -> float:
        seconds = self._retry_after
        self._retry_after = min(2 * seconds, LONGEST_RETRY_SECONDS)
        return seconds

    def collect(self, out: Families) -> None:
        monitor, published = self._monitor, self._published
        if published is None or not monitor.config.gpus:
            return
        if time.monotonic() > published.expires_at:
            out.add(c.NVML_UP, [], 0)
        else:
            add_gpus(out, published.snapshot, published.owners)
        with monitor.lock:
            for name, engine in monitor.engines.items():
                for pool, account in engine.pools.items():
                    for total, metric in GPU_TOTALS.items():
                        out.add(metric, (name, *pool), account.tally.totals.get(total))

    def _tell(self, snapshot: Snapshot) -> None:
        say = self._notices.say
        if failure := snapshot.failure:
            are_expected = any(e.gpus != EngineGpus() for e in self._monitor.config.engines)
            is_usual = isinstance(failure, NoLibraryError) and not are_expected
            level = logging.INFO if is_usual else logging.WARNING
            self._owes_good_news |= say(level, str(snapshot))
            return
        for problem in snapshot.problems:
            self._owes_good_news |= say(logging.WARNING, problem)
        if self._owes_good_news and not snapshot.problems:
            self._owes_good_news = False
            log.info("%s", snapshot)
        for gap in snapshot.gaps():
            say(logging.INFO, gap)

    def _tell_of_xid(self, xid: Xid) -> None:
        remedy = remedy_for(xid.number)
        where = ", ".join(xid.struck) or f"another container's MIG instance of {xid.gpu}"
        level = logging.WARNING if xid.struck and remedy.fault is not Fault.NONE else logging.INFO
        self._notices.say(level, f"{where}: XID {xid.number}: {remedy.words}")
