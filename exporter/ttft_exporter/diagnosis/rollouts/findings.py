"""What is found of one part of a request, and the rule that makes a result of an interval."""

from dataclasses import dataclass
from enum import StrEnum, auto

from ttft_exporter.diagnosis.rollouts.intervals import Effect

DEFAULT_TOLERANCE = 0.1
DECODE, FAILURES = "decode", "failures"  # the parts that are no phase of TTFT


class Ruling(StrEnum):
    BETTER = auto()
    SAME = auto()
    WORSE = auto()
    UNDECIDED = auto()


class Yardstick(StrEnum):
    """What a change is a share of."""

    PER_TOKEN = auto()  # the time to compute a prompt token
    PER_REQUEST = auto()  # a whole prefill
    PER_STEP = auto()  # a decode step with the same batch
    OF_TTFT = auto()  # the first side's mean TTFT
    OF_REQUESTS = auto()


@dataclass(frozen=True, slots=True)
class PartResult:
    part: str
    result: Ruling
    before: float  # as measured: mean seconds, or the share that failed
    after: float
    change: Effect | None  # with the traffic taken out
    basis: Yardstick
    is_suspect: bool = False  # it is undecided, and the whole cannot be called the same


def judge(change: Effect | None, tolerance: float) -> Ruling:
    """A change must be past the tolerance, and so sure that even half of that is ruled out."""
    if change is None:
        return Ruling.UNDECIDED
    if change.estimate > tolerance and change.low > tolerance / 2:
        return Ruling.WORSE
    if change.estimate < -tolerance and change.high < -tolerance / 2:
        return Ruling.BETTER
    return Ruling.SAME if change.high <= tolerance else Ruling.UNDECIDED
