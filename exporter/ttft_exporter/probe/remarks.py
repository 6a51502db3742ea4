"""Notes on what a probe could not see, and what would show it."""

from collections.abc import Iterator, Sequence

from ttft_exporter.model.phases import Phase
from ttft_exporter.model.text import counted, duration
from ttft_exporter.plumbing.address import Address
from ttft_exporter.probe.attempt import Attempt, TimedBy
from ttft_exporter.probe.engine_watch import EngineActivity
from ttft_exporter.probe.split import SHORTEST_COLD_START, Observations

_NO_DIRECT = (
    "The engine's own time is not known, so only the network is split off. Give the engine's "
    "direct address, even if it is this URL."
)
_BUSY = (
    "The engine served others too, so its metrics do not time this request. vLLM's "
    "--enable-per-request-metrics or TensorRT-LLM's return_perf_metrics would."
)
_UNSPLIT = (
    "Some of the engine's own time is unattributed: its metrics do not split it, or another "
    "request finished meanwhile."
)
_KV_UNTOLD = (
    "A decode worker's queue includes its wait for KV, so it is unattributed. Only that worker's "
    "metrics can tell the two apart; give its direct address."
)
_WENT_ELSEWHERE = (
    "No engine at a direct address counted this request: another replica or a cache answered it."
)
NEVER_OPENED = (
    "cold_start rests on the direct address being closed or asleep throughout; check that it is "
    "the right one."
)
LAGS = "they do not show a request in time"
DIRECT_FAILED = "The request straight to {} failed: {}."
ONLY_REASONING = "All of its {} were reasoning; allow more to time the first answer token."


def on_engines(
    direct: Sequence[Address],
    activities: Sequence[EngineActivity],
    observed: Observations,
    timed_by: TimedBy | None,
) -> Iterator[str]:
    if timed_by is TimedBy.METRICS or any(seen.timing for seen in activities):
        if observed.timing and Phase.UNATTRIBUTED in observed.timing.phases:
            yield _UNSPLIT
        return
    timing = observed.timing
    if (
        timed_by is TimedBy.RESPONSE
        and timing
        and not (timing.is_whole or Phase.QUEUE in timing.phases)
    ):
        yield _KV_UNTOLD
    for address, seen in zip(direct, activities, strict=True):
        if seen.problem:
            yield f"The metrics of {address.name} cannot be read: {seen.problem}."
    if activities and all(seen.missed for seen in activities):
        yield _WENT_ELSEWHERE
    elif timed_by is not TimedBy.RESPONSE and any(seen.was_busy for seen in activities):
        yield _BUSY
    if timed_by is TimedBy.DIRECT_REQUEST:
        yield "The engine's time is an estimate, from like requests sent straight to it."
    elif timed_by is None and not activities:
        yield _NO_DIRECT


def on_lookup(names: Sequence[str], lookup: Attempt, woke: float) -> Iterator[str]:
    if names[1:]:
        yield f"It lists {counted(len(names), 'model')}; this is the first. Name one to choose."
    if woke:
        yield "The request for the model list met the cold start; that wait is counted here."
    elif (took := lookup.ended - lookup.began) >= SHORTEST_COLD_START:
        yield (
            f"The model list took {duration(took)}, which is not counted and may have been a cold "
            "start. Name the model, and the probe is the first request."
        )
