"""Counts a protobuf message's fields before it is decoded.

A field of two bytes takes some sixty once decoded, so a size limit alone does not bound memory.
"""

from collections.abc import Mapping

from ttft_exporter.model.errors import UnreadableError

MAX_FIELDS = 150_000
_HARMLESS_BYTES = 256 << 10
_FIXED_BYTES = {1: 8, 5: 4}  # by wire type
_VARINT, _DELIMITED = 0, 2

_Parts = Mapping[int, "_Parts"]
_RESOURCE: _Parts = {}
# By field number: the request's resource_spans; their resource and scope_spans; their spans.
_REQUEST: _Parts = {1: {1: _RESOURCE, 2: {2: {}}}}


def check_fields(message: bytes) -> None:
    """Raises UnreadableError if decoding it would take too much memory."""
    if len(message) > _HARMLESS_BYTES:
        try:
            _spend(memoryview(message), _REQUEST, MAX_FIELDS)
        except (IndexError, KeyError):
            raise UnreadableError("it is not an OTLP ExportTraceServiceRequest") from None


def _spend(message: memoryview, parts: _Parts, room: int) -> int:
    at = 0
    while at < len(message):
        if (room := room - 1) < 0:
            raise UnreadableError(f"it has over {MAX_FIELDS:,} spans and other parts")
        tag, at = _varint(message, at)
        if tag & 7 == _DELIMITED:
            size, at = _varint(message, at)
            inner = parts.get(tag >> 3)
            # Small parts are decoded one at a time; but repeats of a resource are merged into one.
            if inner is not None and (size > _HARMLESS_BYTES or inner is _RESOURCE):
                room = _spend(message[at : at + size], inner, room)
            at += size
        else:
            at = _varint(message, at)[1] if tag & 7 == _VARINT else at + _FIXED_BYTES[tag & 7]
    return room


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, at = message[at], at + 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
    raise IndexError
