"""Reads starts back from a sidecar's own metrics."""

from ttft_exporter import catalogue as c
from ttft_exporter.attribution.starts import ColdStart, Since, Starting
from ttft_exporter.attribution.tracker import State
from ttft_exporter.outputs.starts import starting_notes
from ttft_exporter.readings import LATEST_TIME
from ttft_exporter.sources.exposition import Samples
from ttft_exporter.sources.startup import StartStep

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
        for labels in page.get(c.COLD_STARTS.name, {}):
            target = dict(labels).get("target", "")
            start = _last_start(page, target)
            if start and (
                (target, start.ready_at) in self._starts or at - start.ready_at < RECENT_SECONDS
            ):
                self._starts[target, start.ready_at] = start
            self.notes += _progress(page, target, at)


def _last_start(page: Samples, target: str) -> ColdStart | None:
    seconds, ready_at = _one(page, c.LAST_COLD_START, target), _one(page, c.READY_AT, target)
    if seconds is None or ready_at is None:
        return None
    estimated = bool(_one(page, c.LAST_COLD_START_ESTIMATED, target))
    given = _by(page, c.LAST_COLD_START_STEP, target, "step")
    steps = {step: given[step] for step in StartStep if step in given}
    return ColdStart(
        seconds,
        ready_at,
        estimated,
        Since.UNKNOWN if estimated else Since.PROCESS,
        target,
        known_steps=steps if seconds and abs(sum(steps.values()) - seconds) < 0.01 else {},
        penalty=_one(page, c.COLD_START_PENALTY, target),
    )


def _progress(page: Samples, target: str, at: float) -> list[str]:
    states = _by(page, c.STATE, target, "state")
    if not any(states.get(state) for state in (State.STARTING, State.DOWN, State.UNREADABLE)):
        return []
    since, steps = _one(page, c.STARTING_SINCE, target), _by(page, c.STARTING_STEP, target, "step")
    step = next((step for step in StartStep if steps.get(step)), None)
    starting = Starting(since, step) if since is not None and since <= at else None
    # The counter is of all time, so only before a first answer are its failures all in a row.
    failed = _one(page, c.FAILED_STARTS, target) if states.get(State.STARTING) else 0
    return starting_notes(target, starting, round(failed or 0), at)


def _one(page: Samples, metric: c.Metric, target: str) -> float | None:
    return _by(page, metric, target, "target").get(target)


def _by(page: Samples, metric: c.Metric, target: str, label: str) -> dict[str, float]:
    return {
        dict(labels).get(label, ""): value
        for labels, value in page.get(metric.name, {}).items()
        if ("target", target) in labels and 0 <= value < LATEST_TIME
    }
