"""Logs a lasting or recurring trouble once, not once a second."""

import logging
import time

from ttft_exporter.model.text import printable

REPEAT_AFTER_SECONDS = 600.0
MAX_REMEMBERED = 256

log = logging.getLogger("ttft")


class Notices:
    def __init__(self) -> None:
        self._said_at: dict[str, float] = {}

    def report(self, doing: str) -> None:
        """Logs the exception being handled, which is a fault of ours."""
        self.say(logging.ERROR, f"internal error while {doing}; please report it", traceback=True)

    def say(self, level: int, message: str, *, traceback: bool = False) -> bool:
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
        log.log(level, "%s", printable(message), exc_info=traceback)
        return True
