"""Which budgets some traffic would have met, and what each of its phases needed."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ttft_exporter.accounting.estimates.quantiles import Quantiles
from ttft_exporter.accounting.tally import PHASE_LADDER, Caveat, Ladder, Split, Tally, Total
from ttft_exporter.model.phases import Phase, in_order

TARGETS = (0.9, 0.95, 0.99)
# A target is judged only on enough requests for it to allow this many misses.
FEWEST_ALLOWED = 2
P95 = 0.95
# Without records, the phases of one request are not known together. The p95 of one that is at
# least this share of the TTFT's comes out well; a smaller one's can be several times too low.
DOMINANT = 0.7
_ROUND = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 7.5, 10)
# A bound is the top of the fine bin that holds it, up to this much above the bucket's own.
_BIN = math.exp(1 / 40)


@dataclass(frozen=True, slots=True)
class MetBudget:
    """The tightest round budget that was met at one target."""

    target: float
    ttft: float
    surely: float | None  # the same by the engine's bucket bounds alone, where that is known


@dataclass(frozen=True, slots=True)
class BudgetFit:
    met: Sequence[MetBudget] = ()
    is_estimate: bool = False
    out_of_reach: Sequence[float] = ()  # targets that no budget meets: too many got no token
    phase_p95: Mapping[Phase, float] = field(default_factory=dict)  # always estimates
    has_every_phase: bool = False


def rounded_up(seconds: float) -> float:
    """To a figure that a person would put in a config."""
    scale = 10.0 ** math.floor(math.log10(max(seconds, 0.001)))
    return next(round(step * scale, 6) for step in _ROUND if step * scale >= seconds * (1 - 1e-9))


def fit_budgets(tally: Tally, targets: Iterable[float] = ()) -> BudgetFit:
    """At the usual targets and at these."""
    timed = tally.first_tokens.count
    if Caveat.NO_BUCKETS in tally.caveats or timed < 1:
        return BudgetFit()
    # A client that gave up in a long queue misses every budget.
    requests = max(sum(judged.requests for judged in tally.budgets.values()), timed)
    is_exact = tally.totals.get(Total.EXACT_FIRST_TOKENS, 0) >= timed
    met, out_of_reach = [], []
    for target in sorted({*TARGETS, *targets}):
        if not _is_enough(requests, target):
            continue
        # The rank of the slowest request that must be within the budget.
        if (rank := math.ceil(target * requests - 1e-6)) > timed + 0.5:
            out_of_reach.append(target)
            continue
        share = min((rank - 1) / max(timed - 1, 1), 1)
        likely = rounded_up(tally.first_tokens.estimate(share) or 0)
        surely = None
        if not is_exact and Caveat.FROM_SIDECAR not in tally.caveats:
            surely = max(rounded_up(tally.first_tokens.bounds(share)[1] / _BIN), likely)
        met.append(MetBudget(target, likely, surely))
    whole, recorded = tally.first_tokens.estimate(P95) or 0, _recorded_p95s(tally)
    p95s = recorded or {p: s for p, s in _polled_p95s(tally).items() if s >= DOMINANT * whole}
    named = in_order({phase: min(seconds, whole) for phase, seconds in p95s.items()})
    named.pop(Phase.UNATTRIBUTED, None)
    return BudgetFit(met, not is_exact, out_of_reach, named, bool(recorded))


def _recorded_p95s(tally: Tally) -> dict[Phase, float]:
    ladders = tally.phase_times.items()
    return {phase: _of_ladder(times) for phase, times in ladders if _is_enough(times.count, P95)}


def _polled_p95s(tally: Tally) -> dict[Phase, float]:
    """From requests as they were estimated. A sidecar's series keep too few groups of them."""
    groups = [group for group in tally.by_ttft.values() if group.requests > 1e-6]
    is_split = tally.caveats.isdisjoint((Caveat.FROM_SIDECAR, Caveat.APPROXIMATE_SPLIT))
    if not (is_split and _is_enough(sum(group.requests for group in groups), P95)):
        return {}
    return {phase: _of_groups(groups, phase) for phase in tally.split.phases}


def _is_enough(requests: float, target: float) -> bool:
    return round((1 - target) * requests, 6) >= FEWEST_ALLOWED


def _of_groups(groups: Sequence[Split], phase: Phase) -> float:
    times = Quantiles()
    for group in groups:
        times.add(group.means().get(phase, 0.0), round(group.requests))
    return times.estimate(P95) or 0.0


def _of_ladder(times: Ladder) -> float:
    rank, low = P95 * times.count, 0.0
    for index, high in enumerate(PHASE_LADDER[:-1]):
        if rank <= (count := times.counts.get(index, 0)):
            return low + (high - low) * rank / count
        rank, low = rank - count, high
    return low
