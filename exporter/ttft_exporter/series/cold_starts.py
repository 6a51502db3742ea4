"""An engine's starts as the sidecar's series, and back."""

from ttft_exporter import catalogue as c
from ttft_exporter.cold_starts.watch import StartTotals
from ttft_exporter.cold_starts.wording import starting_notes
from ttft_exporter.model.cold_start import ColdStart, Since, Starting, StartStep
from ttft_exporter.model.readings import LATEST_TIME
from ttft_exporter.model.status import State
from ttft_exporter.series.families import Families
from ttft_exporter.series.view import View


def add_starts(out: Families, name: str, totals: StartTotals) -> None:
    out.add(c.COLD_STARTS, [name], totals.starts)
    out.add(c.COLD_START_SECONDS, [name], totals.seconds)
    for step in StartStep:
        out.add(c.COLD_START_STEP_SECONDS, [name, step], totals.step_seconds.get(step, 0))
    if totals.sees_failures or totals.failed:
        out.add(c.FAILED_STARTS, [name], totals.failed)
    out.add(c.WAKES, [name], totals.wakes[0])
    out.add(c.WAKE_SECONDS, [name], totals.wakes[1])
    if starting := totals.starting:
        out.add(c.STARTING_SINCE, [name], starting.since)
        if starting.step:
            out.add(c.STARTING_STEP, [name, starting.step], 1)
    if totals.recent:
        last = totals.recent[-1]
        out.add(c.LAST_COLD_START, [name], last.seconds)
        out.add(c.LAST_COLD_START_ESTIMATED, [name], int(last.estimated))
        out.add(c.READY_AT, [name], last.ready_at)
        out.add(c.COLD_START_PENALTY, [name], last.penalty)
        for step, seconds in last.steps.items():
            out.add(c.LAST_COLD_START_STEP, [name, step], seconds)


def last_start_of(target: str, replica: View) -> ColdStart | None:
    seconds, ready_at = replica.largest(c.LAST_COLD_START), replica.largest(c.READY_AT)
    if seconds is None or ready_at is None or ready_at >= LATEST_TIME:
        return None
    estimated = bool(replica.largest(c.LAST_COLD_START_ESTIMATED))
    given = replica.by(c.LAST_COLD_START_STEP, "step")
    steps = {step: given[step] for step in StartStep if step in given}
    adds_up = seconds and abs(sum(steps.values()) - seconds) < 0.01  # or some are an earlier one's
    return ColdStart(
        seconds,
        ready_at,
        estimated,
        Since.UNKNOWN if estimated else Since.PROCESS,
        target,
        known_steps=steps if adds_up else {},
        penalty=replica.largest(c.COLD_START_PENALTY),
    )


def starting_notes_of(target: str, replica: View, at: float) -> list[str]:
    since, steps = replica.largest(c.STARTING_SINCE), replica.by(c.STARTING_STEP, "step")
    step = next((step for step in StartStep if steps.get(step)), None)
    starting = Starting(since, step) if since is not None and since <= at else None
    # The counter is of all time, so only before a first answer are its failures all in a row.
    has_answered = not replica.by(c.STATE, "state").get(State.STARTING)
    failed = 0 if has_answered else round(replica.largest(c.FAILED_STARTS) or 0)
    return starting_notes(target, starting, failed, at)
