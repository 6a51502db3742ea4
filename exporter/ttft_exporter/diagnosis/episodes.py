"""Tells apart the incidents of one window, and says when each began and whether it is over."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.diagnosis.incidents import MIN_BLAMED_BREACHES, steepest_rise
from ttft_exporter.diagnosis.moments import Moment, Score
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import Phase

# Trouble that comes back sooner than this is the same incident.
CALM_SECONDS = 180.0
# The least calm that shows an incident to be over.
RECOVERY_SECONDS = 10.0
# A stall or an outage this long is an incident, however few requests it met.
STANDSTILL_SECONDS = 5.0
# In a long window it must also matter: by this share of the error budget, or of the time.
OF_ERROR_BUDGET, OF_TIME = 0.002, 0.0001


@dataclass(frozen=True, slots=True)
class Episode:
    """One incident, as a report lists it. Its times are as fine as the window's slices."""

    start: float
    end: float
    is_ongoing: bool
    score: Score  # under all budgets
    abandoned: float = 0
    stalled_seconds: float = 0.0
    outage_seconds: float = 0.0
    phase: Phase | None = None
    cause: Cause | None = None
    replicas: Sequence[str] = ()  # those to blame, where the others were well
    evidence: Sequence[str] = ()
    remedy: str = ""

    def moments_of(self, timeline: Sequence[Moment]) -> list[Moment]:
        return [m for m in timeline if m.end > self.start and m.start < self.end]


def find_episodes(
    timeline: Sequence[Moment], budgets: Collection[Budget], *, is_stuck: bool
) -> list[Episode]:
    """In order, and not yet diagnosed. `is_stuck`: requests are stalled or overdue at the end."""
    if not timeline:
        return []
    runs = [run for budget in budgets for run in _over_budget(timeline, budget)]
    runs += [range(len(timeline) - 1, len(timeline))] * is_stuck
    begun = [(timeline[run.start].start, run) for run in runs]
    begun += [(_standstill_began(timeline, run), run) for run in _standstills(timeline)]
    joined: list[tuple[float, range]] = []
    for start, run in sorted(begun, key=lambda pair: pair[0]):
        if joined and start - timeline[joined[-1][1][-1]].end < CALM_SECONDS:
            start, last = joined.pop()
            run = range(min(last.start, run.start), max(last.stop, run.stop))
        joined.append((start, run))
    return [
        _episode(at, timeline[run.start : run.stop], timeline[run.stop :]) for at, run in joined
    ]


def in_order_of_need(episodes: Sequence[Episode]) -> list[Episode]:
    """One that is going on, then the latest."""
    return sorted(episodes, key=lambda episode: (not episode.is_ongoing, -episode.start))


def _over_budget(timeline: Sequence[Moment], budget: Budget) -> Iterator[range]:
    """Where the share that pages is far likelier than the share that the target allows."""
    allowed = 1 - budget.target
    bad = Budget(target=budget.target).paging_share  # series do not carry `page_at`
    scores = [moment.scores.get(budget.name, Score()) for moment in timeline]
    weights, requests = _log_odds(scores, bad, allowed), Score.sum(scores).requests
    per_breach = math.log(bad / allowed)
    # Chance has more tries among more requests.
    sure = max((MIN_BLAMED_BREACHES - 0.5) * per_breach, math.log(max(requests, 1) * 100))
    matters = OF_ERROR_BUDGET * allowed * requests * per_breach
    for run in _rises(timeline, weights, max(sure, matters)):
        # A few chance misses on either side are not part of an incident that was far worse.
        during = scores[run.start : run.stop]
        own = min(max(Score.sum(during).over_budget or 0, bad), (1 + bad) / 2)
        ends = steepest_rise([0.0, *itertools.accumulate(_log_odds(during, own, allowed))], 0)
        first, stop = (run.start + end for end in ends)
        yield range(
            run.start if sum(weights[run.start : first]) >= sure / 2 else first,
            run.stop if sum(weights[stop : run.stop]) >= sure / 2 else stop,
        )


def _log_odds(scores: Sequence[Score], share: float, than: float) -> list[float]:
    """How much likelier each is if this share of requests misses the budget than if that does."""
    per_breach, per_success = math.log(share / than), math.log((1 - share) / (1 - than))
    return [s.breaches * per_breach + (s.requests - s.breaches) * per_success for s in scores]


def _standstills(timeline: Sequence[Moment]) -> Iterator[range]:
    """An engine that is stopped or asleep while no request comes has no outage."""
    weights, last_request = list[float](), -math.inf
    for moment in timeline:
        if moment.score.requests > 0 or (weights and weights[-1] and not _served(moment)):
            last_request = moment.end
        is_missed = moment.start - last_request < CALM_SECONDS
        weights.append(moment.stalled_seconds + is_missed * moment.outage_seconds)
    enough = max(STANDSTILL_SECONDS, OF_TIME * (timeline[-1].end - timeline[0].start))
    return _rises(timeline, weights, enough)


def _standstill_began(timeline: Sequence[Moment], run: range) -> float:
    """One that goes on into the next slice filled the end of its first, however wide that is."""
    first = timeline[run.start]
    lasted = min(first.stalled_seconds or first.outage_seconds, first.seconds + CALM_SECONDS / 2)
    return first.end - lasted if run[1:] else first.start - max(lasted - first.seconds, 0)


def _served(moment: Moment) -> bool:
    return moment.outage_seconds < moment.watched_seconds


def _rises(timeline: Sequence[Moment], weights: Sequence[float], enough: float) -> Iterator[range]:
    """Each run in which the weights' sum climbs by `enough`, with no long pause on the way."""
    first = 0
    while first < len(weights):
        total, peak, last = 0.0, 0.0, first
        for index in range(first, len(weights)):
            total += weights[index]
            if total <= 0 or timeline[index].start - timeline[last].end >= CALM_SECONDS:
                break
            if total > peak:
                peak, last = total, index
        if peak >= enough:
            yield range(first, last + 1)
        first = last + 1


def _episode(start: float, during: Sequence[Moment], after: Sequence[Moment]) -> Episode:
    first, end = during[0], during[-1].end
    share = min((first.end - start) / (first.end - first.start), 1)
    score = Score.sum([first.score.times(share), *(moment.score for moment in during[1:])])
    # Long enough for it to have shown again, at the rate at which it did.
    to_recur = MIN_BLAMED_BREACHES * (end - start) / max(score.breaches, 1e-9)
    is_of_requests = round(score.breaches) >= MIN_BLAMED_BREACHES
    needed = min(max(to_recur * is_of_requests, RECOVERY_SECONDS), CALM_SECONDS)
    calm = after[-1].start + min(after[-1].seconds, after[-1].end - after[-1].start) if after else 0
    return Episode(
        start,
        end,
        not after or calm - end < needed,
        score,
        sum(moment.abandoned for moment in during),
        sum(moment.stalled_seconds for moment in during),
        sum(moment.outage_seconds for moment in during),
    )
