"""The ends of a window, as people type them. Each raises ConfigError."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from ttft_exporter.config.units import parse_duration
from ttft_exporter.model.errors import ConfigError
from ttft_exporter.model.readings import LATEST_TIME

DEFAULT_SECONDS = 3600
MIN_SECONDS = 60
MAX_DAYS = 400
_EXAMPLES = "2h, 'yesterday 22:00', 2026-03-01T22:00Z or Unix seconds"
_MOMENT = re.compile(
    r"""(?:(?P<day>today|yesterday|\d{4}[-/]\d\d?[-/]\d\d?)(?:t|,?\ at\ |,?\ |_|$))?
    (?:(?P<hour>\d\d?)(?=:|\ ?[ap]m)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?)?
    \ ?(?P<half>[ap]m)?)?
    \ ?(?P<utc>z|utc|gmt)?
    (?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?:\ [a-z]{3,5})?)?""",
    re.VERBOSE | re.ASCII,
)


def parse_window(since: str | None, until: str | None, now: float) -> tuple[float, float]:
    """A time of day alone is the last such before the end, or the first after the start."""
    if until is not None and since is not None and _is_time_of_day(until):
        start = _parse("--from", since, now, now)
        end = _parse("--to", until, now, start + timedelta(days=1).total_seconds())
    else:
        end = now if until is None else _parse("--to", until, now, now)
        latest = min(end, now)
        start = latest - DEFAULT_SECONDS if since is None else _parse("--from", since, now, latest)
    if start >= now:
        raise ConfigError(f"--from is in the future: {_shown(start)}")
    if start >= end:
        raise ConfigError(f"--from, {_shown(start)}, must be before --to, {_shown(end)}")
    end = min(end, now)
    if not MIN_SECONDS <= end - start <= timedelta(days=MAX_DAYS).total_seconds():
        raise ConfigError(f"the window must be from a minute to {MAX_DAYS} days long")
    return start, end


def _parse(flag: str, text: str, now: float, latest: float) -> float:
    typed = _tidy(text)
    try:
        at = _unix(typed) or _ago(typed, now) or _moment(typed, now, latest)
    except (ValueError, OverflowError, OSError) as error:
        raise ConfigError(f"{flag}: {text!r} is no real time: {error}") from None
    if at is not None and 0 < at < LATEST_TIME:
        return at
    if re.match(r"\d\d?[-/.]\d\d?[-/.]\d", typed):
        raise ConfigError(f"{flag}: {text!r} could be day or month first; write 2026-03-01")
    if re.search(r"[\dm] [a-z]{3,4}$", typed) and _MOMENT.fullmatch(typed.rpartition(" ")[0]):
        raise ConfigError(f"{flag}: zones share names; in {text!r} write UTC or an offset, +01:00")
    raise ConfigError(f"{flag}: {text[:100]!r} is not a time such as {_EXAMPLES}")


def _tidy(text: str) -> str:
    return " ".join(text[:100].lower().replace("\u2212", "-").split())


def _is_time_of_day(text: str) -> bool:
    found = _MOMENT.fullmatch(_tidy(text))
    return bool(found and found["hour"] and not found["day"])


def _unix(typed: str) -> float | None:
    if not re.fullmatch(r"(\d{9,10}|\d{13})(\.\d+)?", typed):
        return None
    return float(typed) / (1000 if float(typed) > LATEST_TIME else 1)  # Grafana's links have ms


def _ago(typed: str, now: float) -> float | None:
    if typed == "now":
        return now
    length = re.sub(r"^(now ?- ?|-|last )| ago$", "", typed)
    try:
        return now - parse_duration(length, bare_limit=0)
    except ConfigError:
        return None


def _moment(typed: str, now: float, latest: float) -> float | None:
    found = _MOMENT.fullmatch(typed)
    if not found or not (found["day"] or found["hour"]):
        return None
    zone = _zone(found)
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("with am or pm, the hour must be in 1..12")
        hour = hour % 12 + (12 if found["half"] == "pm" else 0)

    def on(day: date) -> float:
        return datetime.combine(day, time(hour, minute, second), zone).timestamp()

    if found["day"] in ("today", "yesterday"):
        return on(datetime.fromtimestamp(now, zone).date() - timedelta(found["day"] != "today"))
    if found["day"]:
        return on(date(*map(int, re.split("[-/]", found["day"]))))
    day = datetime.fromtimestamp(latest, zone).date()
    return on(day) if on(day) <= latest else on(day - timedelta(1))


def _zone(found: re.Match[str]) -> tzinfo | None:
    """None is this machine's."""
    if not found["sign"]:
        return UTC if found["utc"] else None
    offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
    return timezone(offset if found["sign"] == "+" else -offset)


def _shown(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
