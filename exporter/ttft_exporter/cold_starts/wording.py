"""A cold start in words and in JSON."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ttft_exporter.cold_starts.steps import Remedy, remedies, worth_shortening
from ttft_exporter.model.cold_start import ColdStart, Since, Starting, StartStep
from ttft_exporter.model.text import clock, counted, duration, percent

MOST_SHOWN = 10
# A smaller difference between two requests says nothing.
LEAST_PENALTY_SECONDS = 0.05

_EXTENTS = {
    Since.PROCESS: "from process start to first answer",
    Since.REFUSAL: "from the first refused poll to first answer",
    Since.LOG: "from its first log line to ready",
    Since.SPANS: "from its first span to its last",
    Since.UNKNOWN: "to first answer",
}
_CAVEATS = {
    Since.REFUSAL: "That can include the image's pull and earlier attempts.",
    Since.LOG: "Imports before that line are not seen.",
    Since.SPANS: "Imports before that span are not seen.",
}
_ADVICE = {
    StartStep.DOWNLOAD: "Cache the weights: keep HF_HOME on a volume that outlives the container.",
    StartStep.WEIGHTS: (
        "Cache the weights on the node's own fast disk, if they come over the network now."
    ),
    StartStep.COMPILE: (
        "Cache compilation: keep the compile cache (vLLM: ~/.cache/vllm) on a volume, "
        "if it is not there yet."
    ),
    StartStep.GRAPH_CAPTURE: "Capture CUDA graphs for fewer batch sizes; no cache keeps them.",
    StartStep.WARMUP: (
        "If warm-up builds kernels, keep their caches (~/.cache/flashinfer, ~/.triton) on a volume."
    ),
}
_NO_STEPS = (
    "To see its steps, give the engine's log to `ttft explain` or `ttft serve --engine.log`."
)


class StepBar(NamedTuple):
    step: StartStep
    start: float  # as a share of the whole, like its width
    width: float
    seconds: float


def start_json(start: ColdStart) -> dict[str, Any]:
    estimated = ["seconds"] * start.estimated + ["penalty"] * (start.penalty is not None)
    return {
        "target": start.target or None,
        "seconds": start.seconds,
        "steps": dict(start.steps),
        "penalty": start.penalty,
        "remedies": remedies(start) if has_steps(start) else None,
        "estimated": estimated or None,
    }


def has_steps(start: ColdStart) -> bool:
    return start.steps.keys() != {StartStep.OTHER}


def shown(starts: Sequence[ColdStart]) -> tuple[Sequence[ColdStart], list[str]]:
    """The last few, and a note of any others."""
    if not (earlier := len(starts[:-MOST_SHOWN])):
        return starts, []
    return starts[-MOST_SHOWN:], [f"Left out {counted(earlier, 'earlier start')}; --json has all."]


def headline(start: ColdStart) -> str:
    estimate = " (estimate)" if start.estimated else ""
    zone = "by the log's clock" if start.on_log_clock else "UTC"
    ready = f"{start.target} was ready" if start.target else "Ready"
    return (
        f"Cold start: {duration(start.seconds)}{estimate} {_EXTENTS[start.since]}. "
        f"{ready} at {clock(start.ready_at)} {zone}."
    )


def bars(start: ColdStart) -> Iterator[StepBar]:
    if not has_steps(start):
        return
    whole, before = max(start.seconds, 1e-6), 0.0
    for step, seconds in start.steps.items():
        yield StepBar(step, before / whole, seconds / whole, seconds)
        before += seconds


def advice(start: ColdStart) -> Iterator[str]:
    if not has_steps(start):
        yield _NO_STEPS
        return
    for step in worth_shortening(start):
        if step in _ADVICE:
            share = percent(start.steps[step] / start.seconds)
            yield f"The {step} step took {share} of it. {_ADVICE[step]}"
    if remedies(start) == [Remedy.KEEP_WARM]:
        cached = "Compilation is cached already. " if start.timings.compile_cached else ""
        yield f"{cached}Keep a replica warm: cached weights or compilation would save little."
    else:
        yield "To avoid the rest of the wait, keep a replica warm."


def remarks(start: ColdStart) -> Iterator[str]:
    if start.penalty is not None and start.penalty >= LEAST_PENALTY_SECONDS:
        yield (
            f"The first requests after it took about {duration(start.penalty)} longer than those "
            "that followed. To avoid that, send a warm-up request before the replica gets traffic."
        )
    elif start.penalty is not None:
        yield "The first requests after it were no slower than those that followed."
    caveat = f"{_CAVEATS[start.since]} " if start.since in _CAVEATS else ""
    yield f"{caveat}The engine's TTFT leaves out any wait for this start."


def starting_notes(name: str, starting: Starting | None, failed: int, now: float) -> list[str]:
    notes = []
    if failed:
        loop = ": a crash loop, not a slow start" if failed > 1 else ""
        notes.append(f"Engine {name} has had {counted(failed, 'failed start')}{loop}.")
    if starting:
        step = f", and is in step {starting.step}" if starting.step else ""
        age = duration(max(now - starting.since, 0.0))
        notes.append(f"Engine {name} has been starting for about {age}{step}.")
    return notes
