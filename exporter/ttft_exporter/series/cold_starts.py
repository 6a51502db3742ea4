"""Follows the starts on a sidecar's own page."""

from ttft_exporter import catalogue as c
from ttft_exporter.cold_starts.wording import starting_notes
from ttft_exporter.model.cold_start import ColdStart, Since, Starting, StartStep
from ttft_exporter.model.readings import LATEST_TIME
from ttft_exporter.model.status import State
from ttft_exporter.series.view import View
from ttft_exporter.sources.exposition import Samples

# A start that ended this long before the first page is still worth showing.
RECENT_SECONDS = 3600.0
NAMES = frozenset({c.STATE.name, *(metric.name for metric in c.SECTIONS["Cold starts"])})


class SidecarStarts:
    def __init__(self) -> None:
        self._starts: dict[tuple[str, float], ColdStart] = {}
        self.notes: list[str] = []

    @property
    def starts(self) -> list[ColdStart]:
        return list(self._starts.values())

    def take(self, page: Samples, at: float) -> None:
        """A later page may know more of the same start."""
        self.notes = []
        view = View.of_page({name: page[name] for name in NAMES & page.keys()})
        for (target,), replica in view.grouped("target").items():
            if start := _last_start(target, replica):
                key = (target, start.ready_at)
                if key in self._starts or at - start.ready_at < RECENT_SECONDS:
                    self._starts[key] = start
            self.notes += _progress(target, replica, at)


def _last_start(target: str, replica: View) -> ColdStart | None:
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


def _progress(target: str, replica: View, at: float) -> list[str]:
    since, steps = replica.largest(c.STARTING_SINCE), replica.by(c.STARTING_STEP, "step")
    step = next((step for step in StartStep if steps.get(step)), None)
    starting = Starting(since, step) if since is not None and since <= at else None
    # The counter is of all time, so only before a first answer are its failures all in a row.
    has_answered = not replica.by(c.STATE, "state").get(State.STARTING)
    failed = 0 if has_answered else round(replica.largest(c.FAILED_STARTS) or 0)
    return starting_notes(target, starting, failed, at)
