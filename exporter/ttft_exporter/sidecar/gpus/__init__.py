"""Starts the watch on the GPUs. Its code is loaded off the main thread, and only if wanted."""

import threading

from ttft_exporter.sidecar.monitor import SidecarMonitor

LONGEST_TICK_SECONDS = 1.0
TICKS_PER_READ = 5


def watch_gpus(
    monitor: SidecarMonitor, stop: threading.Event, interval: float
) -> list[threading.Thread]:
    """Starts its threads and returns them. They follow `monitor.config` as it is reloaded."""
    tick = min(interval, LONGEST_TICK_SECONDS)
    watch = None

    def run() -> None:
        nonlocal watch
        while not monitor.config.gpus.enabled:
            if stop.wait(TICKS_PER_READ * tick):
                return
        from ttft_exporter.sidecar.gpus.watch import GpuWatch

        watch = GpuWatch(monitor, tick, TICKS_PER_READ * tick)
        watch.run(stop)

    monitor.collectors.append(lambda out: watch.collect(out) if watch else None)
    thread = threading.Thread(target=run, name="gpus", daemon=True)
    thread.start()
    return [thread]
