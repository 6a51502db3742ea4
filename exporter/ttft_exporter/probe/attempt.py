"""What was seen of one request. Moments are on the monotonic clock; durations are seconds."""

from dataclasses import dataclass, field
from enum import StrEnum, auto

from ttft_exporter.model.phases import Phases


class ProbeOutcome(StrEnum):
    OK = auto()
    ERROR = auto()
    REJECTED = auto()
    TIMEOUT = auto()
    RATE_LIMITED = auto()
    UNAUTHORIZED = auto()


class TimedBy(StrEnum):
    RESPONSE = auto()
    METRICS = auto()
    DIRECT_REQUEST = auto()


@dataclass(frozen=True, slots=True)
class EngineTiming:
    phases: Phases
    timed_by: TimedBy
    decode: float | None = None
    # False if the engine may have spent more on this request than the phases hold.
    is_whole: bool = True

    @property
    def total(self) -> float:
        return sum(self.phases.values())


@dataclass(slots=True)
class Attempt:
    """Filled in as the request goes, so that one that fails still says how far it got."""

    began: float
    setup: dict[str, float] = field(default_factory=dict)  # dns, connect, tls
    round_trip: float = 0.0
    sent: float | None = None
    headers_at: float | None = None
    token_times: list[float] = field(default_factory=list)  # of each event that held any
    reasoning_at: float | None = None
    answer_at: float | None = None
    finished_at: float | None = None  # later than the last text, if the last token has none
    ended: float = 0.0
    status: int | None = None
    outcome: ProbeOutcome = ProbeOutcome.OK
    problem: str = ""
    retry_after: float = 0.0
    is_stream: bool = True
    headers_ran_ahead: bool = False  # something answered before the engine had the request
    is_disaggregated: bool = False  # the reply says that one engine prefilled and another decoded
    timing: EngineTiming | None = None
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None

    @property
    def stopped(self) -> float:
        """When the wait for a token ended, with one or without."""
        return self.token_times[0] if self.token_times else self.ended

    @property
    def spread(self) -> float:
        return max(self.finished_at or 0.0, self.token_times[-1]) - self.token_times[0]

    def fail(self, outcome: ProbeOutcome, problem: str) -> None:
        """The first failure stands: later ones follow from it."""
        if self.outcome is ProbeOutcome.OK:
            self.outcome, self.problem = outcome, problem


def outcome_of(status: int) -> ProbeOutcome:
    return _FAILURES.get(status, ProbeOutcome.ERROR)


_FAILURES = {
    **dict.fromkeys((401, 403, 407), ProbeOutcome.UNAUTHORIZED),
    **dict.fromkeys((408, 504, 524), ProbeOutcome.TIMEOUT),
    429: ProbeOutcome.RATE_LIMITED,
    **dict.fromkeys((503, 529), ProbeOutcome.REJECTED),
}
