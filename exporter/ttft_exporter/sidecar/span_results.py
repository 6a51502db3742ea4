"""Values of the `result` label on the span receiver's own metrics."""

from enum import StrEnum, auto


class BatchResult(StrEnum):
    ACCEPTED = auto()
    MALFORMED = auto()
    TOO_LARGE = auto()
    UNSUPPORTED = auto()
    BUSY = auto()


class Lost(StrEnum):
    UNASSIGNED = auto()
    DROPPED = auto()


class ForwardResult(StrEnum):
    SENT = auto()
    DROPPED = auto()
