"""How a day or more went: by day, what spent the error budget, the peak, and the time before."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from ttft_exporter.accounting.tally import Split
from ttft_exporter.capacity.outlook import Headroom
from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.diagnosis.episodes import Episode
from ttft_exporter.diagnosis.moments import Moment, Score
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.sums import Sums

DAY = 86400
# A window of a day still counts when its data begins a little late.
NEARLY = 0.9
PEAK_SECONDS = 300.0


@dataclass(frozen=True, slots=True)
class Attainment:
    """Of one day in UTC, or of a whole period, under the report's budget."""

    start: float
    end: float
    score: Score
    mean_ttft: float | None
    is_met: bool | None  # None with no requests

    @classmethod
    def of(cls, moments: Sequence[Moment], start: float, end: float, budget: Budget) -> Self:
        """A slice that lies across an end counts in proportion."""
        scores, split = [], Split()
        for moment in moments:
            inside = min(moment.end, end) - max(moment.start, start)
            if (share := inside / (moment.end - moment.start)) > 0:
                scores.append(moment.scores.get(budget.name, Score()).times(share))
                split.add(moment.split.means(), moment.split.requests * share)
        over = (score := Score.sum(scores)).over_budget
        mean = sum(split.means().values()) if split.requests else None
        is_met = None if over is None else over <= 1 - budget.target + 1e-9
        return cls(start, end, score, mean, is_met)

    @property
    def within_budget(self) -> float | None:
        return None if self.score.over_budget is None else 1 - self.score.over_budget


@dataclass(frozen=True, slots=True)
class Spending:
    """What the incidents of one kind took of the window's error budget."""

    share: float
    incidents: int  # 0 for the misses outside any incident
    phase: Phase | None = None
    cause: Cause | None = None


@dataclass(frozen=True, slots=True)
class PeakLoad:
    per_second: float  # arrivals, on average from `start` to `end`
    start: float
    end: float
    mean_per_second: float  # of the whole window
    headroom: Headroom | None = None  # as estimated for that time
    declined: str = ""  # why there is none


@dataclass(frozen=True, slots=True)
class Review:
    whole: Attainment
    days: Sequence[Attainment]
    spending: Sequence[Spending]  # largest first; the shares add up to the error budget spent
    peak: PeakLoad | None
    before: Attainment | None  # at most as long as the window


def review(
    timeline: Sequence[Moment],
    earlier: Sequence[Moment],
    episodes: Sequence[Episode],
    budget: Budget,
) -> Review | None:
    """None for less than a day, or if no request was judged."""
    if not timeline or timeline[-1].end - timeline[0].start < NEARLY * DAY:
        return None
    start, end = timeline[0].start, timeline[-1].end
    whole = Attainment.of(timeline, start, end, budget)
    if whole.is_met is None:
        return None
    midnights = range((int(start) // DAY + 1) * DAY, int(end), DAY)
    edges = itertools.pairwise([start, *midnights, end])
    before = None
    if earlier:
        before = Attainment.of(earlier, max(earlier[0].start, 2 * start - end), start, budget)
    return Review(
        whole,
        [Attainment.of(timeline, *day, budget) for day in edges],
        sorted(_spending(timeline, episodes, whole.score, budget), key=lambda s: -s.share),
        peak_load(timeline),
        before if before and before.is_met is not None else None,
    )


def _spending(
    timeline: Sequence[Moment], episodes: Sequence[Episode], whole: Score, budget: Budget
) -> Iterator[Spending]:
    allowed = (1 - budget.target) * whole.requests
    kinds = [(episode.phase, episode.cause) for episode in episodes]
    breaches = Sums[tuple[Phase | None, Cause | None]]()
    for kind, episode in zip(kinds, episodes, strict=True):
        during = Attainment.of(timeline, episode.start, episode.end, budget)
        breaches.add(kind, during.score.breaches)
    for kind, count in breaches.items():
        if round(count) > 0:
            yield Spending(count / allowed, kinds.count(kind), *kind)
    if round(rest := whole.breaches - sum(breaches.values())) > 0:
        yield Spending(rest / allowed, 0)


def peak_load(timeline: Sequence[Moment]) -> PeakLoad | None:
    """Over a few minutes at least, since the busiest second of a week is chance."""
    arrived = [0.0, *itertools.accumulate(moment.arrivals for moment in timeline)]
    rates, first = [], 0
    for last, moment in enumerate(timeline):
        while first < last and moment.end - timeline[first + 1].start >= PEAK_SECONDS:
            first += 1
        if (seconds := moment.end - timeline[first].start) >= PEAK_SECONDS:
            rate = (arrived[last + 1] - arrived[first]) / seconds
            rates.append((rate, timeline[first].start, moment.end))
    # Replicas are scraped at different instants, so a slice can seem watched for longer than it is.
    seconds = min(sum(m.seconds for m in timeline), sum(m.end - m.start for m in timeline))
    return PeakLoad(*max(rates), arrived[-1] / seconds) if rates and arrived[-1] else None
