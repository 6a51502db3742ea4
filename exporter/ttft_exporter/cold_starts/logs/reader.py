"""Finds the starts in one engine's log, a line at a time. It keeps times, never the log's text."""

from collections import deque

from ttft_exporter.cold_starts.endpoints import SleepTotals
from ttft_exporter.cold_starts.logs import marks as marks
from ttft_exporter.cold_starts.logs.logged_start import LogStart
from ttft_exporter.cold_starts.logs.marks import Mark, Milestone
from ttft_exporter.model.cold_start import StartStep
from ttft_exporter.sources.logs.lines import LogClock

MAX_STARTS = 1000
# Nodes of one engine that share a log each announce the same launch.
SAME_LAUNCH_SECONDS = 2.0
# Lines that came longer than this before the next are not the beginning of its start.
LONGEST_SILENCE_SECONDS = 1800.0
# The line that ends a start may follow one that only announces it, and a list of routes.
_LINES_AFTER_READY = 200


class LogReader:
    def __init__(self, near: float) -> None:
        """`near`: about when the log was written, for stamps that have no year."""
        self.clock = LogClock(near)
        self.starts: deque[LogStart] = deque(maxlen=MAX_STARTS)
        self.sleep = SleepTotals()
        self._open: LogStart | None = None
        self._lines_to_go = 0
        self._is_head = True  # no line so far was an earlier process's
        self._prelude_at: float | None = None
        self._last_at: float | None = None

    def take(self, line: str, line_number: int = 0, heard_at: float | None = None) -> None:
        """`line` is one of `plain_lines`. `heard_at` is for a log that is being followed."""
        if marks.SERVING.search(line):
            self._is_head, self._prelude_at = False, None
            if self._open:
                self._open.note_request()
            return
        opener = _opener(line)
        is_banner = bool(marks.CONTAINER_BANNER.search(line))
        is_prelude = is_banner or bool(marks.IMPORTING.search(line))
        if not (opener or is_prelude or self._open or self._is_head):
            self._take_sleep(line)
            return
        at = self.clock.read(line, heard_at)
        if is_banner:
            self._open = None
        self._track_prelude(at, is_prelude)
        if opener and self._is_new(*opener, at):
            self._begin(opener[0], at, line_number)
        elif self._is_head and not self._open and (engine := _engine_of(line)):
            self._begin(engine, at, line_number).is_cut = True
        if start := self._open:
            self._continue(start, line, at, line_number)
        self._take_sleep(line)

    def begin_anew(self, heard_at: float) -> None:
        """The log was made or emptied, as a new process's shell does before anything else."""
        if self._open is None:
            self.clock = LogClock(heard_at)
        self._is_head = True
        self._prelude_at = self._last_at = self.clock.read("", heard_at)

    def note_answer(self, at: float) -> None:
        """The engine has answered, so its start is over and no line until now is the next one's."""
        self._open, self._is_head, self._prelude_at = None, False, None
        self.clock, self._last_at = LogClock(at), None

    def _continue(self, start: LogStart, line: str, at: float | None, line_number: int) -> None:
        if start.is_ready:
            self._lines_to_go -= 1
            if "Application startup complete" in line and self._lines_to_go > 0:
                start.ready_at, self._lines_to_go = at, 0
            if self._lines_to_go <= 0:
                self._open = None
            return
        before = (start.step, start.failed_on_line)
        start.take(line, at, line_number, is_guess=self.clock.is_guess)
        if (start.step, start.failed_on_line) != before or start.is_ready:
            self._is_head, self._prelude_at = False, None  # those lines were this start's
        if start.is_ready and "Starting vLLM" not in line:
            self._open = None

    def _begin(self, engine: str, at: float | None, line_number: int) -> LogStart:
        began_at = at if self._prelude_at is None else self._prelude_at
        self._open = LogStart(engine, began_at, line_number)
        self.starts.append(self._open)
        self._is_head, self._prelude_at, self._lines_to_go = False, None, _LINES_AFTER_READY
        return self._open

    def _is_new(self, engine: str, mark: Mark, at: float | None) -> bool:
        start = self._open
        if start is None or start.has_served or start.failed_on_line is not None:
            return True
        if start.engine != engine:  # one engine may import another, and so write its lines
            return mark.event is Milestone.LAUNCHED
        if mark.event is Milestone.STARTING:
            # All of a start's processes are up before any of them reads weights.
            return (start.has_loaded or start.step is StartStep.WEIGHTS) and not start.launches
        if mark.pattern not in start.launches:
            return start.has_loaded
        then = start.launches[mark.pattern]
        is_later = at is None or then is None or abs(at - then) > SAME_LAUNCH_SECONDS
        return is_later or start.has_loaded

    def _track_prelude(self, at: float | None, is_prelude: bool) -> None:
        if at is None:
            return
        if self._last_at is not None and not 0 <= at - self._last_at < LONGEST_SILENCE_SECONDS:
            self._prelude_at = None
        self._last_at = at
        if self._prelude_at is None and (is_prelude or self._is_head):
            self._prelude_at = at

    def _take_sleep(self, line: str) -> None:
        if "It took" not in line:
            return
        sleeps, calls, seconds = self.sleep
        if woke := marks.WOKE.search(line):
            self.sleep = SleepTotals(sleeps, calls + 1, seconds + float(woke["s"]))
        elif marks.SLEPT.search(line):
            self.sleep = SleepTotals(sleeps + 1, calls, seconds)


def tells_of_a_start(line: str) -> bool:
    return bool(_opener(line) or _engine_of(line))


def _opener(line: str) -> tuple[str, Mark] | None:
    if not marks.ANY_OPENER.search(line):
        return None
    return next(
        (engine, mark)
        for engine, of_engine in marks.MARKS.items()
        for pattern, mark in of_engine
        if mark.event in marks.OPENERS and pattern.search(line)
    )


def _engine_of(line: str) -> str | None:
    """Whose start a line is from, if it states a time or begins the loading."""
    for engine, of_engine in marks.MARKS.items():
        for pattern, mark in of_engine:
            is_telling = mark.event is Milestone.LOADING or "s" in pattern.groupindex
            if is_telling and pattern.search(line):
                return engine
    return None
