"""Cuts a stream of server-sent events into events, however its bytes were divided on the way."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ttft_exporter.model.errors import UnreadableError

MAX_LINE_BYTES = 1 << 20
MAX_LINES = 50_000
_LINE_END = re.compile(rb"\r\n|\n|\r")


class Event(NamedTuple):
    name: str
    data: str


KEEP_ALIVE = Event(":", "")


class EventReader:
    def __init__(self) -> None:
        self._rest = bytearray()
        self._after_return = False
        self._lines_left = MAX_LINES
        self._name = ""
        self._data: list[str] = []

    def feed(self, piece: bytes) -> Iterator[Event]:
        if not piece:
            return
        # A CRLF that was cut in two is still one line end.
        whole = piece.removeprefix(b"\n") if self._after_return else piece
        self._after_return = piece.endswith(b"\r")
        *lines, rest = _LINE_END.split(whole, maxsplit=MAX_LINES + 1)
        self._lines_left -= len(lines)
        if self._lines_left < 0:
            raise UnreadableError(f"the stream is over {MAX_LINES:,} lines long")
        for line in lines:
            line, self._rest = bytes(self._rest) + line, bytearray()
            yield from self._line(line.decode("utf-8-sig", "replace"))
        self._rest += rest
        if len(self._rest) > MAX_LINE_BYTES:
            raise UnreadableError(f"a line of the stream is over {MAX_LINE_BYTES >> 20} MiB long")

    def finish(self) -> Iterator[Event]:
        """Some servers leave out the blank line after the last event."""
        return self.feed(b"\r\r")

    def _line(self, line: str) -> Iterator[Event]:
        field, _, value = line.partition(":")
        if not line:
            if self._data:
                yield Event(self._name, "\n".join(self._data))
            self._name, self._data = "", []
        elif not field:
            yield KEEP_ALIVE
        elif field == "event":
            self._name = value.strip()
        elif field == "data":
            self._data.append(value.removeprefix(" "))
