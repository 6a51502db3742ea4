"""Time limits for calls that can hang in a driver, where nothing can interrupt them."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from ttft_exporter.sources.gpu.readings import GpuError

K = TypeVar("K")
T = TypeVar("T")
PATIENCE_SECONDS = 3.0


class HungError(GpuError):
    def __init__(self) -> None:
        super().__init__(f"a call has not returned in {PATIENCE_SECONDS:g} s")


class _Call(threading.Thread, Generic[T]):
    def __init__(self, job: Callable[[], T]) -> None:
        # A daemon, so that it cannot hold up the exit.
        super().__init__(name="gpu call", daemon=True)
        self._job = job
        self._outcome: T | GpuError = HungError()
        self._bug: Exception | None = None

    def run(self) -> None:
        try:
            self._outcome = self._job()
        except GpuError as error:
            self._outcome = error
        except Exception as error:  # noqa: BLE001
            self._bug = error

    def outcome(self, deadline: float) -> T | GpuError:
        self.join(max(deadline - time.monotonic(), 0))
        if self._bug:
            raise self._bug
        return self._outcome


class Calls:
    """At most one call for each key is under way. An answer that comes late is dropped."""

    def __init__(self) -> None:
        self._latest: dict[object, threading.Thread] = {}

    @property
    def any_hangs(self) -> bool:
        return any(call.is_alive() for call in self._latest.values())

    def each(self, jobs: Mapping[K, Callable[[], T]]) -> dict[K, T | GpuError]:
        """Side by side, so that one that hangs costs only its own answer."""
        self._latest = {key: call for key, call in self._latest.items() if call.is_alive()}
        calls = {key: _Call(job) for key, job in jobs.items() if key not in self._latest}
        for key, call in calls.items():
            call.start()
            self._latest[key] = call
        deadline = time.monotonic() + PATIENCE_SECONDS
        return {key: calls[key].outcome(deadline) if key in calls else HungError() for key in jobs}

    def one(self, key: object, job: Callable[[], T]) -> T:
        outcome = self.each({key: job})[key]
        if isinstance(outcome, GpuError):
            raise outcome
        return outcome
