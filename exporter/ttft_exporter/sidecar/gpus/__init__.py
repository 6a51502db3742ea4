"""The watch on the GPUs. Its code is loaded off the main thread, and only if it is wanted."""

import threading
from collections.abc import Callable

from ttft_exporter.series.families import Families
from ttft_exporter.sidecar.monitor import SidecarMonitor

LONGEST_TICK_SECONDS = 1.0
TICKS_PER_READ = 5


class GpuReader:
    def __init__(self, monitor: SidecarMonitor, interval: float) -> None:
        self._monitor, self._tick = monitor, min(interval, LONGEST_TICK_SECONDS)
        self._collect: Callable[[Families], None] = lambda _: None

    def run(self, stop: threading.Event) -> None:
        while not self._monitor.config.gpus.enabled:
            if stop.wait(TICKS_PER_READ * self._tick):
                return
        from ttft_exporter.sidecar.gpus.watch import GpuWatch

        watch = GpuWatch(self._monitor, self._tick, TICKS_PER_READ * self._tick)
        self._collect = watch.collect
        watch.run(stop)

    def collect(self, out: Families) -> None:
        self._collect(out)
