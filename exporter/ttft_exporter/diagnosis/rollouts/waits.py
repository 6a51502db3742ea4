"""Compares the phases that are waits, and the requests that failed.

A wait can grow without bound on an engine that has not changed, so it takes more than a rise to
blame the engine.
"""

from functools import partial

from ttft_exporter.accounting.workload import Work, Workload
from ttft_exporter.diagnosis.rollouts.findings import FAILURES, PartResult, Ruling, Yardstick, judge
from ttft_exporter.diagnosis.rollouts.intervals import Effect, measured
from ttft_exporter.diagnosis.rollouts.side import Block, Side, decoding, is_queueing
from ttft_exporter.diagnosis.rollouts.traffic import TrafficRatio
from ttft_exporter.model.phases import Phase

# Nobody notices a tenth of less than this, and two like hosts differ by as much.
SHORTEST_TTFT = 0.05
FAILURES_TOLERATED = 0.01
# One side had more room if, for this share of its time, it ran this many times the batch at which
# the other made requests wait.
SHOWN_FOR, MORE_ROOM = 0.05, 1.1


def compare_wait(
    phase: Phase, before: Side, after: Side, tolerance: float, speed: Ruling
) -> PartResult:
    """`speed`: what was found of the engine's steps, which the queue follows from."""
    demand = TrafficRatio.of(before.whole, after.whole)
    change = _beyond_traffic(phase, before, after, demand.wait_factors)
    result = judge(change, tolerance)
    could_worsen, could_improve = not demand.is_heavier, not demand.is_lighter
    if phase is Phase.QUEUE:  # near its limit, a queue comes and goes by chance
        could_worsen = (could_worsen and speed is Ruling.WORSE) or _had_more_room(before, after)
        could_improve = (could_improve and speed is Ruling.BETTER) or _had_more_room(after, before)
    if phase is Phase.OVERHEAD:  # it holds the wait for the step under way, a part of a prefill
        own, step = (_rise(each, before.whole, after.whole) for each in (phase, Phase.PREFILL))
        could_worsen, could_improve = could_worsen and own > step, could_improve and own < step
    if result is Ruling.WORSE and not could_worsen:
        result = Ruling.UNDECIDED
    elif result is Ruling.BETTER and not could_improve:
        result = Ruling.SAME
    is_suspect = result is Ruling.UNDECIDED and (change is None or change.estimate > tolerance)
    means = (side.whole.mean(phase) or 0.0 for side in (before, after))
    return PartResult(
        phase, result, next(means), next(means), change, Yardstick.OF_TTFT, is_suspect
    )


def _beyond_traffic(
    phase: Phase, before: Side, after: Side, factors: tuple[float, float]
) -> Effect | None:
    """As a share of TTFT, beyond what traffic that multiplies it by these factors would do."""

    def rise(factor: float, old: Block, new: Block) -> float | None:
        if not (old.work.get(Work.FINISHED) and new.work.get(Work.FINISHED)):
            return None
        return _rise(phase, old, new, factor) / max(before.whole.ttft, SHORTEST_TTFT)

    most, least = (measured(partial(rise, f), before.samples, after.samples) for f in factors)
    if not (most and least):
        return None
    return Effect(min(max(least.estimate, 0.0), most.estimate), least.low, most.high)


def _rise(phase: Phase, old: Block, new: Block, factor: float = 1) -> float:
    return (new.mean(phase) or 0.0) - factor * (old.mean(phase) or 0.0)


def compare_failures(before: Side, after: Side) -> PartResult | None:
    """None if no request failed. Clients that leave and refusals follow from the queue."""
    old, new = before.whole.share(before.whole.failed), after.whole.share(after.whole.failed)
    if not (old or new):
        return None
    samples = before.samples, after.samples
    change = measured(lambda a, b: b.share(b.failed) - a.share(a.failed), *samples)
    errors = measured(lambda a, b: b.share(b.errors) - a.share(a.errors), *samples)
    result = judge(change, FAILURES_TOLERATED)
    if result is not judge(errors, FAILURES_TOLERATED):
        result = {Ruling.WORSE: Ruling.UNDECIDED, Ruling.BETTER: Ruling.SAME}.get(result, result)
    is_suspect = result is Ruling.UNDECIDED and new - old > FAILURES_TOLERATED
    return PartResult(FAILURES, result, old, new, change, Yardstick.OF_REQUESTS, is_suspect)


def _had_more_room(roomy: Side, tight: Side) -> bool:
    held = Workload.sum(span for span in tight.whole.spans if is_queueing(span))
    ratio = TrafficRatio.of(roomy.whole, tight.whole)
    if not decoding(held) or ratio.is_burstier:
        return False
    larger = max(ratio.context, 1)
    tokens = held.ratio(Work.COMPUTED_TOKENS, Work.SECONDS) or 0.0
    shown = sum(
        span[Work.SECONDS]
        for span in roomy.whole.spans
        if decoding(span) >= MORE_ROOM * larger * decoding(held)
        and span.get(Work.COMPUTED_TOKENS, 0) >= tokens * span[Work.SECONDS]
        and not is_queueing(span)
    )
    # One that also queued at times has a limit of its own, and chance decides when it is met.
    queued = sum(span[Work.SECONDS] for span in roomy.whole.spans if is_queueing(span))
    return shown > max(SHOWN_FOR * roomy.whole.work.get(Work.SECONDS, 0), queued)
