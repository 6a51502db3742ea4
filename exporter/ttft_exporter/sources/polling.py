"""Polls an engine's metrics page: one read in flight, and none in a hurry after a slow one."""

import http.client
import math
import socket
import ssl
import threading
import time
import zlib
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from urllib.parse import urljoin, urlsplit

from ttft_exporter.readings import Poll
from ttft_exporter.sources.address import Address
from ttft_exporter.sources.exposition import MAX_PAGE_BYTES
from ttft_exporter.sources.http_client import HttpClient, Reply, ReplyTooLargeError

TIMEOUT_SECONDS = 5.0
# The Date header has whole seconds and servers cache it, so a smaller offset is noise.
MIN_CLOCK_OFFSET = 3.0
_REDIRECTS = (301, 302, 307, 308)
_HEADERS = {"Accept": "text/plain;version=0.0.4"}


class Poller:
    def __init__(self, address: Address, timeout: float = TIMEOUT_SECONDS) -> None:
        self._address, self._timeout = address, timeout
        self._client = HttpClient(address, timeout, MAX_PAGE_BYTES)

    def poll(self) -> Poll:
        at, began = time.time(), time.monotonic()
        try:
            reply = self._get()
            body = _text(reply) if reply.status == 200 else ""
        except (OSError, http.client.HTTPException, zlib.error, UnicodeError) as error:
            answered, cause = self._explain(error)
            return Poll(
                at,
                200 if answered else None,
                error=cause,
                refused=isinstance(error, ConnectionRefusedError),
                took=time.monotonic() - began,
            )
        took = time.monotonic() - began
        return Poll(at, reply.status, body, took=took, clock_offset=_clock_offset(reply, at, took))

    def polls(
        self, interval: float, stop: threading.Event, seconds: float = math.inf
    ) -> Iterator[Poll]:
        """Polls until stopped; or for `seconds`, with one poll at each end."""
        end = time.monotonic() + seconds
        try:
            while True:
                began = time.monotonic()
                poll = self.poll()
                yield poll
                if began >= end or time.monotonic() >= end + interval:
                    return
                # An engine that was slow to answer rests for as long as it worked.
                due = min(began + max(interval, 2 * poll.took), end)
                if stop.wait(max(due - time.monotonic(), 0)):
                    return
        finally:
            self.close()

    def close(self) -> None:
        self._client.close()

    def _get(self) -> Reply:
        reply = self._client.request("GET", self._address.path, _HEADERS)
        if reply.status not in _REDIRECTS:
            return reply
        # Some versions redirect /metrics to /metrics/. No other redirect is followed.
        try:
            moved = urlsplit(urljoin(str(self._address), reply.headers.get("Location", ""))).path
        except ValueError:
            return reply
        if moved.rstrip("/") != self._address.path.rstrip("/"):
            return reply
        return self._client.request("GET", moved, _HEADERS)

    def _explain(self, error: Exception) -> tuple[bool, str]:
        """Whether an answer had begun, and the cause in words that do not vary between polls."""
        causes: tuple[tuple[type[Exception], bool, str], ...] = (
            (ConnectionRefusedError, False, "connection refused"),
            (TimeoutError, False, f"timed out: no whole answer within {self._timeout:g} s"),
            (socket.gaierror, False, "the host name does not resolve"),
            (ssl.SSLCertVerificationError, False, "its TLS certificate is not trusted"),
            (ssl.SSLError, False, "the TLS handshake failed (is it http://?)"),
            (ConnectionError, False, "the connection was closed early (is it https://?)"),
            (http.client.IncompleteRead, True, "the page is cut off"),
            (ReplyTooLargeError, True, str(error)),
            (zlib.error, True, "the compressed page is damaged"),
            (http.client.HTTPException, False, "the answer is not HTTP"),
        )
        for kind, answered, cause in causes:
            if isinstance(error, kind):
                return answered, cause
        return False, (getattr(error, "strerror", None) or type(error).__name__).lower()


def _text(reply: Reply) -> str:
    body = reply.body
    if body.startswith(b"\x1f\x8b"):  # some proxies compress unasked
        inflater = zlib.decompressobj(wbits=31)
        body = inflater.decompress(body, MAX_PAGE_BYTES)
        if inflater.unconsumed_tail:
            raise ReplyTooLargeError(f"the reply is over {MAX_PAGE_BYTES >> 20} MiB")
        if not inflater.eof:
            raise http.client.IncompleteRead(b"")
    return body.decode("utf-8-sig", errors="replace")


def _clock_offset(reply: Reply, at: float, took: float) -> float:
    try:
        theirs = parsedate_to_datetime(reply.headers.get("Date", "")).timestamp() + 0.5
    except (ValueError, OverflowError):
        return 0.0
    offset = theirs - (at + took / 2)
    return offset if abs(offset) > MIN_CLOCK_OFFSET + took else 0.0
