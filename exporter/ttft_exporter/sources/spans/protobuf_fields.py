"""Cuts a protobuf message into its fields, without decoding or copying them."""

from collections.abc import Iterator

from ttft_exporter.model.errors import UnreadableError

_FIXED_BYTES = {1: 8, 5: 4}  # by wire type
_VARINT, _DELIMITED = 0, 2


class FieldCutter:
    """Raises UnreadableError once it has cut `limit` fields in all and meets another."""

    def __init__(self, limit: int) -> None:
        self._limit, self._count = limit, 0

    def parts(self, message: memoryview, number: int) -> Iterator[memoryview]:
        """The messages in the fields of this number."""
        return (part for n, _, part in self.fields(message) if n == number and part is not None)

    def fields(self, message: memoryview) -> Iterator[tuple[int, memoryview, memoryview | None]]:
        """Each field's number, its bytes and, if it may hold a message, that message."""
        end = 0
        try:
            while (start := end) < len(message):
                self._count += 1
                if self._count > self._limit:
                    raise UnreadableError(f"it has over {self._limit:,} spans and other parts")
                tag, at = _varint(message, start)
                number, kind = tag >> 3, tag & 7
                if kind == _DELIMITED:
                    size, at = _varint(message, at)
                    end = at + size
                else:
                    end = _varint(message, at)[1] if kind == _VARINT else at + _FIXED_BYTES[kind]
                if end > len(message) or not number:
                    raise IndexError
                yield number, message[start:end], message[at:end] if kind == _DELIMITED else None
        except LookupError:
            raise UnreadableError("it is not an OTLP ExportTraceServiceRequest") from None


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    if (value := message[at]) < 128:  # most are, and the loop is slow
        return value, at + 1
    value = 0
    for shift in range(0, 70, 7):
        byte, at = message[at], at + 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
    raise IndexError
