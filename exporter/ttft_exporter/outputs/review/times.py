"""Times and lengths of time, as a person would say them."""

from datetime import UTC, datetime

from ttft_exporter.model.text import clock, counted, duration


def day(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%a %Y-%m-%d")


def length(seconds: float) -> str:
    """In two whole units: "4 min 31 s" and not "4.51 min"."""
    if seconds < 10:
        return duration(max(seconds, 0))
    if round(seconds) < 120:
        return f"{seconds:.0f} s"
    if round(seconds) < 600:
        large, small = divmod(round(seconds), 60)
        return f"{large} min {small} s" if small else f"{large} min"
    if (minutes := round(seconds / 60)) < 48 * 60:
        parts = zip(divmod(minutes, 60), ("h", "min"), strict=True)
        return " ".join(f"{count} {unit}" for count, unit in parts if count)
    days, hours = divmod(round(seconds / 3600), 24)
    return counted(days, "day") + (f" {hours} h" if hours else "")


def span(start: float, end: float, *, dated: bool = True) -> str:
    first = f"{day(start)} " if dated else ""
    last = "" if day(end) == day(start) or not dated else f"{day(end)} "
    return f"{first}{clock(start)} to {last}{clock(end)} UTC ({length(end - start)})"
