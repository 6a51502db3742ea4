"""Spans in files: OTLP/JSON as a collector's file exporter writes it, or one flat span a line."""

import base64
import math
from collections.abc import Iterator, Mapping
from typing import Any

from ttft_exporter.sources.spans import MODEL, NUMBERS, TTFT, Span, interval_of, record_of


def holds_spans(entry: Mapping[str, Any]) -> bool:
    return any(_get(entry, *names) is not None for names in (_RESOURCES, _START))


def spans_in(entry: Mapping[str, Any]) -> Iterator[Span]:
    resources = _get(entry, *_RESOURCES)
    if resources is None:
        yield _record(entry)
        return
    for resource in _objects(resources):
        for scope in _objects(_get(resource, "scopeSpans", "scope_spans")):
            yield from map(_record, _objects(scope.get("spans")))


_RESOURCES = ("resourceSpans", "resource_spans")
_START = ("startTimeUnixNano", "start_time_unix_nano")


def _record(span: Mapping[str, Any]) -> Span:
    attributes = span.get("attributes")
    if not isinstance(attributes, dict):
        attributes = {str(a.get("key")): _unwrapped(a.get("value")) for a in _objects(attributes)}
    start, trace_id = _nanoseconds(_get(span, *_START)), _hex(_get(span, "traceId", "trace_id"))
    if TTFT not in attributes:
        end = _nanoseconds(_get(span, "endTimeUnixNano", "end_time_unix_nano"))
        return interval_of(str(span.get("name")), start, end, trace_id)
    model = attributes.get(MODEL)
    return record_of(
        {key: _number(attributes[key]) for key in NUMBERS if key in attributes},
        model.encode(errors="replace").decode() if isinstance(model, str) else None,
        start,
        trace_id,
        _hex(_get(span, "spanId", "span_id")),
    )


def _get(entry: Mapping[str, Any], camel: str, snake: str) -> Any:
    return entry.get(camel, entry.get(snake))


def _objects(value: Any) -> list[Mapping[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _unwrapped(value: Any) -> Any:
    """{"doubleValue": 1.5} and its kin."""
    return next(iter(value.values()), None) if isinstance(value, dict) else value


def _number(value: Any) -> float:
    try:
        return float(value)  # OTLP/JSON writes 64-bit integers as text
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _nanoseconds(value: Any) -> int:
    return int(number) if math.isfinite(number := _number(value)) else 0


def _hex(identifier: Any) -> str:
    """OTLP/JSON has ids in hex; protobuf's own JSON printer has them in base64."""
    text = str(identifier or "")
    try:
        return base64.b64decode(text).hex() if text.endswith("=") else bytes.fromhex(text).hex()
    except ValueError:
        return ""
