"""Turns what a log says into starts, alone or together with one that was timed from outside."""

from dataclasses import replace

from ttft_exporter.cold_starts.logs.logged_start import LogStart
from ttft_exporter.cold_starts.steps import explained, timed_steps
from ttft_exporter.model.cold_start import ColdStart, Since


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
