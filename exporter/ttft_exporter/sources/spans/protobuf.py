"""OTLP's protobuf form. Imported only when spans are received, since protobuf is heavy.

The schema here is the part of OTLP's that we read, with two changes that are the same on the wire.
Attributes are a map to bytes, since looking up seven keys costs far less than visiting each one.
Lists of messages are lists of bytes, so that they are counted before they take up memory.
"""

import math
import struct
from functools import lru_cache
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.sources.spans import (
    MODEL,
    NUMBERS,
    TARGET,
    TTFT,
    Batch,
    Span,
    interval_of,
    record_of,
)

MAX_SPANS_PER_MESSAGE = 100_000

# message: {field number: (name, type)}. A list marks a repeated field.
_SCHEMA: dict[str, dict[int, tuple[str, Any]]] = {
    "Request": {1: ("resource_spans", [Field.TYPE_BYTES])},
    "ResourceSpans": {1: ("resource", "Resource"), 2: ("scope_spans", [Field.TYPE_BYTES])},
    "Resource": {1: ("attributes", dict)},
    "ScopeSpans": {2: ("spans", [Field.TYPE_BYTES])},
    "Span": {
        1: ("trace_id", Field.TYPE_BYTES),
        2: ("span_id", Field.TYPE_BYTES),
        5: ("name", Field.TYPE_BYTES),
        7: ("start_time_unix_nano", Field.TYPE_FIXED64),
        8: ("end_time_unix_nano", Field.TYPE_FIXED64),
        9: ("attributes", dict),
    },
    "AnyValue": {  # and field 4, a double, which _number reads itself
        1: ("text", Field.TYPE_STRING),
        3: ("whole", Field.TYPE_INT64),
    },
}
_TAGGED_DOUBLE = struct.Struct("<xd")
_DOUBLE_TAG = 4 << 3 | 1
_LONGEST_NUMBER = 40  # bytes, when it is written as text


def _message_classes() -> list[Any]:
    file = FileDescriptorProto(name="otlp_subset.proto", syntax="proto2")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for number, (field_name, kind) in fields.items():
            field = message.field.add(name=field_name, number=number, label=Field.LABEL_OPTIONAL)
            if kind is dict:
                entry = message.nested_type.add(name="AttributesEntry", options={"map_entry": True})
                entry.field.add(name="key", number=1, type=Field.TYPE_STRING)
                entry.field.add(name="value", number=2, type=Field.TYPE_BYTES)
                kind = [f"{name}.{entry.name}"]
            if isinstance(kind, list):
                field.label, kind = Field.LABEL_REPEATED, kind[0]
            if isinstance(kind, str):
                field.type, field.type_name = Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = kind
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in _SCHEMA]


_Request, _ResourceSpans, _Resource, _ScopeSpans, _Span, _AnyValue = _message_classes()


def decode(body: bytes) -> list[Batch]:
    batches, room = [], MAX_SPANS_PER_MESSAGE
    try:
        resources = _Request.FromString(body).resource_spans
        room = _spend(room, len(resources))
        for resource in map(_ResourceSpans.FromString, resources):
            batch = Batch(_text(resource.resource.attributes.get(TARGET)))
            room = _spend(room, len(resource.scope_spans))
            for scope in map(_ScopeSpans.FromString, resource.scope_spans):
                room = _spend(room, len(scope.spans))
                batch.spans.extend(map(_record, scope.spans))
            batches.append(batch)
    except (DecodeError, UnicodeDecodeError):
        raise UnreadableError("it is not an OTLP ExportTraceServiceRequest") from None
    return batches


def _spend(room: int, parts: int) -> int:
    if parts > room:
        raise UnreadableError(f"it has over {MAX_SPANS_PER_MESSAGE:,} spans")
    return room - parts


def _record(encoded: bytes) -> Span:
    span = _Span.FromString(encoded)
    attributes, start = span.attributes, span.start_time_unix_nano
    if TTFT not in attributes:
        name = span.name[:100].decode(errors="replace")
        return interval_of(name, start, span.end_time_unix_nano, span.trace_id.hex())
    numbers = {key: _number(attributes[key]) for key in NUMBERS if key in attributes}
    model = _text(attributes[MODEL]) if MODEL in attributes else None
    return record_of(numbers, model, start, span.trace_id.hex(), span.span_id.hex())


def _number(encoded: bytes) -> float:
    if len(encoded) == _TAGGED_DOUBLE.size and encoded[0] == _DOUBLE_TAG:
        seconds: float = _TAGGED_DOUBLE.unpack(encoded)[0]
        return seconds
    return _other_number(encoded) if len(encoded) <= _LONGEST_NUMBER else math.nan


@lru_cache(maxsize=16384)  # token counts repeat
def _other_number(encoded: bytes) -> float:
    value = _AnyValue.FromString(encoded)
    try:
        return float(value.whole if value.HasField("whole") else value.text)
    except ValueError:
        return math.nan


def _text(encoded: bytes | None) -> str | None:
    text = _AnyValue.FromString(encoded or b"").text
    return text if text and isinstance(text, str) else None  # bad UTF-8 comes as bytes
