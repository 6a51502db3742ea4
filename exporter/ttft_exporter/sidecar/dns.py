"""Keeps a list of the addresses behind one DNS name. A look-up can hang, so it has a thread."""

import logging
import threading
import time
from collections.abc import Callable

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.text import counted
from ttft_exporter.plumbing.notices import Notices, log
from ttft_exporter.sources.discovery import NoSuchNameError, look_up

# A resolver that is starting may deny a name for a moment; a Service scaled to zero stays so.
BELIEVE_NO_ADDRESS_AFTER_SECONDS = 20.0
FRESH_SECONDS = 60.0


class Service:
    def __init__(self, host: str, period: float, on_change: Callable[[], None]) -> None:
        self._host, self._period, self._on_change = host, period, on_change
        self.addresses: list[str] = []
        self._found_at: float | None = None
        self._denied_since: float | None = None
        self._notices = Notices()

    @property
    def is_up(self) -> bool:
        return self._found_at is not None and time.monotonic() - self._found_at < FRESH_SECONDS

    def follow(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.refresh()
            stop.wait(self._period)

    def refresh(self) -> None:
        try:
            addresses = look_up(self._host)
            self._found_at, self._denied_since = time.monotonic(), None
        except UnreadableError as error:
            self._found_at = None
            self._notices.say(logging.WARNING, f"cannot look up {self._host}: {error}")
            addresses = [] if self._is_gone(error) else self.addresses
        if addresses != self.addresses:
            log.info("%s has %s", self._host, counted(len(addresses), "pod"))
            self.addresses = addresses
            self._on_change()

    def _is_gone(self, error: UnreadableError) -> bool:
        if not isinstance(error, NoSuchNameError):
            self._denied_since = None
            return False
        self._denied_since = self._denied_since or time.monotonic()
        return time.monotonic() - self._denied_since >= BELIEVE_NO_ADDRESS_AFTER_SECONDS
