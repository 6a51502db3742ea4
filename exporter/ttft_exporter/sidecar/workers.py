"""Threads that do one job together, and are started again if one of them dies."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence

from ttft_exporter.model.text import printable
from ttft_exporter.plumbing.notices import log
from ttft_exporter.sidecar.monitor import SidecarMonitor

LONGEST_PAUSE_SECONDS = 60.0

Start = Callable[[threading.Event], Sequence[threading.Thread]]


class Worker:
    """`start` gets a stop event and returns running threads. Its series go when they do."""

    def __init__(self, name: str, start: Start, monitor: SidecarMonitor) -> None:
        self._name, self._start, self._monitor = name, start, monitor
        self._stop = threading.Event()
        self.threads: Sequence[threading.Thread] = ()
        self._added: list[object] = []
        self._is_running, self._has_run = False, False
        self._started_at = self._due_at = self._pause = 0.0

    def keep_running(self) -> bool:
        """Returns whether it had to be started again."""
        if self._is_running and not all(thread.is_alive() for thread in self.threads):
            log.error("%s died, and will be started again", printable(self._name))
            self._fail()
        if self._is_running or time.monotonic() < self._due_at:
            return False
        is_restart, self._has_run = self._has_run, True
        self._launch()
        return is_restart

    def stop(self) -> None:
        self._stop.set()
        self._is_running = False
        self._monitor.collectors = [c for c in self._monitor.collectors if c not in self._added]

    def _launch(self) -> None:
        self._stop, self._started_at = threading.Event(), time.monotonic()
        self._is_running, before = True, list(self._monitor.collectors)
        try:
            try:
                self.threads = self._start(self._stop)
            finally:
                self._added = [c for c in self._monitor.collectors if c not in before]
        except Exception:  # noqa: BLE001
            log.exception("cannot start %s", printable(self._name))
            self._fail()

    def _fail(self) -> None:
        """One that keeps dying waits longer each time."""
        self.stop()
        now = time.monotonic()
        if now - self._started_at > LONGEST_PAUSE_SECONDS:
            self._pause = 0.0
        self._due_at = now + self._pause
        self._pause = min(2 * self._pause or 1.0, LONGEST_PAUSE_SECONDS)


def in_a_thread(name: str, run: Callable[[threading.Event], None]) -> Start:
    def start(stop: threading.Event) -> list[threading.Thread]:
        thread = threading.Thread(target=run, args=(stop,), name=name, daemon=True)
        thread.start()
        return [thread]

    return start


def stop_all(workers: Iterable[Worker], seconds: float) -> None:
    """Waits only this long, since any of them may hang."""
    deadline, threads = time.monotonic() + seconds, list[threading.Thread]()
    for worker in workers:
        worker.stop()
        threads += worker.threads
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
