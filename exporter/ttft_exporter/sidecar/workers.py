"""A thread that is started again if it dies."""

import threading
import time
from collections.abc import Callable, Sequence

from ttft_exporter.model.text import printable
from ttft_exporter.plumbing.notices import log

LONGEST_PAUSE_SECONDS = 60.0

Run = Callable[[threading.Event], None]  # until the event is set


class Worker:
    def __init__(self, name: str, run: Run, prepare: Callable[[], None] = lambda: None) -> None:
        """`prepare` is called before each start, in the caller's thread."""
        self._name, self._run, self._prepare = name, run, prepare
        self._stop = threading.Event()
        self.thread: threading.Thread | None = None
        self._started_at = self._due_at = self._pause = 0.0

    @property
    def is_alive(self) -> bool:
        return self.thread is not None and self.thread.is_alive()

    def keep_running(self) -> bool:
        """Returns whether it had to be started again."""
        if self.thread and not self.is_alive:
            log.error("%s died, and will be started again", printable(self._name))
            self._fail()
        if self.thread or time.monotonic() < self._due_at:
            return False
        is_restart, self._started_at = bool(self._started_at), time.monotonic()
        self._stop = threading.Event()
        try:
            self._prepare()
            self.thread = threading.Thread(None, self._run, self._name, (self._stop,), daemon=True)
            self.thread.start()
        except Exception:  # noqa: BLE001
            log.exception("cannot start %s", printable(self._name))
            self._fail()
        return is_restart

    def stop(self) -> None:
        self._stop.set()

    def _fail(self) -> None:
        """One that keeps dying waits longer each time."""
        self.thread, now = None, time.monotonic()
        if now - self._started_at > LONGEST_PAUSE_SECONDS:
            self._pause = 0.0
        self._due_at = now + self._pause
        self._pause = min(2 * self._pause or 1.0, LONGEST_PAUSE_SECONDS)


def repeat(
    work: Callable[[float], None], stop: threading.Event, every: float, most_of_a_core: float
) -> None:
    """`work` is given the time. If it is slow, it is called less often."""
    took = 0.0
    while not stop.wait(max(every, took / most_of_a_core)):
        began = time.thread_time()
        work(time.time())
        took = time.thread_time() - began


def stop_all(workers: Sequence[Worker], seconds: float) -> None:
    """Waits only this long, since any of them may hang."""
    deadline = time.monotonic() + seconds
    for worker in workers:
        worker.stop()
    for worker in workers:
        if thread := worker.thread:
            thread.join(max(deadline - time.monotonic(), 0))
