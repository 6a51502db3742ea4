"""The new lines of a running engine's log, from a file or a pipe."""

import contextlib
import functools
import threading
import time
from collections import deque
from pathlib import Path

from ttft_exporter.plumbing.follow import Follower

# Of a log that was there before us. A start that is still in progress has written far less.
LOOK_BACK_BYTES = 2 << 20
MAX_WAITING_LINES = 5000
LONGEST_WAITING_LINE = 2000
NO_WRITER_PAUSE_SECONDS = 0.5

Heard = tuple[str, float]  # a line, and about when it was written


class LogFeed:
    def __init__(self, path: str) -> None:
        self._path, self._is_first = path, True
        self._follower = Follower(
            path, from_end=True, look_back=LOOK_BACK_BYTES, max_bytes_per_call=LOOK_BACK_BYTES
        )
        self._pipe: deque[Heard] | None = None
        self.began_anew = False  # the last call found a file that was just made, or emptied
        self._find_pipe()

    @property
    def problem(self) -> str | None:
        return self._follower.problem

    def lines(self, now: float) -> list[Heard]:
        is_first, self._is_first = self._is_first, False
        if is_first or self.problem:
            self._find_pipe()
        if self._pipe is not None:
            self._follower.problem = None
            return [self._pipe.popleft() for _ in range(len(self._pipe))]
        if is_first:
            with contextlib.suppress(OSError):
                now = min(now, Path(self._path).stat().st_mtime)
        was_missing = self.problem is not None
        lines = [(line, now) for line in self._follower.lines()]
        self.began_anew = self._follower.began_anew or (was_missing and not self.problem)
        return lines

    def close(self) -> None:
        self._follower.close()

    def _find_pipe(self) -> None:
        with contextlib.suppress(OSError):
            if self._path == "-" or Path(self._path).is_fifo():
                self._pipe = _drained(self._path)


@functools.cache
def _drained(path: str) -> deque[Heard]:
    """A full pipe would stop the engine, so it is emptied at once, and for as long as we run."""
    waiting: deque[Heard] = deque(maxlen=MAX_WAITING_LINES)

    def drain() -> None:
        follower = Follower(path)
        while True:
            lines, now = follower.lines(), time.time()
            pieces = (piece for line in lines for piece in line.split("\r"))
            waiting.extend((piece[:LONGEST_WAITING_LINE], now) for piece in pieces)
            if not follower.behind:
                follower.wait(NO_WRITER_PAUSE_SECONDS)

    threading.Thread(target=drain, name="engine log", daemon=True).start()
    return waiting
