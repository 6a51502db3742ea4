"""Counts the fields in a batch's large parts, so that millions of tiny ones are refused early."""

from collections.abc import Mapping

from ttft_exporter.sources.spans.protobuf_fields import FieldCutter

MAX_FIELDS = 150_000
_LARGE_BYTES = 256 << 10

_Parts = Mapping[int, "_Parts"]
_RESOURCE: _Parts = {}
# By field number: the request's resource_spans; their resource and scope_spans; their spans.
_REQUEST: _Parts = {1: {1: _RESOURCE, 2: {2: {}}}}


def check_fields(message: bytes) -> None:
    """Raises UnreadableError if there are too many."""
    if len(message) > _LARGE_BYTES:
        _count(FieldCutter(MAX_FIELDS), memoryview(message), _REQUEST)


def _count(cutter: FieldCutter, message: memoryview, parts: _Parts) -> None:
    for number, _, part in cutter.fields(message):
        inner = parts.get(number)
        # Repeats of a resource are one resource, however small each is.
        if part and inner is not None and (len(part) > _LARGE_BYTES or inner is _RESOURCE):
            _count(cutter, part, inner)
