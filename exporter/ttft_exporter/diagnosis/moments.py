"""One pool in one slice of time, in the few figures that its story is told with."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from ttft_exporter.accounting.history import Presence
from ttft_exporter.accounting.tally import Split, Tally
from ttft_exporter.accounting.workload import Work


class Score(NamedTuple):
    """Requests that were judged, and those of them that missed the budget."""

    requests: float = 0
    breaches: float = 0

    @classmethod
    def sum(cls, scores: Iterable["Score"]) -> Self:
        return cls(*map(sum, zip(*scores, strict=True)))

    def times(self, share: float) -> "Score":
        return Score(self.requests * share, self.breaches * share)

    @property
    def over_budget(self) -> float | None:
        return min(max(self.breaches / self.requests, 0), 1) if self.requests > 0 else None


@dataclass(frozen=True, slots=True)
class Moment:
    """The last one of a live report is still being filled, so it can end after the report."""

    start: float
    end: float
    split: Split
    waiting_seconds: float | None
    scores: Mapping[str, Score] = field(default_factory=dict)  # by budget
    watched_seconds: float = 0.0  # 0 if unknown, as from spans alone
    stalled_seconds: float = 0.0  # of the worst replica; all of a stall is booked once it is sure
    outage_seconds: float = 0.0  # in which no replica served, or none could be read
    arrivals: float = 0
    abandoned: float = 0
    hit_ratio: float | None = None

    @classmethod
    def of(cls, start: float, end: float, tally: Tally, replicas: Sequence[Presence]) -> Self:
        work = tally.workload()
        watched = max((replica.watched for replica in replicas), default=0.0)
        served = sum(max(replica.watched - replica.absent, 0) for replica in replicas)
        abandoned = work.get(Work.ABANDONED, 0)
        stalls = (own.get(Work.STALLED_SECONDS, 0) for own in tally.replicas.values())
        return cls(
            start,
            end,
            tally.split,
            work.get(Work.WAITING_SECONDS),
            {name: Score(j.requests, j.breaches) for name, j in tally.budgets.items()},
            watched,
            max(stalls, default=0) or min(work.get(Work.STALLED_SECONDS, 0), end - start),
            max(watched - served, 0.0),
            work.get(Work.ARRIVALS) or work[Work.REQUESTS] + abandoned,
            abandoned,
            work.hit_ratio,
        )

    @property
    def score(self) -> Score:
        return Score.sum(self.scores.values())

    @property
    def seconds(self) -> float:
        """That its amounts cover."""
        return self.watched_seconds or self.end - self.start

    @property
    def waiting(self) -> float | None:
        """The mean length of the queue."""
        return None if self.waiting_seconds is None else self.waiting_seconds / self.seconds
