"""Splits a start into steps that add up, and says what would shorten it.

Nested times count once, ranks count as their slowest, and a draft model's times add up. Where
several sources time one part, the largest figure holds. SGLang's and TensorRT-LLM's download is
known only from the Hugging Face progress bar, and without one is in `weights` or `runtime`.
"""

from dataclasses import replace
from enum import StrEnum, auto

from ttft_exporter.model.cold_start import ColdStart, Part, Since, StartStep, StartTimings

# By which stamps in whole seconds, and polls, can make the parts outgrow the whole.
SLACK_SECONDS = 5.0
# A step is worth a remedy from this share of the start, or this long.
WORTH_SHARE = 0.15
WORTH_SECONDS = 60.0


class Remedy(StrEnum):
    CACHE_WEIGHTS = auto()
    CACHE_COMPILATION = auto()
    KEEP_WARM = auto()


_REMEDIES = {
    StartStep.DOWNLOAD: Remedy.CACHE_WEIGHTS,
    StartStep.WEIGHTS: Remedy.CACHE_WEIGHTS,
    StartStep.COMPILE: Remedy.CACHE_COMPILATION,
}


def explained(start: ColdStart, timings: StartTimings | None) -> ColdStart:
    """The start with these steps too. Timings of more than it lasted are of another start."""
    if timings is None or sum(timed_steps(timings).values()) > start.seconds + SLACK_SECONDS:
        return start
    timings = start.timings.with_(timings)
    steps = timed_steps(timings)
    if (timed := sum(steps.values())) > start.seconds:
        steps = {step: seconds * start.seconds / timed for step, seconds in steps.items()}
    left = start.seconds - sum(steps.values())
    if (runtime := _runtime(start, timings)) is not None:
        steps[StartStep.RUNTIME] = min(runtime, left)
    steps = {step: steps[step] for step in StartStep if steps.get(step, 0) > 0}
    steps[StartStep.OTHER] = max(start.seconds - sum(steps.values()), 0.0)
    return replace(start, timings=timings, known_steps=steps)


def timed_steps(timings: StartTimings) -> dict[StartStep, float]:
    """Each part less those inside it."""
    of = {part: timings.parts.get(part, 0.0) for part in Part}
    compiling, graphs = of[Part.COMPILE], of[Part.GRAPH_CAPTURE]
    weights = of[Part.LOADING] - of[Part.DOWNLOAD] if of[Part.LOADING] else of[Part.READING]
    warmup = of[Part.WARMUP]
    if preparing := of[Part.PREPARING]:
        graphs = min(graphs, preparing)
        compiling = min(compiling, preparing - graphs)
        warmup = preparing - compiling - graphs
    steps = {
        StartStep.DOWNLOAD: of[Part.EARLY_DOWNLOAD] + of[Part.DOWNLOAD],
        StartStep.WEIGHTS: weights,
        StartStep.COMPILE: compiling,
        StartStep.GRAPH_CAPTURE: graphs,
        StartStep.WARMUP: warmup + of[Part.LATE_WARMUP],
    }
    return {step: seconds for step, seconds in steps.items() if seconds > 0}


def worth_shortening(start: ColdStart) -> list[StartStep]:
    """Longest first."""
    least = min(WORTH_SHARE * start.seconds, WORTH_SECONDS)
    steps = {step: seconds for step, seconds in start.steps.items() if seconds >= max(least, 1)}
    if start.timings.compile_cached:
        steps.pop(StartStep.COMPILE, None)
    return sorted(steps, key=lambda step: -steps[step])


def remedies(start: ColdStart) -> list[Remedy]:
    """Best first. A replica that is kept warm is the remedy for all that no cache can save."""
    fitting = [_REMEDIES[step] for step in worth_shortening(start) if step in _REMEDIES]
    return [*dict.fromkeys(fitting), Remedy.KEEP_WARM]


def _runtime(start: ColdStart, timings: StartTimings) -> float | None:
    if timings.since_loading is None or timings.before_loading is None:
        return None
    before = start.seconds - timings.since_loading
    if start.since is Since.REFUSAL:  # what no source saw may be the image's pull
        before = min(before, timings.before_loading)
    return max(before - timings.parts.get(Part.EARLY_DOWNLOAD, 0.0), 0.0)
