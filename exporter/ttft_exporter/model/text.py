"""Numbers and other people's text, made fit to show."""

from datetime import UTC, datetime


def duration(seconds: float) -> str:
    """About three significant figures, in the units a person would choose."""
    if seconds < 0.00995:
        return f"{round(seconds * 1000, 1):g} ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.3g} s"
    if seconds < 600:
        minutes, rest = divmod(round(seconds), 60)
        return f"{minutes} min {rest} s" if rest else f"{minutes} min"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def percent(ratio: float) -> str:
    """Never rounds something to 0% or nearly everything to 100%."""
    if 0 < ratio < 0.001:
        return "<0.1%"
    if 0.999 < ratio < 1:
        return ">99.9%"
    digits = 1 if ratio < 0.1 or 0.99 < ratio < 1 else 0
    return f"{round(ratio * 100, digits):.12g}%"


def counted(count: float, noun: str) -> str:
    whole = round(count)
    return f"{whole:,} {noun}{'' if whole == 1 else 's'}"


def printable(text: str) -> str:
    """Escapes control characters, so that a model name cannot drive a terminal or forge a log."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def clock(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%H:%M:%S")
