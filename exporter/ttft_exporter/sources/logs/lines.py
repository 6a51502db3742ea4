"""Takes a log line out of what container runtimes and terminals wrap it in, and dates it."""

import contextlib
import re
from datetime import UTC, datetime
from typing import NamedTuple

from ttft_exporter.plumbing.json_lines import as_object, parsed

# What tells a line's kind comes no later than this. Only lists of settings are read further.
LONGEST_LINE = 2000
ZONE_STEP_SECONDS = 900
# Two clocks that differ by less are in one zone: the difference is time that passed.
_SMALLEST_ZONE_SECONDS = 3540
_OUT_OF_ORDER_SECONDS = 60

_COLOUR = re.compile(r"(?:\x1b|\^\[|#033|\\u001b|\\x1b)\[[\d;?]{0,20}[A-Za-z]")
# A browser or a chat puts these in what is copied from it.
_ODD_SPACE = re.compile("[\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_STREAM = re.compile(r"\[pod/([^\]\s]{1,300})\] |([\w.-]{1,100}) {1,60}\| ")
_WRITER = re.compile(r"pid=(\d+)|\d((?: [A-Z_]{2,8}\d+)+)\]|\[RANK (\d+)\]|^ {0,3}(\d{1,4}): ")
# A prompt may quote a log.
QUOTES_A_PROMPT = re.compile(
    r"Received request |Generated response |Request \S+ details|(?:Receive|Finish): obj="
)
_MESSAGE_KEYS = ("log", "message", "msg", "MESSAGE", "textPayload")
_TIME_KEYS = ("time", "timestamp", "@timestamp", "asctime")

_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905
_TIME = r"(?P<time>\d\d:\d\d:\d\d(?:[.,]\d{1,9})?)"
_ZONE = r"(?P<zone>Z|[+-]\d\d:?\d\d)"
_DATE = r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)"
_PREFIXES = r"(?:[\w.-]+ +\| +|\[[^\]]*\] *|\([^)]*\) *|\d+: +|[A-Z]{4,8}:? +| +){0,4}+"
# A date in the midst of a message is no stamp. The first that fits is taken: the runtime's.
_STAMPS = (
    re.compile(rf"^(?:\S+ +){{0,2}}?{_DATE}T(?=.{{8}}\.){_TIME}{_ZONE}"),
    re.compile(rf'(?:^{_PREFIXES}|\[|"(?:{"|".join(_TIME_KEYS)})": ?"){_DATE}[T ]{_TIME}{_ZONE}?'),
    re.compile(rf"^(?P<month>{'|'.join(_MONTHS)}) +(?P<day>\d\d?) {_TIME}"),
    re.compile(rf"(?:DEBUG|INFO|WARNING|ERROR|CRITICAL) +(?P<month>\d\d)-(?P<day>\d\d) {_TIME}"),
    re.compile(rf"\[(?P<month>\d\d)/(?P<day>\d\d)/(?P<year>\d{{4}})-{_TIME}\]"),
)


class Stamp(NamedTuple):
    at: float  # as if UTC, where it names no zone
    zoned: bool
    has_year: bool
    form: int


def json_message(line: str) -> str | None:
    """A JSON log entry as a plain line; None if it is not one."""
    entry = as_object(parsed(_as_typed(line)))
    message = next((entry[key] for key in _MESSAGE_KEYS if isinstance(entry.get(key), str)), None)
    if message is None:
        return None
    stamp = next((entry[key] for key in _TIME_KEYS if isinstance(entry.get(key), str)), "")
    level = "INFO " if stamp[2:3] == "-" else ""  # vLLM's own form, which has no year
    writer = f"(pid={entry['process']}) " if type(entry.get("process")) is int else ""
    return _as_typed(f"{level}{stamp} {writer}{message}")


def _as_typed(line: str) -> str:
    return line if line.isascii() else _ODD_SPACE.sub(" ", _INVISIBLE.sub("", line))


def plain_lines(line: str, longest: int | None = LONGEST_LINE) -> list[str]:
    """Without colours. A progress bar redraws itself after a carriage return."""
    if (line := _as_typed(line)).startswith("{"):
        line = json_message(line) or line
    if "[" in line:
        line = _COLOUR.sub("", line)
    return [piece[:longest] for piece in line.splitlines() if piece.strip()]


def stream_of(line: str) -> str | None:
    """The container that `kubectl logs --prefix` or Docker Compose says wrote it."""
    found = _STREAM.match(line)
    return found and (found[1] or found[2])


def writer_of(line: str) -> str:
    """The process or rank that wrote it, as far as the line says."""
    return "".join("".join(groups) for groups in _WRITER.findall(line[:200]))


def stamp_of(line: str, near: float) -> Stamp | None:
    """A stamp with no year gets the one that puts it nearest to `near`."""
    for form, pattern in enumerate(_STAMPS):
        if not (found := pattern.search(line, 0, 400)):
            continue
        fields, this_year = found.groupdict(), datetime.fromtimestamp(near, UTC).year
        month = _MONTHS.index(m) + 1 if (m := fields["month"]) in _MONTHS else int(m)
        rest = f"{month:02}-{int(fields['day']):02}T{fields['time']}{fields.get('zone') or 'Z'}"
        years = [int(fields["year"])] if "year" in fields else range(this_year - 3, this_year + 2)
        times = []
        for year in years:
            with contextlib.suppress(ValueError):
                if 2000 < year < 2600:
                    times.append(datetime.fromisoformat(f"{year}-{rest}").timestamp())
        if times:
            zoned = bool(fields.get("zone"))
            nearest = min(times, key=lambda at: abs(at - near))
            return Stamp(nearest, zoned, "year" in fields, -1 if zoned else form)
    return None


def zone_between(one: float, other: float) -> float:
    """What a clock must add to `other` for two nearly simultaneous times to agree."""
    return round((one - other) / ZONE_STEP_SECONDS) * ZONE_STEP_SECONDS


class LogClock:
    """One time line for a log whose writers stamp it in different forms and zones, or not at all.

    Of a log that is being followed, a line with no stamp is dated by when it was heard.
    """

    def __init__(self, near: float) -> None:
        self._near, self._has_guessed_year = near, False
        self._shifts: dict[int, float] = {}
        self._at: float | None = None
        self._heard_at: float | None = None
        self.zoned = False  # whether the time line is true Unix time
        self.is_guess = False  # the last line was given only the time of an earlier one

    def now(self, heard_at: float | None) -> float | None:
        if self._at is None or heard_at is None or self._heard_at is None:
            return self._at
        return self._at + max(heard_at - self._heard_at, 0.0)

    def read(self, line: str, heard_at: float | None) -> float | None:
        stamp = stamp_of(line, self._near)
        if stamp is None:
            if self._at is None:
                self._at = self._heard_at = heard_at
            self.is_guess = self.now(heard_at) == self._at
            return self.now(heard_at)
        self.is_guess = False
        if not (stamp.has_year and self._has_guessed_year):  # a guess, once made, must stand
            self._near, self._has_guessed_year = stamp.at, not stamp.has_year
        now = self.now(heard_at)
        if stamp.form not in self._shifts:
            self._shifts[stamp.form] = self._shift_for(stamp, now)
        at = stamp.at + self._shifts[stamp.form]
        # Ranks write out of order, and a stamp in whole seconds lags one that is not.
        if self._at is None or not 0 < self._at - at < _OUT_OF_ORDER_SECONDS:
            self._at = at
        self._heard_at = heard_at
        return self._at

    def _shift_for(self, stamp: Stamp, now: float | None) -> float:
        if now is None:
            self.zoned = stamp.zoned
            return 0.0
        if not self._shifts:  # so far the line has been our own clock
            return now - stamp.at
        for shift in self._shifts.values():
            if -_OUT_OF_ORDER_SECONDS < stamp.at + shift - now < _SMALLEST_ZONE_SECONDS:
                return shift
        first = next(iter(self._shifts.values()))
        return first + zone_between(now, stamp.at + first)
