"""One start, as far as a log has told of it. Times are on the log's own clock."""

import re
from dataclasses import dataclass, field, replace

from ttft_exporter.cold_starts.logs.marks import (
    CAUSES,
    FETCHED,
    FIGURE,
    HEADLESS,
    MARKS,
    VLLM_SERVER,
    Mark,
    Milestone,
)
from ttft_exporter.cold_starts.steps import explained, timed_steps
from ttft_exporter.model.cold_start import ColdStart, Part, Since, StartStep, StartTimings
from ttft_exporter.sources.logs.lines import writer_of

STAMP_SECONDS = 1.0
MAX_TIMERS = 4096  # parts times writers
_LOADING_PARTS = (Part.LOADING, Part.DOWNLOAD, Part.READING)


@dataclass(slots=True)
class _Timer:
    """One writer's time in one part."""

    earlier: float = 0.0
    last: float = 0.0
    ended_at: float | None = None
    began_at: float | None = None

    def add(self, seconds: float, at: float | None, *, is_named: bool) -> None:
        """A draft model's time adds up. That of a rank beside it, or a running total, does not."""
        overlap = seconds if at is None or self.ended_at is None else self.ended_at - (at - seconds)
        least = max(min(seconds, self.last) / 2, STAMP_SECONDS if is_named else 0.0)
        if overlap > least:
            self.last = max(self.last, seconds)
        else:
            self.earlier, self.last = self.earlier + self.last, seconds
        self.ended_at, self.began_at = at, None


@dataclass(slots=True, eq=False)
class LogStart:
    engine: str
    began_at: float | None
    line_number: int
    is_cut: bool = False  # the log does not hold its first lines
    step: StartStep = StartStep.RUNTIME
    last_at: float | None = None
    port_open_at: float | None = None
    ready_at: float | None = None
    is_ready: bool = False
    failed_on_line: int | None = None
    cause: str | None = None
    launches: dict[str, float | None] = field(default_factory=dict)  # when each was written
    has_worked: bool = False  # a line after its initialisation told of requests
    ends_without_a_server: bool = False
    _shows_a_server: bool = False
    _is_headless: bool = False
    _initialised_at: float | None = None
    _core_at: float | None = None
    _loading_at: float | None = None
    _undated: dict[Part, float] = field(default_factory=dict)  # stated on lines with no stamp
    _events: set[Milestone] = field(default_factory=set)
    _timers: dict[tuple[Part, str], _Timer] = field(default_factory=dict)

    @property
    def has_loaded(self) -> bool:
        return bool(self.parts().keys() & {Part.LOADING, Part.PREPARING})

    @property
    def has_served(self) -> bool:
        return self.is_ready or Milestone.PORT_OPEN in self._events

    def note_request(self) -> None:
        self.has_worked = Milestone.INITIALISED in self._events

    def conclude(self) -> None:
        """No more lines will come. With no server to wait for, it ended with its initialisation."""
        if self.has_served or self.failed_on_line or Milestone.INITIALISED not in self._events:
            return
        # Only vLLM's lines tell a server that is yet to open its port from none at all.
        has_none = self.engine == "vllm" and (self._is_headless or not self._shows_a_server)
        if has_none or self.has_worked:
            self.is_ready = self.ends_without_a_server = True
            self.ready_at = self._initialised_at

    def take(self, line: str, at: float | None, line_number: int, *, is_guess: bool) -> None:
        if self.began_at is None:
            self.began_at = at
        if self.failed_on_line is None:
            self.last_at = at
        self._shows_a_server |= bool(VLLM_SERVER.search(line))
        self._is_headless |= bool(HEADLESS.search(line))
        for pattern, mark in MARKS[self.engine]:
            if found := pattern.search(line):
                self._time(mark, found, at)
                self._note(mark, at, line_number)
        if at is not None and not is_guess:
            self._reach_back(at)
        if fetched := FETCHED.search(line):
            seconds = sum(int(n) * 60**i for i, n in enumerate(reversed(fetched[1].split(":"))))
            part = Part.EARLY_DOWNLOAD if self._loading_at is None else Part.DOWNLOAD
            if seconds and not (part is Part.DOWNLOAD and self.step is not StartStep.WEIGHTS):
                self._timer(part, "").add(seconds, at, is_named=False)
        self.cause = self.cause or next(
            (c for c, sign in CAUSES.items() if sign.search(line)), None
        )

    def parts(self) -> dict[Part, float]:
        """Ranks work side by side, so each part takes as long as its slowest."""
        parts: dict[Part, float] = {}
        for (part, _), timer in self._timers.items():
            if seconds := timer.earlier + timer.last:
                parts[part] = max(parts.get(part, 0.0), seconds)
        return parts

    def timings(self, until: float | None) -> StartTimings:
        parts = self.parts()
        cached = Milestone.CACHE_HIT in self._events and Milestone.CACHE_MISS not in self._events
        if until is None or self.began_at is None:
            return StartTimings(parts, compile_cached=cached)
        if self.port_open_at is not None and until > self.port_open_at:
            parts[Part.LATE_WARMUP] = until - self.port_open_at
        loading_at = self._core_at if self._loading_at is None else self._loading_at
        if loading_at is None:
            if self.step is not StartStep.RUNTIME or self.has_served:
                return StartTimings(parts, compile_cached=cached)
            loading_at = until
        before, since = max(loading_at - self.began_at, 0.0), max(until - loading_at, 0.0)
        return StartTimings(parts, before, since, cached)

    def _note(self, mark: Mark, at: float | None, line_number: int) -> None:
        self.step = mark.then or self.step
        if mark.event is Milestone.LAUNCHED:
            self.launches[mark.pattern] = at
        elif mark.event is Milestone.STARTING:
            self._core_at = at
        elif mark.event is Milestone.LOADING and self._loading_at is None:
            self._loading_at = at
        elif mark.event is Milestone.FAILED:
            self.failed_on_line = self.failed_on_line or line_number
        elif mark.event is Milestone.INITIALISED and not self.has_worked:
            self._initialised_at = at
        elif mark.event is Milestone.PORT_OPEN and self.port_open_at is None:
            self.port_open_at = at
        elif mark.event is Milestone.READY:
            self.is_ready, self.ready_at = True, at
        if mark.event:
            self._events.add(mark.event)

    def _time(self, mark: Mark, found: re.Match[str], at: float | None) -> None:
        writer = "summary" if mark.summary else writer_of(found.string)
        if mark.ends:
            timer, stated = self._timer(mark.ends, writer), found.groupdict().get("s")
            if stated:
                seconds = sum(map(float, FIGURE.findall(stated)))
                if mark.ends is Part.LATE_WARMUP:
                    seconds = min(seconds, self._since_prepared(at))
                timer.add(seconds, at, is_named=bool(writer))
                if not mark.summary:
                    self._undated[mark.ends] = max(self._undated.get(mark.ends, 0.0), seconds)
            elif at is not None and timer.began_at is not None:
                timer.add(max(at - timer.began_at, 0.0), at, is_named=True)
        if mark.begins:
            timer = self._timer(mark.begins, writer)
            # SGLang's second model begins KV allocation anew; elsewhere the first line counts.
            timer.began_at = at if timer.began_at is None or mark.ends else timer.began_at

    def _since_prepared(self, at: float | None) -> float:
        """The API server may warm up while its engine still loads, which costs no time."""
        ends = [t.ended_at for (part, _), t in self._timers.items() if part is Part.PREPARING]
        prepared_at = max(filter(None, ends), default=None)
        return (
            0.0 if at is None or prepared_at is None else max(at - prepared_at + STAMP_SECONDS, 0.0)
        )

    def _reach_back(self, at: float) -> None:
        """A stated time tells when its part began, even if no line of the log is that old."""
        while self._undated:
            part, seconds = self._undated.popitem()
            self.began_at = min(self.began_at or at, at - seconds)
            if part in _LOADING_PARTS and Milestone.LOADING not in self._events:
                self._loading_at = min(self._loading_at or at, at - seconds)

    def _timer(self, part: Part, writer: str) -> _Timer:
        if (part, writer) not in self._timers and len(self._timers) >= MAX_TIMERS:
            return _Timer()
        return self._timers.setdefault((part, writer), _Timer())


def from_log(logged: LogStart, until: float | None, *, zoned: bool) -> ColdStart | None:
    """None if the log has no times."""
    if until is None or logged.began_at is None:
        return None
    timings = logged.timings(until)
    # Its last lines may have no stamp.
    seconds = max(until - logged.began_at, sum(timed_steps(timings).values()))
    start = ColdStart(seconds, until, estimated=True, since=Since.LOG, on_log_clock=not zoned)
    return explained(start, timings)


def answered_at(logged: LogStart) -> float | None:
    """When a poll could first be answered, which for SGLang is before its warm-up request."""
    return logged.ready_at if logged.port_open_at is None else logged.port_open_at


def with_log(start: ColdStart, logged: LogStart, until: float | None) -> ColdStart:
    """The two clocks are laid together at the start's end, so neither zone nor skew matters."""
    if start.since is Since.REFUSAL and not logged.is_cut:
        # The port was also closed for the image's pull, and for any earlier attempts.
        own = from_log(logged, until, zoned=False)
        if own and own.seconds > 0:
            start = replace(start, seconds=own.seconds, since=Since.LOG)
    return explained(start, logged.timings(until))
