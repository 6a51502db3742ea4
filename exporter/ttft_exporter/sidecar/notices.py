"""Logs a lasting or recurring trouble once, not once a second."""

import logging
import time

from ttft_exporter.text import printable

REPEAT_AFTER_SECONDS = 600.0
MAX_REMEMBERED = 256

log = logging.getLogger("ttft")


class Notices:
    def __init__(self) -> None:
        self._said_at: dict[str, float] = {}

    def say(self, level: int, message: str) -> bool:
        """Returns whether it was logged."""
        now = time.monotonic()
        said_at = self._said_at.get(message)
        # Each recurrence restarts the wait, so a trouble that never ends is logged only once.
        if said_at is not None or len(self._said_at) < MAX_REMEMBERED:
            self._said_at[message] = now
        else:
            recent = list(self._said_at.items())
            self._said_at = {m: at for m, at in recent if now - at < REPEAT_AFTER_SECONDS}
            return False
        if said_at is not None and now - said_at < REPEAT_AFTER_SECONDS:
            return False
        log.log(level, "%s", printable(message))
        return True
