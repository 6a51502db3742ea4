"""Decides whether a new process started while we watched, and so counts from zero; and when."""

from dataclasses import dataclass

from ttft_exporter.model.cold_start import ColdStart, Since
from ttft_exporter.model.readings import Poll, Reading, Series, Timer

# The kernel gives a process's start against a boot time in whole seconds.
START_TIME_SLACK = 2.0
# An engine makes its metrics once its model is loaded, at most this long before it answers.
LOADED_TO_ANSWER_SECONDS = 60.0
# An answer dates the end of a start only if the poll before it was this recent.
MAX_BLIND_SECONDS = 15.0
LONGEST_START_SECONDS = 3600.0
# More than a newly started engine can have served, or than a new request can have lasted.
NEW_ENGINE_REQUESTS_PER_SECOND = 50
FEW_REQUESTS = 20
NEW_ENGINE_SLACK_SECONDS = 15.0


@dataclass(frozen=True, slots=True)
class Outage:
    """An unbroken run of polls that gave no reading."""

    since: float
    last: float
    refused_since: float | None

    @staticmethod
    def extended(outage: "Outage | None", poll: Poll) -> "Outage":
        refused_since = outage.refused_since if outage else None
        if refused_since is None and poll.refused:
            refused_since = poll.at
        return Outage(outage.since if outage else poll.at, poll.at, refused_since)


def judge_start(
    reading: Reading,
    poll: Poll,
    previous: Reading | None,
    previous_at: float | None,
    outage: Outage | None,
) -> tuple[bool, ColdStart | None]:
    """Whether a process that is new to us started while we watched, and how long that took."""
    watching_since = previous_at if previous_at is not None else outage.since if outage else None
    if watching_since is None:
        return False, None
    looked_at = outage.last if outage else watching_since
    refused_since = outage.refused_since if outage else None
    unseen_for = poll.at - (looked_at if previous is None else watching_since)
    looks_new = all(
        could_be_new(series, unseen_for, strictly=previous is None)
        for series in reading.series.values()
    )
    watched_closely = poll.at - looked_at <= MAX_BLIND_SECONDS

    started_at = None if reading.started_at is None else reading.started_at - poll.clock_offset
    is_stale = previous is not None and previous.started_at == reading.started_at
    # A start in the future comes from a clock that we could not correct for.
    if started_at is None or is_stale or started_at > poll.at + poll.took + START_TIME_SLACK:
        if looks_new and watched_closely and refused_since is not None and poll.at > refused_since:
            return True, ColdStart(
                poll.at - refused_since, poll.at, estimated=True, since=Since.REFUSAL
            )
        return looks_new and previous is not None, None

    loaded_at = _loaded_at(reading, poll)
    if started_at < watching_since - START_TIME_SLACK:
        if previous is not None:  # it ran beside the previous one, or the clocks disagree
            return looks_new and outage is not None, None
        # We may have come in while it loaded. Or it was warm, and only out of reach.
        if loaded_at is not None:
            has_served = reading.observed(Timer.DURATION) > 0
            slack = START_TIME_SLACK if has_served else LOADED_TO_ANSWER_SECONDS
            was_loading = loaded_at >= watching_since - slack
        else:
            was_loading = poll.at - started_at < LONGEST_START_SECONDS
        if not (was_loading and looks_new and refused_since is not None):
            return False, None
    # The port opened at some time between the last refusal and this answer.
    just_refused = refused_since is not None and watched_closely
    ready_at = (max(looked_at, started_at) + poll.at) / 2 if just_refused else poll.at
    return True, _timed(started_at, loaded_at, ready_at, watched_closely)


def could_be_new(series: Series, age: float, *, strictly: bool = True) -> bool:
    """Whether these totals fit a scheduler that has served for at most `age` seconds.

    Less strictly when the previous process is known to be gone, which makes a new one likely.
    """
    age = max(age, 0.0)
    if series.observed(Timer.FIRST_TOKEN) > NEW_ENGINE_REQUESTS_PER_SECOND * (age + 1):
        return False
    durations = series.timers.get(Timer.DURATION)
    if strictly and durations and durations.count > FEW_REQUESTS:
        longest_above = durations.highest_edges()[0]
        if longest_above > age + START_TIME_SLACK:
            return False
    return not durations or durations.total <= durations.count * (age + NEW_ENGINE_SLACK_SECONDS)


def _loaded_at(reading: Reading, poll: Poll) -> float | None:
    if reading.loaded_at is None or reading.loaded_at < (reading.started_at or 0):
        return None
    return reading.loaded_at - poll.clock_offset


def _timed(
    started_at: float, loaded_at: float | None, answered_at: float, watched_closely: bool
) -> ColdStart | None:
    just_loaded = loaded_at is None or answered_at - loaded_at <= LOADED_TO_ANSWER_SECONDS
    if watched_closely and just_loaded and answered_at >= started_at:
        return ColdStart(answered_at - started_at, answered_at, estimated=False)
    if loaded_at is not None:
        return ColdStart(loaded_at - started_at, loaded_at, estimated=True)
    return None
