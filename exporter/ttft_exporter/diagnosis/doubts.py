"""What the engine's buckets leave open about a verdict, and what would settle it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from ttft_exporter.accounting.tally import Judged
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import Phase, in_order
from ttft_exporter.model.status import BucketAdvice
from ttft_exporter.model.text import duration, percent

NOISE_SECONDS = 1e-6  # sums are differences of large floats


class Doubt(StrEnum):
    """What the engine's buckets leave open."""

    BUDGET = auto()
    PHASE = auto()


@dataclass(frozen=True, slots=True)
class InDoubt:
    about: Sequence[Doubt]
    text: str
    flag: str  # for the engine, if it has one; the text leads up to it
    over_budget: tuple[float, float] | None  # the least and the most that the share can be
    other_phases: Sequence[Phase]  # that may be the guilty one


def holds_with(breaches: float, budget: Budget, judged: Judged) -> bool:
    return breaches <= (1 - budget.target) * judged.requests + 1e-9


def is_open(budget: Budget, judged: Judged) -> bool:
    return holds_with(judged.certain, budget, judged) != holds_with(judged.possible, budget, judged)


def find_doubts(
    budget: Budget, judged: Judged, guilty: Phase | None, advice: BucketAdvice | None
) -> InDoubt | None:
    """`guilty`: the phase that is blamed for the breaches, if that rests on their split."""
    shares, rivals = None, _rivals(judged, guilty) if guilty else {}
    found = {}
    if is_open(budget, judged):
        shares = judged.certain / judged.requests, judged.possible / judged.requests
        found[Doubt.BUDGET] = (
            f"The verdict is in doubt: the engine's buckets show only that between "
            f"{percent(shares[0])} and {percent(shares[1])} of requests missed the budget."
        )
    if guilty and rivals:
        others = " and ".join(f"{p} up to {duration(most)}" for p, most in rivals.items())
        amount = "an estimated" if judged.overruns.get(guilty) else "at most"
        found[Doubt.PHASE] = (
            f"The phase is in doubt: {guilty} overran by {amount} "
            f"{duration(_to_beat(judged, guilty))} in all, but the buckets allow {others}."
        )
    if not found:
        return None
    sentences = list(found.values())
    if not advice or (rivals and not advice.rules_out_spans):
        sentences.append(
            f"A span or record of every request settles {'the phase' if advice else 'this'}; "
            "`ttft check` says whether this engine can give them, and how."
        )
    # Without a flag, advice on counting breaches adds nothing to a doubt about the phase.
    if advice and (shares or advice.flag):
        sentences.append(advice.words)
    flag = advice.flag if advice else ""
    return InDoubt(tuple(found), " ".join(sentences), flag, shares, tuple(rivals))


def _to_beat(judged: Judged, guilty: Phase) -> float:
    """Where the estimate finds no slow request, only the bounds can be compared."""
    return judged.overruns.get(guilty) or judged.margins.get(guilty, 0.0)


def _rivals(judged: Judged, guilty: Phase) -> dict[Phase, float]:
    """The other phases whose overrun can have been the largest, with the most that it can be."""
    overrun = _to_beat(judged, guilty)
    return {
        phase: most
        for phase, margin in in_order(judged.margins).items()
        if phase not in (guilty, Phase.UNATTRIBUTED) and margin > NOISE_SECONDS
        if (most := judged.overruns.get(phase, 0.0) + margin) > overrun
    }
