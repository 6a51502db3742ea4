"""Reads the config and the web config again when they change, or on SIGHUP."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from stat import S_IFDIR, S_IFMT, S_IFREG

from ttft_exporter import catalogue as c
from ttft_exporter.model.errors import TtftError
from ttft_exporter.model.text import printable
from ttft_exporter.plumbing.notices import log
from ttft_exporter.plumbing.rotating import Stamp, stamp
from ttft_exporter.series.families import Families

CHECK_EVERY_SECONDS, CONFIRM_AFTER_SECONDS = 3.0, 1.0
RETRY_AFTER_SECONDS = 10.0  # the cause may lie outside the file, as a port in use does


class Reloadable:
    """`load` puts the files in force, or raises TtftError and changes nothing."""

    def __init__(
        self, path: str | None, load: Callable[[], None], files: Callable[[], Iterable[str | None]]
    ) -> None:
        self.path, self._load, self._files = path, load, files
        self.problem: str | None = None
        self._tried: Stamp = ()
        self._seen: Stamp = ()
        self._tried_at = 0.0
        self._was_empty = False

    def load(self) -> None:
        """The first time."""
        self._tried = self._seen = stamp(self._files())
        self._tried_at, self._was_empty = time.monotonic(), self._is_empty()
        try:
            self._load()
        except TtftError as error:
            self.problem = str(error)
            raise

    @property
    def is_changing(self) -> bool:
        return self._seen != self._tried and not self._is_a_pipe()

    def check(self, forced: bool) -> None:
        """A change counts once it has stood from one check to the next: its writer may be busy."""
        before, self._seen = self._seen, stamp(self._files())
        is_retry_due = self.problem and time.monotonic() - self._tried_at > RETRY_AFTER_SECONDS
        if forced or (self._seen == before and (self._seen != self._tried or is_retry_due)):
            self._reload(forced)

    def _reload(self, forced: bool) -> None:
        name = printable(self.path or "the flags")
        if self._is_a_pipe():
            if forced:
                log.warning("%s is not a file, so it cannot be read again", name)
            return
        # Files that the first load named, such as certificates, have only now been stamped.
        is_news = forced or self.problem or self._seen[: len(self._tried)] != self._tried
        self._tried, self._tried_at = self._seen, time.monotonic()
        try:
            if self._is_empty() and not self._was_empty:
                raise TtftError(f"{self.path}: it is empty, as a file is while being written")
            self._load()
        except TtftError as error:
            if forced or str(error) != self.problem:
                log.error("%s; nothing has changed", printable(str(error)))
            self.problem = str(error)
        else:
            self.problem, self._was_empty = None, self._is_empty()
            if is_news:
                log.info("reloaded %s", name)

    def _is_empty(self) -> bool:
        return (found := self._stat()) is not None and found.st_size == 0

    def _is_a_pipe(self) -> bool:
        kind = S_IFMT(found.st_mode) if (found := self._stat()) else S_IFREG
        return self.path == "-" or kind not in (S_IFREG, S_IFDIR)

    def _stat(self) -> os.stat_result | None:
        try:
            return Path(self.path).stat() if self.path else None
        except OSError:
            return None


class Reloader:
    """It has a thread to itself, since a file on a network mount can hang."""

    def __init__(self, reloadables: Sequence[Reloadable]) -> None:
        self._reloadables, self._asked = reloadables, threading.Event()

    def ask(self) -> None:
        self._asked.set()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            is_changing = any(each.is_changing for each in self._reloadables)
            pause = CONFIRM_AFTER_SECONDS if is_changing else CHECK_EVERY_SECONDS
            if forced := self._asked.wait(pause):
                self._asked.clear()
            for reloadable in () if stop.is_set() else self._reloadables:
                reloadable.check(forced)

    def collect(self, out: Families) -> None:
        out.add(c.CONFIG_OK, [], int(not any(each.problem for each in self._reloadables)))
