"""Gathers the status lines of saved logs, each with its time, its replica and its settings."""

import re
import time
from collections import Counter, deque
from typing import NamedTuple

from ttft_exporter.model.readings import Count
from ttft_exporter.sources.logs.lines import LONGEST_LINE, QUOTES_A_PROMPT, stamp_of
from ttft_exporter.sources.logs.settings import Settings
from ttft_exporter.sources.logs.status import StatusLine, retraction, status_line

MAX_LINES = 50_000
# As vLLM and Ray name a process. SGLang's "PID1" is one rank's, and so no replica's.
_PROCESS = re.compile(r"pid=\d+(?:, ip=[\w.:]+)?(?=\))")


class Writer(NamedTuple):
    """One replica, as far as a log tells them apart."""

    file: str
    container: str
    process: str


class LoggedLoad(NamedTuple):
    at: float | None  # on the log's own clock
    writer: Writer
    settings: Settings
    line: StatusLine


class LoadLog:
    """It keeps figures and the model's name, never the log's text."""

    def __init__(self) -> None:
        self.loads: deque[LoggedLoad] = deque(maxlen=MAX_LINES)
        self.lines_in: Counter[str] = Counter()  # by file, with those that were not kept
        self.is_zoned = True  # every time is true Unix time
        self._near = time.time()
        self._settings: dict[tuple[str, str], Settings] = {}
        self._retracted: dict[tuple[Writer, str], float] = {}  # by rank, since its last line

    def take(self, file: str, container: str, whole: str) -> None:
        """`whole` is one of `plain_lines`, uncut."""
        text = whole[:LONGEST_LINE]
        if QUOTES_A_PROMPT.search(text):
            return
        settings = self._settings.get((file, container), Settings())
        if line := status_line(text):
            writer = _writer(file, container, text)
            if retracted := self._retracted.pop((writer, line.rank), None):
                line = line._replace(counts={**line.counts, Count.PREEMPTIONS: retracted})
            self.loads.append(LoggedLoad(self._time_of(text), writer, settings, line))
            self.lines_in[file] += 1
        elif retracted_by := retraction(text):
            rank, requests = retracted_by
            key = _writer(file, container, text), rank
            self._retracted[key] = self._retracted.get(key, 0) + requests
        else:
            self._settings[file, container] = settings.after(whole)

    def has_found(self, file: str) -> bool:
        return file in self.lines_in

    def _time_of(self, text: str) -> float | None:
        stamp = stamp_of(text, self._near)
        if stamp is None:
            return None
        self._near, self.is_zoned = stamp.at, self.is_zoned and stamp.zoned
        return stamp.at


def _writer(file: str, container: str, text: str) -> Writer:
    process = _PROCESS.search(text)
    return Writer(file, container, process[0] if process else "")
