"""Polls an engine's metrics: one read in flight, and none in a hurry after a slow one."""

import contextlib
import http.client
import math
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC
from email.utils import parsedate_to_datetime
from urllib.parse import urljoin, urlsplit

from ttft_exporter.model.readings import Poll
from ttft_exporter.plumbing.address import Address
from ttft_exporter.plumbing.freezes import BEAT_SECONDS, heartbeat
from ttft_exporter.plumbing.http_client import FAILURES, BadBodyError, HttpClient
from ttft_exporter.plumbing.http_failures import cause_of
from ttft_exporter.sources.endpoint_search import Found, search
from ttft_exporter.sources.exposition import MAX_SCRAPE_BYTES

TIMEOUT_SECONDS = 5.0
# The Date header has whole seconds and servers cache it, so a smaller offset is noise.
MIN_CLOCK_OFFSET = 3.0
# How long a server that answers, but not as an engine, is left before its other paths are tried.
SEARCH_AGAIN_SECONDS = 10.0
MAX_TRIES = 3  # a process that is starved of CPU must still find that an engine hangs
_REDIRECTS = (301, 302, 307, 308)
_HEADERS = {"Accept": "text/plain;version=0.0.4"}


class Poller:
    """Finds the endpoint, and again whenever another engine may have taken this one's place."""

    def __init__(
        self, address: Address, timeout: float = TIMEOUT_SECONDS, *, filtered: bool = False
    ) -> None:
        """`filtered`: ask only for the series that are read, where the engine allows it."""
        self._address, self._timeout = address, timeout
        self._may_filter = filtered and not address.query
        self._client = HttpClient(address, timeout, MAX_SCRAPE_BYTES)
        self._found: Found | None = None
        self._found_at, self._was_trtllm = 0.0, False
        self._date = ""
        self._heartbeat = heartbeat()

    def poll(self) -> Poll:
        """A poll during which we were frozen says nothing of the engine, so it is made again."""
        for _ in range(MAX_TRIES):
            began, poll = time.monotonic(), self._poll_once()
            if poll.took < BEAT_SECONDS or not self._heartbeat.missed_since(began):
                break
        return poll

    def _poll_once(self) -> Poll:
        at, began = time.time(), time.monotonic()
        try:
            status, body, found = self._read()
        except FAILURES as error:
            answered = isinstance(error, http.client.IncompleteRead | BadBodyError)
            cause = f"timed out: no whole answer within {self._timeout:g} s"
            if not isinstance(error, TimeoutError):
                cause = cause_of(error, " that it trusts (cert_file)")
                self._found, self._was_trtllm = None, self._was_trtllm and answered
            return Poll(
                at,
                200 if answered else None,
                error=cause,
                refused=isinstance(error, ConnectionRefusedError),
                took=time.monotonic() - began,
            )
        took = time.monotonic() - began
        return Poll(
            at,
            status,
            body,
            error=found.problem,
            took=took,
            clock_offset=_clock_offset(self._date, at, took),
            kind=found.kind,
            model=found.model,
        )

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

    def _read(self) -> tuple[int, str, Found]:
        found = self._found
        if found and (found.is_engine or time.monotonic() - self._found_at < SEARCH_AGAIN_SECONDS):
            if found.filtered_path and self._may_filter:
                status, body = self._get(found.filtered_path)
                if status == 200 and "\nvllm:time_to_first_token" in body:
                    return status, body, found
                found = self._found = replace(found, filtered_path=None)
            status, body = self._get(found.path)
            is_text = status == 200 and not body.lstrip().startswith("[")
            if (is_text or status not in (200, 404)) if found.is_engine else status == found.status:
                return status, body, found
            self._was_trtllm |= status == 200 and not is_text
        found = search(self._address, self._get, was_trtllm=self._was_trtllm)
        self._found, self._found_at = replace(found, body=""), time.monotonic()
        self._was_trtllm = bool(found.kind) and not found.is_engine
        return found.status, found.body, found

    def _get(self, path: str) -> tuple[int, str]:
        reply = self._client.request("GET", path, _HEADERS)
        if reply.status in _REDIRECTS:
            # Some versions redirect /metrics to /metrics/. No other redirect is followed.
            with contextlib.suppress(ValueError):
                here = f"{self._address.scheme}://{self._address.name}{path}"
                moved = urlsplit(urljoin(here, reply.headers.get("Location", ""))).path
                if moved.rstrip("/") == path.rstrip("/"):
                    reply = self._client.request("GET", moved, _HEADERS)
        self._date = reply.headers.get("Date", "")
        body = reply.body if reply.status == 200 else b""
        return reply.status, body.decode("utf-8-sig", "replace")


def _clock_offset(date: str, at: float, took: float) -> float:
    try:
        theirs = parsedate_to_datetime(date)
    except (ValueError, OverflowError):
        return 0.0
    offset = theirs.replace(tzinfo=theirs.tzinfo or UTC).timestamp() + 0.5 - (at + took / 2)
    return offset if abs(offset) > MIN_CLOCK_OFFSET + took else 0.0
