"""Notices that this process stood still, as under SIGSTOP or in a paused VM or cgroup."""

import functools
import threading
import time

BEAT_SECONDS = 0.5


class Heartbeat:
    def __init__(self) -> None:
        self._beat_at, self._thawed_at = time.monotonic(), 0.0
        threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()

    def missed_since(self, moment: float) -> bool:
        """`moment` is on the monotonic clock. After a thaw, the caller may run before the beat."""
        is_late = time.monotonic() - self._beat_at > 2 * BEAT_SECONDS
        return is_late or self._thawed_at > moment

    def _beat(self) -> None:
        while True:
            time.sleep(BEAT_SECONDS)
            if (now := time.monotonic()) - self._beat_at > 2 * BEAT_SECONDS:
                self._thawed_at = now
            self._beat_at = now


heartbeat = functools.cache(Heartbeat)  # one for the process
