"""Durations, shares, sizes and addresses, as people type them. Each raises ConfigError."""

import re
from collections.abc import Callable
from decimal import Decimal
from enum import StrEnum
from typing import TypeVar

from ttft_exporter.model.errors import ConfigError

E = TypeVar("E", bound=StrEnum)
_NUMBER = r"(?:\d{1,12}(?:\.\d{0,20})?|\.\d{1,20})"
_UNITS = {
    spelling: Decimal(seconds)
    for seconds, spellings in {
        "0.000001": "us µs μs",
        "0.001": "ms msec msecs millisecond milliseconds",
        "1": "s sec secs second seconds",
        "60": "m min mins minute minutes",
        "3600": "h hr hrs hour hours",
        "86400": "d day days",
        "604800": "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_PART = re.compile(rf"({_NUMBER})\s*([a-zµμ]+)\s*")
# A bare 500 or 2000 is likelier to mean milliseconds than seconds.
_LARGEST_BARE_SECONDS = 60


def parse_text(text: str) -> str:
    if text[:1] in ("\u201c", "\u201d", "\u2018", "\u2019", "\u201e"):
        raise ConfigError('these are typographic quotes; use plain ones, as in "*"')
    return text.strip()


def parse_name(text: str) -> str:
    if not text.strip() or len(text) > 200 or not text.isprintable():
        raise ConfigError("it must be 1 to 200 printable characters")
    return parse_text(text)


def parse_path(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ConfigError("it must be the path of a file")
    return parse_text(text)


def parse_switch(text: str) -> bool:
    if (typed := text.strip().lower()) not in ("true", "yes", "on", "false", "no", "off"):
        raise ConfigError(f"{text!r} is neither true nor false")
    return typed in ("true", "yes", "on")


def one_of(choices: type[E]) -> Callable[[str], E]:
    def parse(text: str) -> E:
        try:
            return choices(text.strip().lower())
        except ValueError:
            raise ConfigError(f"{text!r} is not one of: {', '.join(choices)}") from None

    return parse


def parse_duration(text: str, *, bare_limit: float = _LARGEST_BARE_SECONDS) -> float:
    typed = re.sub(r"^(an? )?(?=(hour|day|week)$)", "1", text.strip().lower())
    if re.fullmatch(_NUMBER, typed):
        if float(typed) > bare_limit:
            raise ConfigError(f"{text!r} needs a unit: {typed}ms or {typed}s")
        return float(typed)
    if re.search(r"\d,\d", typed):
        raise ConfigError(f"the comma in {text!r} is ambiguous; write 1.5s or 1500ms")
    parts = _PART.findall(typed) if len(typed) < 100 else []
    if not parts or _PART.sub("", typed) or any(unit not in _UNITS for _, unit in parts):
        raise ConfigError(f"{text!r} is not a duration such as 2s, 500ms or 1m30s")
    return float(sum(Decimal(amount) * _UNITS[unit] for amount, unit in parts))


def parse_positive_duration(text: str, *, bare_limit: float = _LARGEST_BARE_SECONDS) -> float:
    if seconds := parse_duration(text, bare_limit=bare_limit):
        return seconds
    raise ConfigError("it must be longer than 0")


def parse_share(text: str) -> float:
    typed = re.fullmatch(rf"({_NUMBER})\s*(%?)", text.strip())
    if typed is None:
        raise ConfigError(f"{text!r} is not a share such as 95%, 99.5% or 0.95")
    amount = Decimal(typed[1])
    if not typed[2] and 1 < amount < 100:
        raise ConfigError(f"{text!r} needs a percent sign: {typed[1]}%, or write {amount / 100}")
    ratio = float(amount / 100 if typed[2] else amount)
    if not 0 < ratio < 1:
        raise ConfigError(f"{text!r} must be above 0% and below 100%")
    return ratio


def parse_tokens(text: str) -> int:
    return _parse_count(text, "tokens such as 8000")


def parse_requests(text: str) -> int:
    return _parse_count(text, "requests such as 256")


def _parse_count(text: str, of: str) -> int:
    typed = re.fullmatch(r"(\d{1,3}(?:[,_ ]\d{3}){1,3}|\d{1,12})\s*([kK]?)", text.strip())
    if typed and typed[2]:
        raise ConfigError(f"{text!r} could be thousands or 1024s; write the number out")
    if typed is None or not (count := int(re.sub(r"\D", "", typed[1]))):
        raise ConfigError(f"{text!r} is not a number of {of}")
    return count


def parse_listen_address(text: str, default_host: str = "") -> tuple[str, int]:
    typed = re.fullmatch(r"(?:(?:\[([\w:.%]+)\]|([\w.-]*)):)?(\d{1,5})", text.strip())
    if typed is None or int(typed[3]) > 65535:
        raise ConfigError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:10076 or :10076")
    return typed[1] or typed[2] or default_host, int(typed[3])
