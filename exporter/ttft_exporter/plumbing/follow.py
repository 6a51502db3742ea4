"""Follows a growing file as `tail -F` does, without ever waiting for it."""

import os
import select
import stat
import time

MAX_LINE_BYTES = 1 << 20
MAX_BYTES_PER_CALL = 1 << 20
# Enough of what was last read to tell a file that was emptied and has grown again.
_MARK_BYTES = 256


class Follower:
    """`path` may also be a named pipe, or `-` for standard input.

    `from_end` skips what the file holds at the first call, but for its last `look_back` bytes.
    One that appears later is read whole.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        from_end: bool = False,
        look_back: int = 0,
        max_line_bytes: int = MAX_LINE_BYTES,
        max_bytes_per_call: int = MAX_BYTES_PER_CALL,
    ) -> None:
        self._path, self._from_end, self._look_back = os.fspath(path), from_end, look_back
        self._max_line, self._max_per_call = max_line_bytes, max_bytes_per_call
        self._fd: int | None = None
        self._position, self._mark = 0, b""
        self._partial, self._skipping = b"", False
        self.problem: str | None = None  # why the last call could not read
        self.behind = False  # whether the last call may have left some for the next
        self.began_anew = False  # whether the last call found the file emptied

    def lines(self) -> list[str]:
        """The whole lines written since the last call, without their line ends."""
        self.problem, self.behind, self.began_anew = None, False, False
        from_end, self._from_end = self._from_end, False
        lines: list[str] = []
        try:
            if self._fd is not None:
                lines += self._read(self._fd)  # a rotated file is finished first
                if self.behind or not self._was_replaced(self._fd):
                    return lines
                lines += self._split(b"\n") if self._partial else []
                self.close()
            self._fd = self._open(from_end)
            lines += self._read(self._fd)
        except OSError as error:
            self.problem = (error.strerror or str(error)).lower()
        return lines

    def wait(self, seconds: float) -> None:
        """Until a pipe has more, or for that long. It is for a thread that only drains a pipe."""
        if self._fd is not None and not stat.S_ISREG(os.fstat(self._fd).st_mode):
            readable = select.poll()
            readable.register(self._fd, select.POLLIN)
            events = readable.poll()
            if stat.S_ISCHR(os.fstat(self._fd).st_mode) or not events[0][1] & select.POLLIN:
                time.sleep(seconds)  # it has no writer, or is /dev/null, and would wake us at once
        else:
            time.sleep(seconds)

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
        self._fd = None
        self._rewind()

    def _rewind(self) -> None:
        self._position, self._mark, self._partial, self._skipping = 0, b"", b"", False

    def _open(self, from_end: bool) -> int:
        fd = os.dup(0) if self._path == "-" else os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
        status = os.fstat(fd)
        if from_end and stat.S_ISREG(status.st_mode) and status.st_size > self._look_back:
            self._position = status.st_size - self._look_back
            length = min(_MARK_BYTES, self._position)
            self._mark = os.pread(fd, length, self._position - length)
            self._skipping = not self._mark.endswith(b"\n")
        return fd

    def _was_replaced(self, fd: int) -> bool:
        # While the name is missing, the writer may still be using the file that we hold.
        if self._path == "-" or not os.path.exists(self._path):  # noqa: PTH110
            return False
        return not os.path.samestat(os.stat(self._path), os.fstat(fd))  # noqa: PTH116

    def _read(self, fd: int) -> list[str]:
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            return self._split(self._read_pipe(fd))
        if os.pread(fd, len(self._mark), self._position - len(self._mark)) != self._mark:
            self._rewind()
            self.began_anew = True
        data = os.pread(fd, self._max_per_call, self._position)
        self._position += len(data)
        self._mark = (self._mark + data[-_MARK_BYTES:])[-_MARK_BYTES:]
        self.behind = len(data) == self._max_per_call
        return self._split(data)

    def _read_pipe(self, fd: int) -> bytes:
        data, readable = bytearray(), select.poll()
        readable.register(fd, select.POLLIN)
        while len(data) < self._max_per_call and readable.poll(0):
            if not (more := os.read(fd, min(self._max_per_call - len(data), 1 << 16))):
                break
            data += more
        self.behind = len(data) == self._max_per_call
        return bytes(data)

    def _split(self, data: bytes) -> list[str]:
        # A writer that keeps its place in a file that was emptied leaves zeros before it.
        *whole, self._partial = (self._partial + data).lstrip(b"\0").split(b"\n")
        if self._skipping and whole:
            whole, self._skipping = whole[1:], False
        if self._skipping or len(self._partial) > self._max_line:
            self._partial, self._skipping = b"", True
        kept = [line for line in whole if len(line) <= self._max_line]
        return [line.decode("utf-8-sig", "replace").rstrip("\r") for line in kept]
