"""From a tally to the figures that every output shows. None means unknown."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ttft_exporter.accounting.steps import Blocker, Discard
from ttft_exporter.accounting.tally import Caveat, Judged, Prefills, Split, Tally, Total
from ttft_exporter.capacity.outlook import Outlook
from ttft_exporter.diagnosis.changes import is_preempting
from ttft_exporter.diagnosis.doubts import Doubt
from ttft_exporter.diagnosis.episodes import Episode
from ttft_exporter.diagnosis.forecast import Forecast
from ttft_exporter.diagnosis.incidents import Reported, find_incident
from ttft_exporter.diagnosis.moments import Moment as Moment
from ttft_exporter.diagnosis.review.backdrop import Backdrop
from ttft_exporter.diagnosis.review.days import Attainment, PeakLoad, Review
from ttft_exporter.diagnosis.review.fitting import BudgetFit, fit_budgets
from ttft_exporter.diagnosis.review.replicas import ReplicaRow
from ttft_exporter.diagnosis.stretches import Slice
from ttft_exporter.diagnosis.verdict import Verdict, judge
from ttft_exporter.diagnosis.what_if import WhatIf, what_if
from ttft_exporter.model.budgets import Budget, ModelBudgets
from ttft_exporter.model.cold_start import ColdStart
from ttft_exporter.model.phases import Phase, Phases
from ttft_exporter.model.readings import TOKEN_SOURCES, Count, Pool, Record, Role, Timer
from ttft_exporter.model.status import Gauges, ProbeStatus, Status
from ttft_exporter.model.text import counted

QUANTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}
HEALTHY_TAIL = 0.05
NEAR_BUDGET = 0.75
PER_REQUEST_SHARE = 0.9

_Timed = TypeVar("_Timed", Episode, Attainment, PeakLoad)
_DISCARDS = {
    Discard.TORN: "the engine's histograms disagreed on their number",
    Discard.POISONED: "one ended unscheduled, which corrupts the engine's queue and prefill sums",
    Discard.CONTRADICTORY: "the engine's phase times do not fit its own TTFT histogram",
}


@dataclass(frozen=True, slots=True)
class Tail:
    over: float | None
    split: Split
    is_breaches: bool


@dataclass(frozen=True, slots=True)
class Period:
    """The error budget's period, up to the end of the window."""

    days: float
    spent: float | None  # its breaches over those that the target allows its requests


@dataclass(frozen=True, slots=True)
class ModelReport:
    pool: Pool
    split: Split
    exact_requests: float
    quantiles: Mapping[str, float]
    quantile_bounds: Mapping[str, tuple[float, float]]
    budget: Budget  # the one in the worst state
    judged: Judged | None
    has_bounds: bool  # whether certain and possible breaches are known
    budgets: Sequence[tuple[Budget, Judged]]  # all that had requests
    tail: Tail | None
    decode_mean: float | None
    per_token: float | None
    hit_ratio: float | None
    caching_off: bool
    prefill: Mapping[str, float]
    by_prompt: Mapping[float, Prefills]
    gauges: Gauges
    slowest: Sequence[Record]
    estimated: Sequence[str]
    verdict: Verdict
    notes: Sequence[str]
    vantage: str = "engine"
    location: str = ""  # a probe's
    what_if: WhatIf = field(default_factory=WhatIf)
    worst_stretch: tuple[float, float] | None = None  # where most breaches are, if not all over
    baseline: tuple[float, float] | None = None  # the time that the evidence compares it with
    labels: Mapping[str, str] = field(default_factory=dict)  # that keep it apart in a fleet
    whole_path: Phases | None = None
    timeline: Sequence[Moment] = ()
    backdrops: Sequence[Backdrop] = ()  # one for each moment
    coverage: float | None = None  # the share of the window for which there is data
    period: Period | None = None
    abandoned: float | None = None  # clients that left before a first token
    incidents: Sequence[Episode] | None = None  # an ongoing one, then the latest; None if untimed
    replicas: Sequence[ReplicaRow] = ()  # worst first, if there are several
    review: Review | None = None  # of a day or more
    fit: BudgetFit = field(default_factory=BudgetFit)
    outlook: Outlook = field(default_factory=Outlook)

    @property
    def ongoing(self) -> Episode | None:
        return next((episode for episode in self.incidents or () if episode.is_ongoing), None)

    @property
    def has_recovered(self) -> bool:
        """There were incidents, and all of them are over."""
        return bool(self.incidents) and not self.ongoing

    def between(self, start: float, end: float) -> "ModelReport":
        """Slices lie on a grid of their own, which reaches past a window's ends."""

        def inside(at: float) -> float:
            return min(max(at, start), end)

        def cut(part: _Timed) -> _Timed:
            return replace(part, start=inside(part.start), end=inside(part.end))

        worst, review = self.worst_stretch, self.review
        return replace(
            self,
            worst_stretch=worst and (inside(worst[0]), inside(worst[1])),
            incidents=self.incidents and [cut(episode) for episode in self.incidents],
            review=review
            and replace(
                review,
                whole=cut(review.whole),
                days=[cut(day) for day in review.days if day.start < end and day.end > start],
                peak=review.peak and cut(review.peak),
            ),
        )

    @property
    def error_budget_spent(self) -> float | None:
        """Of the window's own: above 1, the budget did not hold."""
        return _burn((self.budget, self.judged)) if self.judged and self.judged.requests else None

    @property
    def title(self) -> str:
        model, role = self.pool
        details = [f"{name}={value}" for name, value in self.labels.items()]
        details += [f"location={self.location}"] if self.location else []
        details += [] if role is Role.BOTH else [f"{role} pool"]
        details += [] if self.vantage == "engine" else [f"seen by the {self.vantage}"]
        return f"{model} ({', '.join(details)})" if details else model

    @property
    def fidelity(self) -> str:
        exact = self.exact_requests >= PER_REQUEST_SHARE * self.split.requests > 0
        return "per_request" if exact else "aggregate"


@dataclass(frozen=True, slots=True)
class Report:
    models: Sequence[ModelReport]
    start: float | None = None
    end: float | None = None
    engines: Mapping[str, Status] = field(default_factory=dict)
    cold_starts: Sequence[ColdStart] = ()
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        start = -math.inf if self.start is None else self.start
        end = math.inf if self.end is None else self.end
        object.__setattr__(self, "models", [model.between(start, end) for model in self.models])


def report_model(
    pool: Pool,
    tally: Tally,
    budgets: ModelBudgets,
    gauges: Gauges,
    probe: ProbeStatus | None = None,
    earlier: Sequence[Slice] = (),
    window: Sequence[Slice] = (),
    reported: Reported | None = None,
) -> ModelReport:
    """With a `probe`, the requests are that probe's, as a client saw them."""
    placed = Caveat.NO_BUCKETS not in tally.caveats
    accounts = [(budget, tally.budgets.get(budget.name, Judged()).capped()) for budget in budgets]
    used = [(budget, judged) for budget, judged in accounts if judged.requests > 0]
    budget, judged = max(used, key=_burn) if used else accounts[-1]
    quantiles = {
        name: value
        for name, share in QUANTILES.items()
        if placed and (value := tally.first_tokens.estimate(share)) is not None
    }
    tail = _tail(tally, budget, judged, quantiles.get("p95")) if placed else None
    incident = replace(find_incident(tally, earlier, window), reported=reported or {})
    tail_split = tail.split if tail else None
    are_full = tally.blocked.get(Blocker.OTHER, 0) > sum(tally.blocked.values()) / 5
    is_in_trouble = round(judged.breaches) or gauges.longest_wait > budget.ttft
    forecast = Forecast.of(incident, budget, had_full_steps=are_full) if is_in_trouble else None
    verdict = judge(tally, budget, judged, tail_split, gauges, incident, probe, forecast)
    # A probe's few tokens say nothing of a real answer's, nor its prompt of a real one's.
    decoded = None if probe else tally.totals.get(Total.DECODED_REQUESTS)
    decode_mean = tally.totals[Total.DECODE_SECONDS] / decoded if decoded else None
    hit_ratio, abandoned = _hit_ratio(tally), tally.counts.get(Count.ABANDONED)
    exact_requests = tally.totals.get(Total.EXACT_REQUESTS, 0)
    first_tokens = tally.first_tokens.count
    placed_exactly = tally.totals.get(Total.EXACT_FIRST_TOKENS, 0) >= first_tokens
    approximate = tally.split.requests and Caveat.APPROXIMATE_SPLIT in tally.caveats
    guilty = None if verdict.early else verdict.phase
    is_queue = verdict.phase is Phase.QUEUE
    wait_left = forecast.wait_left_by_faster_prefill() if forecast and is_queue else None
    remedies = what_if(tally.split, tail_split, judged, guilty, wait_left)
    if probe:
        remedies = replace(remedies, faster_gpu_saves=None)
    estimated = {
        "ttft.mean": approximate,
        **{f"ttft.{name}": not placed_exactly for name in quantiles},
        "phases": approximate or (tally.split.requests and Caveat.SPLIT_ESTIMATED in tally.caveats),
        "budget.breaches": used and placed and not placed_exactly,
        "tail": tail and not _is_exact(tail, tally),
        "decode.mean": decode_mean is not None and Caveat.DECODE_ESTIMATED in tally.caveats,
        "prefix_cache_hit_ratio": hit_ratio is not None and Caveat.CACHE_ESTIMATED in tally.caveats,
        "backlog.longest_wait": gauges.longest_wait,
        "abandoned": abandoned,
        "verdict.phase": verdict.early or Doubt.PHASE in verdict.doubts,
        "what_if": remedies != WhatIf(),
    }
    return ModelReport(
        pool=pool,
        split=tally.split,
        exact_requests=exact_requests,
        quantiles=quantiles,
        quantile_bounds={
            name: tally.first_tokens.bounds(QUANTILES[name])
            for name in quantiles
            # A sidecar's buckets are estimates themselves, so they prove no bound.
            if not placed_exactly and Caveat.FROM_SIDECAR not in tally.caveats
        },
        budget=budget,
        judged=judged if placed else None,
        has_bounds=Caveat.BREACHES_UNBOUNDED not in tally.caveats,
        budgets=used if placed else (),
        tail=tail,
        decode_mean=decode_mean,
        per_token=None if probe else _per_token(tally),
        hit_ratio=hit_ratio,
        caching_off=Caveat.CACHE_OFF in tally.caveats,
        prefill=_prefill(tally),
        by_prompt=dict(sorted(tally.by_prompt.items())),
        gauges=gauges,
        slowest=tuple(tally.slowest),
        estimated=[name for name, is_estimate in estimated.items() if is_estimate],
        verdict=verdict,
        notes=[*_notes(tally, budgets), *(probe.notes if probe else ())],
        vantage="client" if probe else "engine",
        location=probe.location if probe else "",
        what_if=remedies,
        abandoned=abandoned,
        baseline=incident.before.times if incident.before else None,
        worst_stretch=incident.during.times if incident.is_part_of_window else None,
        fit=fit_budgets(tally, [budget.target]),
    )


def _burn(account: tuple[Budget, Judged]) -> float:
    budget, judged = account
    return judged.breaches / judged.requests / (1 - budget.target)


def _tail(tally: Tally, budget: Budget, judged: Judged, p95: float | None) -> Tail | None:
    if judged.slow.requests > 0:
        return Tail(budget.ttft, judged.slow, is_breaches=True)
    slowest = tally.slowest_share(HEALTHY_TAIL)
    if not slowest.requests:
        return None
    # A breach with no slow finish: either it is still decoding, or two estimates fell either side.
    longest = sum(tally.slowest_share(1e-6).means().values())
    if round(judged.breaches) and longest < NEAR_BUDGET * budget.ttft:
        return None
    return Tail(p95, slowest, is_breaches=False)


def _is_exact(tail: Tail, tally: Tally) -> bool:
    all_exact = tally.totals.get(Total.EXACT_REQUESTS, 0) >= tally.split.requests
    all_exact &= Caveat.SPLIT_ESTIMATED not in tally.caveats
    return all_exact and (tail.is_breaches or Caveat.FROM_SIDECAR not in tally.caveats)


def _per_token(tally: Tally) -> float | None:
    """Per token, not per step: under speculative decoding a step gives several."""
    steps = tally.timers.get(Timer.INTER_TOKEN)
    tokens = tally.counts.get(Count.OUTPUT_TOKENS, 0) - tally.timers[Timer.FIRST_TOKEN].count
    if steps is not None and steps.count:
        return steps.total / max(tokens, steps.count)
    seconds = tally.totals.get(Total.DECODE_SECONDS)
    return seconds / tokens if seconds and tokens > 0 else None


def _hit_ratio(tally: Tally) -> float | None:
    computed, local, external = (tally.counts.get(source) for source in TOKEN_SOURCES)
    if computed is None or (local is None and not external):
        return None
    cached = (local or 0) + (external or 0)
    return cached / (cached + computed) if cached + computed else None


def _prefill(tally: Tally) -> dict[str, float]:
    """What tells longer prompts, lost cache hits and a slower GPU apart."""
    prefill, requests = {}, tally.split.requests
    if requests and not tally.discarded:
        if tokens := tally.counts.get(Count.FINISHED_PROMPT_TOKENS):
            # SGLang splits only streamed requests, and counts the tokens of all.
            prefill["prompt_tokens"] = tokens / max(requests, tally.counts.get(Count.OK, 0))
        computed = tally.counts.get(Count.FINISHED_COMPUTED_TOKENS)
        if computed and (seconds := tally.split.phases.get(Phase.PREFILL)):
            prefill["per_computed_token"] = seconds / computed
    return prefill


def _notes(tally: Tally, budgets: ModelBudgets) -> list[str]:
    notes = [
        f"The split leaves out {counted(requests, 'request')}: {_DISCARDS[reason]}."
        for reason, requests in tally.discarded.items()
        if requests
    ]
    if Caveat.LACKS_A_TIMER in tally.caveats:
        notes.append(
            "Some TTFT is unattributed: the engine's queue, prefill, decode or end-to-end "
            "histogram is filtered out, cut off or not a number."
        )
    if _hit_ratio(tally) and is_preempting(tally.workload()):
        notes.append(
            "Recomputing a preempted request can count as prefix cache hits, so this hit ratio is "
            "no sign that prefill got cheaper."
        )
    if aborted := tally.counts.get(Count.ABORTED):
        notes.append(
            f"At least {counted(aborted, 'request')} ended early. The mean split may leave out "
            "clients that hung up."
        )
    if round(tally.counts.get(Count.ABANDONED, 0)):
        notes.append(
            "Clients that gave up in a long queue count as over budget, with their wait as queue. "
            "That wait ended when they left, so it can be shorter than the budget."
        )
    has_applied = tally.totals.get(Total.EXACT_REQUESTS) or any(
        tally.budgets[budget.name].requests for budget in budgets.sized
    )
    if budgets.sized and tally.split.requests and not has_applied:
        notes.append(
            "Budgets with max_prompt_tokens cannot apply without per-request records; every "
            f"request was judged by {budgets.unsized.name!r}."
        )
    return [*notes, *sorted(tally.notes)]
