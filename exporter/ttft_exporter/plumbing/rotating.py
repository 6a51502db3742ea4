"""Something made from files that are replaced while we run: a token, a certificate, a config."""

import os
import threading
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")
Stamp = tuple[tuple[int, ...] | None, ...]


def stamp(paths: Iterable[str | None]) -> Stamp:
    """Differs once any file is rewritten, replaced or removed. Links are followed."""
    return tuple(_stamp(path) for path in paths if path)


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        found = os.stat(path)  # noqa: PTH116 - a Path costs as much as the call, at every poll
    except OSError:
        return None
    return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


class Rotating(Generic[T]):
    """Halfway through a rotation the files may be unusable; the last good value then stays."""

    def __init__(self, paths: Iterable[str | None], make: Callable[[], T]) -> None:
        self._paths, self._make = tuple(paths), make
        self._lock = threading.Lock()
        self._stamp: Stamp | None = None
        self._value: T | None = None

    def get(self) -> T:
        """Raises the OSError of `make` until that has worked once."""
        with self._lock:
            now = stamp(self._paths)
            if self._value is None or now != self._stamp:
                try:
                    self._value, self._stamp = self._make(), now
                except OSError:
                    if self._value is None:
                        raise
            return self._value
