"""Real Prometheus and VictoriaMetrics on loopback, given a past through remote write."""

import contextlib
import json
import math
import struct
import urllib.error
import urllib.request
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlencode

from harness.real.processes import free_port, get, running, wait_for
from harness.real.programs import debian_program, prometheus_program

STALE = object()  # in place of a value: the series has ended
_STALE_BITS = struct.pack("<Q", 0x7FF0000000000002)
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Store:
    url: str
    pid: int

    def api(self, path, **parameters):
        return json.loads(self.reply(path, **parameters))["data"]

    def read(self, path, **parameters):
        """For the paths that take no POST."""
        return json.loads(get(f"{self.url}/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def reply(self, path, **parameters):
        return self._post(f"/api/v1/{path}", urlencode(parameters, doseq=True).encode())

    def write(self, encoded_series):
        body = b"".join(encoded_series)
        # Snappy's framing around one uncompressed run.
        packed = _varint(len(body)) + b"\xfc" + struct.pack("<I", len(body) - 1) + body
        headers = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
        self._post("/api/v1/write", packed, headers)

    def _post(self, path, body, headers=None):
        request = urllib.request.Request(self.url + path, body, headers or {})
        try:
            with _DIRECT.open(request, timeout=300) as reply:
                return reply.read()
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{path}: {error.read().decode()}\n{body[:600]}") from None


@contextlib.contextmanager
def prometheus(folder):
    (folder / "prometheus.yml").write_text("{}")
    flags = [
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        # A sample is refused if it is over half of this older than the newest.
        "--storage.tsdb.min-block-duration=64d",
        "--storage.tsdb.retention.time=1000d",
        "--web.enable-remote-write-receiver",
        "--enable-feature=exemplar-storage",
    ]
    program = prometheus_program("prometheus")
    with _serving(folder, [program, *flags], "--web.listen-address", "-/ready") as store:
        yield store


@contextlib.contextmanager
def victoria_metrics(folder):
    flags = [
        f"-storageDataPath={folder / 'victoria'}",
        "-retentionPeriod=3",
        "-search.disableCache",
        "-search.latencyOffset=0s",
        "-search.maxQueryLen=65536",
        "-search.maxUniqueTimeseries=1000000",
        "-memory.allowedBytes=3GB",
    ]
    program = debian_program("victoria-metrics", "victoria-metrics")
    with _serving(folder, [program, *flags], "-httpListenAddr", "health") as store:
        yield store


@contextlib.contextmanager
def _serving(folder, command, address_flag, ready_path):
    address = f"127.0.0.1:{free_port()}"
    with running([*command, f"{address_flag}={address}"], folder / "store.log") as process:
        wait_for(lambda: get(f"http://{address}/{ready_path}"), 60, command[0])
        yield Store(f"http://{address}", process.pid)


def encode_series(labels, samples, exemplars=b""):
    """One TimeSeries of a WriteRequest. `labels` has `__name__`; the rest is encoded already."""
    return _field(1, encode_labels(labels) + samples + exemplars)


def encode_labels(labels):
    return b"".join(_label(name, labels[name]) for name in sorted(labels) if labels[name])


def encode_samples(points):
    """From (Unix seconds, value)."""
    return b"".join(_field(2, b"\x09" + _double(value) + _time(at)) for at, value in points)


def encode_exemplar(labels, at, value):
    return _field(3, encode_labels(labels) + b"\x11" + _double(value) + b"\x18" + _time(at)[1:])


def with_ends(points, step, end):
    """Marks each gap as Prometheus does. Otherwise the last value would linger for 5 minutes."""
    following = [at for at, _ in points[1:]] + [math.inf]
    for (at, value), next_at in zip(points, following, strict=True):
        yield at, value
        if next_at > at + step and at + step <= end:
            yield at + step, STALE


@cache
def _label(name, value):
    return _field(1, _field(1, name.encode()) + _field(2, value.encode()))


@cache
def _time(at):
    return b"\x10" + _varint(round(at * 1000))


def _double(value):
    return _STALE_BITS if value is STALE else struct.pack("<d", float(value))


def _field(number, content):
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number):
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])
