"""Clients that behave and clients that do not, and what they cost a process. Loopback only."""

import contextlib
import http.client
import re
import socket
import threading
from pathlib import Path

from harness.protobuf import field

OTLP_HEAD = b"POST /v1/traces HTTP/1.1\r\nContent-Type: application/x-protobuf\r\n"


def fetch(port, path="/metrics", tls=None, method="GET", **headers):
    """The response, with its text as `.text`."""
    if tls:
        connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=120, context=tls)
    else:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    with contextlib.closing(connection):
        connection.request(
            method, path, headers={k.replace("_", "-"): v for k, v in headers.items()}
        )
        response = connection.getresponse()
        response.body = response.read()
    response.text = response.body.decode(errors="replace")
    return response


def status_of(pid, field):
    """A number from Linux's /proc/PID/status; sizes are in KiB."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


@contextlib.contextmanager
def stalled_clients(port, count, sent=b""):
    """Each sends as much of this as it can at once, then neither sends nor reads."""
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port), 20))
            client.setblocking(False)
            with contextlib.suppress(OSError):
                client.send(sent)
        yield


@contextlib.contextmanager
def scrape_flood(port, count):
    """Each client scrapes again as soon as it is answered. Yields the statuses so far."""
    stop, statuses = threading.Event(), []

    def scrape():
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", port, timeout=20)
        ) as client:
            while not stop.is_set():
                try:
                    client.request("GET", "/metrics")
                    response = client.getresponse()
                    response.read()
                    statuses.append(response.status)
                except (OSError, http.client.HTTPException):
                    client.close()

    threads = [threading.Thread(target=scrape, daemon=True) for _ in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield statuses
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def crafted_batches(size=(8 << 20) - 4096):
    """Bodies within the size limit that are many times larger when decoded."""

    def attributes(number, length, start=0):
        keys = (f"{n:05x}".encode() for n in range(start, start + length // 9))
        return b"".join(bytes([number << 3 | 2, 7, 10, 5]) + key for key in keys)

    part = size // 40
    return {
        "empty resources": field(1, b"") * (size // 2),
        "empty scopes": field(1, field(2, b"") * (size // 2)),
        "empty spans": field(1, field(2, field(2, b"") * (size // 2))),
        "one span's attributes": field(1, field(2, field(2, attributes(9, size)))),
        "a resource in many parts": field(
            1, b"".join(field(1, attributes(1, part, n * part // 9)) for n in range(40))
        ),
    }


def bloated_batches(size=(8 << 20) - 4096):
    """Bodies within every limit whose unread parts are many times larger when decoded."""

    def batch(span, count=1):
        return field(1, field(2, field(2, span) * count))

    def array(key, length):
        return field(9, field(1, key) + field(2, field(5, field(1, b"") * (length // 2))))

    many, ttft = size // 16_100, b"gen_ai.latency.time_to_first_token"
    return {
        "one long array": batch(array(b"a", size)),
        "many arrays in a span": batch(b"".join(array(b"%d" % n, 16_000) for n in range(many))),
        "one attribute many times": batch(array(ttft, 16_000) * many),
        "an event's attributes": batch(field(11, field(3, b"") * (size // 2))),
        "many spans' links": batch(field(13, b"") * 8000, many),
    }
