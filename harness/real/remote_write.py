"""Writes series with any past into a store, by Prometheus's remote write protocol."""

import math
import struct
from functools import cache

from harness.protobuf import field, varint
from harness.real.processes import post

STALE = object()  # in place of a value: the series has ended
_STALE_BITS = struct.pack("<Q", 0x7FF0000000000002)


def write(store, encoded_series):
    body = b"".join(encoded_series)
    # Snappy's framing around one uncompressed run.
    packed = varint(len(body)) + b"\xfc" + struct.pack("<I", len(body) - 1) + body
    headers = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
    post(f"{store.url}/api/v1/write", packed, headers)


def encode_series(labels, samples, exemplars=b""):
    """One TimeSeries of a WriteRequest. `labels` has `__name__`; the rest is encoded already."""
    return field(1, encode_labels(labels) + samples + exemplars)


def encode_labels(labels):
    return b"".join(_label(name, labels[name]) for name in sorted(labels) if labels[name])


def encode_samples(points):
    """From (Unix seconds, value)."""
    return b"".join(field(2, b"\x09" + _double(value) + _time(at)) for at, value in points)


def encode_exemplar(labels, at, value):
    return field(3, encode_labels(labels) + b"\x11" + _double(value) + b"\x18" + _time(at)[1:])


def with_ends(points, step, end):
    """Marks each gap as Prometheus does. Otherwise the last value would linger for 5 minutes."""
    following = [at for at, _ in points[1:]] + [math.inf]
    for (at, value), next_at in zip(points, following, strict=True):
        yield at, value
        if next_at > at + step and at + step <= end:
            yield at + step, STALE


@cache
def _label(name, value):
    return field(1, field(1, name.encode()) + field(2, value.encode()))


@cache
def _time(at):
    return b"\x10" + varint(round(at * 1000))


def _double(value):
    return _STALE_BITS if value is STALE else struct.pack("<d", float(value))
