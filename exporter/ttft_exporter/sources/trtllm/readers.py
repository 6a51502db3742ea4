"""Fetches its records and iteration statistics. A read of either endpoint empties it.

Where there are records, spans are not used. Every file in a folder of records is read, through
rotation, truncation and new processes.
"""

import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.readings import Iteration, Record
from ttft_exporter.plumbing.address import Address
from ttft_exporter.plumbing.follow import Follower
from ttft_exporter.plumbing.http_client import FAILURES, HttpClient
from ttft_exporter.plumbing.json_lines import parsed
from ttft_exporter.sources.exposition import MAX_SCRAPE_BYTES
from ttft_exporter.sources.trtllm.entries import records_in
from ttft_exporter.sources.trtllm.steps import Steps

TIMEOUT_SECONDS = 5.0
ITERATION_READ_SECONDS = 1.0
# A sound read can block for 2 s. Under load, some versions' block until the load ends.
ITERATION_FRESH_SECONDS = 3.5
MAX_FILES = 64
MAX_READS_PER_POLL = 16
# A record that seems this much older than the last read is on another clock: the engine moved.
STALE_SECONDS = 10.0


def _entries(client: HttpClient, path: str) -> list[Any]:
    try:
        reply = client.request("GET", path, {})
    except FAILURES:
        raise UnreadableError(f"{path} gave no whole answer") from None
    if reply.status != 200:
        raise UnreadableError(f"{path} answers HTTP {reply.status}")
    if not isinstance(entries := parsed(reply.body), list):
        raise UnreadableError(f"{path} is not a JSON array")
    return entries


class Clock:
    """Dates records, which are on a monotonic clock. None can have finished after it was read."""

    def __init__(self) -> None:
        self._offset: float | None = None
        self._read_at = 0.0

    def dated(self, entries: Iterable[Any], now: float) -> list[Record]:
        records = [record for record in records_in(list(entries)) if isinstance(record, Record)]
        previous, self._read_at = self._read_at, now
        if not records:
            return []
        newest = max(record.finished_at for record in records)
        if self._offset is None or not previous - STALE_SECONDS <= newest + self._offset <= now:
            self._offset = now - newest
        offset = self._offset
        return [record._replace(arrived_at=record.arrived_at + offset) for record in records]


class RecordEndpoint:
    name = "records"

    def __init__(self, client: HttpClient, root: str) -> None:
        self._client, self._path = client, f"{root}/perf_metrics"
        self.problem: str | None = None

    def entries(self) -> list[Any]:
        try:
            entries, self.problem = _entries(self._client, self._path), None
        except UnreadableError as error:
            entries, self.problem = [], error.cause
        return entries

    def close(self) -> None:
        """The connection is the poller's."""


class RecordFiles:
    """One file, or the folder in which each of the engine's processes writes one."""

    name = "records_path"

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._followers: dict[Path, Follower] = {}
        self._is_first = True
        self.problem: str | None = None

    def entries(self) -> list[Any]:
        entries, self.problem = [], None
        paths = self._paths()
        for path in paths:
            self._followers.setdefault(path, Follower(path, from_end=self._is_first))
        self._is_first = False
        for path, follower in list(self._followers.items()):
            for _ in range(MAX_READS_PER_POLL):
                entries += [parsed(line) for line in follower.lines()]
                if not follower.behind:
                    break
            if path not in paths:
                self._followers.pop(path).close()
            elif follower.problem:
                self.problem = f"{path}: {follower.problem}"
        return entries

    def close(self) -> None:
        for follower in self._followers.values():
            follower.close()

    def _paths(self) -> list[Path]:
        try:
            if not self._path.is_dir():
                return [self._path]
            files = self._path.glob("perf_metrics*.jsonl")
            return sorted(files, key=lambda file: file.stat().st_mtime)[-MAX_FILES:]
        except OSError as error:
            self.problem = f"{self._path}: {(error.strerror or 'unreadable').lower()}"
            return list(self._followers)


class Iterations:
    """Read on a thread of its own, since a read can block for seconds."""

    name = "iterations"

    def __init__(self, address: Address) -> None:
        self._client = HttpClient(address, TIMEOUT_SECONDS, MAX_SCRAPE_BYTES)
        self._path = f"{address.root}/metrics"
        self._stop = threading.Event()
        self._last: Iteration | None = None
        self._answered_at = time.monotonic()
        self.problem: str | None = None
        threading.Thread(target=self._run, name="iterations", daemon=True).start()

    @property
    def last(self) -> Iteration | None:
        """None while it cannot be read: an old step would look like a stall."""
        is_fresh = time.monotonic() - self._answered_at < ITERATION_FRESH_SECONDS
        return self._last if is_fresh else None

    def close(self) -> None:
        self._stop.set()

    def _run(self) -> None:
        steps = Steps()
        while not self._stop.is_set():
            began = time.monotonic()
            try:
                entries, self.problem = _entries(self._client, self._path), None
                steps.add(entries)
                # An empty array says that no step was made, so the last one still stands.
                self._last = steps.last if entries else self._last
                self._answered_at = time.monotonic()
            except UnreadableError as error:
                self._last, self.problem = None, error.cause
            self._stop.wait(max(ITERATION_READ_SECONDS - (time.monotonic() - began), 0.1))
        self._client.close()
