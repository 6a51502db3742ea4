"""The demo's story. Each act lasts until the sidecar has said what the act is to show."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol

from ttft_exporter.capacity.remedies import Lever
from ttft_exporter.diagnosis.report import ModelReport, Report
from ttft_exporter.model.errors import TtftError

FIRST_SLOTS = 8
# Requests a second. With its first slots, the engine can serve about 5.5.
BUSY_RATE, RUSH_RATE = 5.2, 6.8
# The sidecar renews an estimate within this time, even if its first try came too early.
PATIENCE_SECONDS = 120


class Stage(Protocol):
    """An engine, its clients, and a sidecar that watches it."""

    def start_engine(self, slots: int) -> None:
        """In place of any that runs. It takes a while to load."""

    def send(self, per_second: float, seconds: float) -> None: ...

    def now(self) -> float: ...

    def report(self, since: float) -> Report: ...


def tour(stage: Stage) -> Iterator[str | Report]:
    """Each act's title as it begins, and its report as it ends."""
    yield "1/5  Cold start: the engine loads its model, and its port is closed."
    yield _started(stage, FIRST_SLOTS)

    yield (
        f"2/5  Low headroom: {BUSY_RATE:g} requests a second come to {FIRST_SLOTS} slots. "
        "The sidecar needs about 45 s to learn the engine."
    )
    yield _watch(stage, BUSY_RATE, _has_headroom)

    yield f"3/5  The incident: traffic rises to {RUSH_RATE:g} requests a second."
    yield (incident := _watch(stage, RUSH_RATE, _slots_to_end_it))

    slots = _slots_to_end_it(incident.models[0])
    yield f"4/5  The remedy: the engine restarts with {slots} slots, as the sidecar advised."
    yield _started(stage, slots)

    yield f"5/5  The recovery: the same {RUSH_RATE:g} requests a second, for about 45 s."
    yield _watch(stage, RUSH_RATE, _has_headroom)


def _has_headroom(model: ModelReport) -> bool:
    return model.outlook.headroom is not None


def _slots_to_end_it(model: ModelReport) -> int:
    """0 until the sidecar has sized that remedy for a breach."""
    if model.outlook.is_precaution or not model.verdict.is_bad:
        return 0
    return next((round(r.after) for r in model.outlook.remedies if r.lever is Lever.SLOTS), 0)


def _started(stage: Stage, slots: int) -> Report:
    since = stage.now()
    stage.start_engine(slots)
    report = _wait(
        stage, since, 0, lambda report: any(s.ready_at > since for s in report.cold_starts)
    )
    return replace(report, models=())


def _watch(stage: Stage, rate: float, is_shown: Callable[[ModelReport], object]) -> Report:
    report = _wait(stage, stage.now(), rate, lambda report: any(map(is_shown, report.models)))
    return replace(report, cold_starts=())


def _wait(stage: Stage, since: float, rate: float, is_shown: Callable[[Report], bool]) -> Report:
    for _ in range(PATIENCE_SECONDS):
        stage.send(rate, 1)
        if is_shown(report := stage.report(since)):
            return report
    reasons = " ".join(model.outlook.declined for model in report.models)
    raise TtftError(f"the demo stops here, as the sidecar gave no estimate. {reasons}".strip())
