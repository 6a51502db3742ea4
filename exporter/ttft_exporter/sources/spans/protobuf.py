"""OTLP's protobuf form. Imported only when spans are received, since protobuf is heavy.

Spans are decoded one at a time. A whole batch could take fifty times its size in memory, and one
string of bad UTF-8 would lose all of it.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import TypeVar

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.sources import spans
from ttft_exporter.sources.spans import MODEL, NUMBERS, TARGET, TTFT, Batch
from ttft_exporter.sources.spans.protobuf_fields import FieldCutter

MAX_SPANS_PER_MESSAGE = 100_000
MAX_FIELDS_CUT = 1_000_000  # bounds the time; a span with its own resource and scope takes seven
_DECODED_AT_ONCE_BYTES = 16 << 10
_KEYS = NUMBERS | {MODEL, TARGET}
_Message = TypeVar("_Message", Resource, Span)


def decode(body: bytes) -> list[Batch]:
    cutter = FieldCutter(MAX_FIELDS_CUT)
    every_span = (
        span for resource in _resources(cutter, body) for span in _spans(cutter, resource)
    )
    if list(itertools.islice(every_span, MAX_SPANS_PER_MESSAGE, MAX_SPANS_PER_MESSAGE + 1)):
        raise UnreadableError(f"it has over {MAX_SPANS_PER_MESSAGE:,} spans")
    cutter, batches = FieldCutter(MAX_FIELDS_CUT), []
    for resource in _resources(cutter, body):
        batch = Batch()
        for number, _, part in cutter.fields(resource):
            if part and number == ResourceSpans.RESOURCE_FIELD_NUMBER:
                values = _values(_decoded(cutter, Resource, part))
                batch.target = _text(values, TARGET) or batch.target
            elif part and number == ResourceSpans.SCOPE_SPANS_FIELD_NUMBER:
                encoded = cutter.parts(part, ScopeSpans.SPANS_FIELD_NUMBER)
                batch.spans += (_record(_decoded(cutter, Span, span)) for span in encoded)
        if batch.spans:
            batches.append(batch)
    return batches


def _resources(cutter: FieldCutter, body: bytes) -> Iterator[memoryview]:
    return cutter.parts(memoryview(body), ExportTraceServiceRequest.RESOURCE_SPANS_FIELD_NUMBER)


def _spans(cutter: FieldCutter, resource: memoryview) -> Iterator[memoryview]:
    for scope in cutter.parts(resource, ResourceSpans.SCOPE_SPANS_FIELD_NUMBER):
        yield from cutter.parts(scope, ScopeSpans.SPANS_FIELD_NUMBER)


def _record(span: Span) -> spans.Span:
    values, start, trace_id = _values(span), span.start_time_unix_nano, span.trace_id.hex()
    if TTFT not in values:
        return spans.interval_of(span.name, start, span.end_time_unix_nano, trace_id)
    numbers = {key: _number(value) for key, value in values.items() if key in NUMBERS}
    return spans.record_of(numbers, _text(values, MODEL), start, trace_id, span.span_id.hex())


def _values(message: Resource | Span) -> dict[str, AnyValue]:
    return {key: pair.value for pair in message.attributes if (key := pair.key) in _KEYS}


def _text(values: dict[str, AnyValue], key: str) -> str | None:
    return values[key].string_value if key in values else None


def _decoded(cutter: FieldCutter, kind: type[_Message], encoded: memoryview) -> _Message:
    """One that is large or has bad UTF-8 loses the fields at fault, and unread attributes."""
    if len(encoded) <= _DECODED_AT_ONCE_BYTES:
        with contextlib.suppress(DecodeError):
            return kind.FromString(bytes(encoded))
    kept: dict[int | str, memoryview] = {}  # the last of each, so that they are few
    for number, field, _ in cutter.fields(encoded):
        if len(field) <= _DECODED_AT_ONCE_BYTES and number <= Span.ATTRIBUTES_FIELD_NUMBER:
            with contextlib.suppress(DecodeError):
                attributes = kind.FromString(bytes(field)).attributes
                if not attributes or attributes[0].key in _KEYS:
                    kept[attributes[0].key if attributes else number] = field
    return kind.FromString(b"".join(kept.values()))


def _number(value: AnyValue) -> float:
    if value.HasField("double_value"):
        return value.double_value
    try:
        return float(value.int_value if value.HasField("int_value") else value.string_value)
    except ValueError:
        return math.nan
