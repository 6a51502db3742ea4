"""Runs the probes that the config names, also after a reload, and exports their results."""

import threading
from typing import TYPE_CHECKING

from ttft_exporter.config.probes import Probe
from ttft_exporter.series.families import Families
from ttft_exporter.sidecar.monitor import SidecarMonitor

if TYPE_CHECKING:
    from ttft_exporter.sidecar.periodic_probe import PeriodicProbe

RELOAD_NOTICED_WITHIN_SECONDS = 4.0


class Probes:
    def __init__(self, monitor: SidecarMonitor) -> None:
        self._monitor = monitor
        self._running: dict[Probe, PeriodicProbe] = {}  # replaced whole, so it needs no lock

    def follow(self, stop: threading.Event) -> None:
        while True:
            self._run_only(self._monitor.config.probes)
            if stop.wait(RELOAD_NOTICED_WITHIN_SECONDS):
                return self._run_only(())

    def collect(self, out: Families) -> None:
        for probe in self._running.values():
            probe.collect(out)

    def _run_only(self, wanted: tuple[Probe, ...]) -> None:
        """One that a reload left as it was keeps its counters and its schedule."""
        if wanted == tuple(self._running):
            return
        from ttft_exporter.sidecar.periodic_probe import PeriodicProbe  # loads only when used

        earlier = self._running
        self._running = {
            probe: earlier.get(probe) or PeriodicProbe(probe, self._monitor) for probe in wanted
        }
        for probe in earlier.keys() - self._running.keys():
            earlier[probe].stop.set()
        for probe in self._running.keys() - earlier.keys():
            self._running[probe].start()
