"""What a pool can serve and what would help, or else why that cannot be told."""

import math
import statistics
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ttft_exporter.capacity.declined import BROKEN_FIGURES, CANNOT_BE_FITTED, DeclinedError
from ttft_exporter.capacity.demand import Demand
from ttft_exporter.capacity.fleet import Fleet, Logs, last_poll
from ttft_exporter.capacity.known_limits import slots_of
from ttft_exporter.capacity.prediction import Replica
from ttft_exporter.capacity.remedies import Lever, SizedRemedy, size_remedies
from ttft_exporter.capacity.simulation import Bottleneck
from ttft_exporter.capacity.top_rate import TopRate, top_rate
from ttft_exporter.model.budgets import ModelBudgets
from ttft_exporter.model.readings import Pool, Role

SPARE = 0.15  # the headroom that replicas are sized for: more than the estimate's usual error
# An incident that ended this lately still describes the traffic.
LATELY_SECONDS = 60.0
STEADY_SECONDS, BURSTY_SECONDS = 60.0, 300.0  # over which the present load is counted
LATEST_SECONDS = 20.0  # and that which a remedy must keep up with
SEPARATE_POOLS = "The model cannot describe separate prefill and decode pools."
_SURELY_MORE = 1.15
_SETTINGS = frozenset((Lever.SLOTS, Lever.KV_SCALE))


@dataclass(frozen=True, slots=True)
class Breach:
    """An incident to size remedies for, and the kinds of change that fit its cause."""

    since: float
    until: float
    levers: frozenset[Lever]


@dataclass(frozen=True, slots=True)
class Headroom:
    """Estimates, in requests a second, for all of a pool's replicas."""

    offered: float
    most: float
    bounds: tuple[float, float] | None
    limit: Bottleneck | None
    replicas: int
    by_replica: Mapping[str, TopRate] = field(default_factory=dict)  # those that were modelled
    is_bursty: bool = False

    @property
    def ratio(self) -> float:
        return 1 - self.offered / self.most

    @property
    def replicas_needed(self) -> int:
        return max(math.ceil(self.replicas * self.offered / self.most / (1 - SPARE)), 1)


@dataclass(frozen=True, slots=True)
class Outlook:
    headroom: Headroom | None = None
    declined: str = ""  # why there is none
    remedies: Sequence[SizedRemedy] = ()
    is_precaution: bool = False  # the remedies are for low headroom, and not for a breach
    assumptions: Sequence[str] = ()
    sized_for: float = math.inf  # the requests a second that they were sized for
    assumes_slots: bool = False
    sidecars_say: str = ""  # their sized remedy, where only its words are known

    @property
    def replicas_needed(self) -> int | None:
        """A replay with more replicas knows better than a division."""
        sized = (round(r.after) for r in self.remedies if r.lever is Lever.REPLICAS)
        return next(sized, self.headroom.replicas_needed if self.headroom else None)

    def with_ready(self, ready: Collection[str]) -> "Outlook":
        """A replica that has just stopped or stalled serves nothing, whatever it did before."""
        if not ready:
            return Outlook(declined="No replica is serving.", remedies=self.remedies)
        if (headroom := self.headroom) is None or len(ready) >= headroom.replicas:
            return self
        tops = [top for name, top in headroom.by_replica.items() if name in ready]
        most, low, high, _ = _sum(tops or list(headroom.by_replica.values()), len(ready))
        headroom = replace(headroom, most=most, bounds=(low, high), replicas=len(ready))
        return replace(self, headroom=headroom)


def assess(pool: Pool, logs: Logs, budgets: ModelBudgets, breach: Breach | None) -> Outlook:
    if pool.role is not Role.BOTH:
        return Outlook(declined=SEPARATE_POOLS)
    try:
        outlook = _assess(logs, budgets, breach)
    except BROKEN_FIGURES:
        return Outlook(declined=CANNOT_BE_FITTED)
    return outlook if outlook.headroom or outlook.remedies else replace(outlook, assumptions=())


def _assess(logs: Logs, budgets: ModelBudgets, breach: Breach | None) -> Outlook:
    end = last_poll(logs)
    recent = breach if breach and breach.until >= end - LATELY_SECONDS else None
    outlook, fleet = Outlook(), None
    try:
        fleet = Fleet.learn(logs, changed_at=recent.since if recent else None)
        replicas = replicas_of(fleet, budgets, recent.since if recent else -math.inf)
        assumes_slots = any(slots_of(fit.watched).is_assumed for fit in fleet.fits.values())
        outlook = Outlook(assumptions=assumptions_of(fleet, replicas), assumes_slots=assumes_slots)
        outlook = replace(outlook, headroom=headroom_of(fleet, replicas, recent))
    except DeclinedError as refusal:
        outlook = replace(outlook, declined=str(refusal))
    with suppress(DeclinedError):
        if breach and breach.levers:
            then = fleet if recent else Fleet.learn(logs, breach.until, breach.since)
            return _with_remedies(outlook, then, budgets, breach) if then else outlook
        if fleet and not breach and outlook.headroom and outlook.headroom.ratio < SPARE:
            return with_precautions(outlook, typical(fleet, replicas), outlook.headroom)
    return outlook


def replicas_of(fleet: Fleet, budgets: ModelBudgets, since: float) -> dict[str, list[Replica]]:
    """The modelled schedulers, by the replica that has them."""
    found: dict[str, list[Replica]] = {}
    for name, fit in fleet.fits.items():
        found.setdefault(name.replica, []).append(Replica(fit, Demand.of(fit, since), budgets))
    return found


def typical(fleet: Fleet, replicas: Mapping[str, Sequence[Replica]]) -> Replica:
    """One of middling speed, with an even share of the pool's traffic at its highest."""
    every = sorted((r for some in replicas.values() for r in some), key=lambda r: r.model.step)
    chosen = every[len(every) // 2]
    if len(fleet.logs) == 1:
        return chosen
    even = fleet.offered(*chosen.demand.peak) / len(fleet.serving)
    return chosen.with_demand(chosen.demand.times(even / chosen.demand.rate))


def headroom_of(
    fleet: Fleet, replicas: Mapping[str, Sequence[Replica]], breach: Breach | None
) -> Headroom:
    if breach and breach.levers and typical(fleet, replicas).predict(_SURELY_MORE).excess <= 0:
        raise DeclinedError("The model does not fit this engine: its replay shows no breach.")
    tops, refusals = {}, []
    for name, ranks in replicas.items():
        try:
            tops[name] = _sum(
                [top_rate(rank) for rank in ranks], len(fleet.serving) / fleet.replicas
            )
        except DeclinedError as refusal:
            refusals.append(refusal)
    if len(refusals) > len(tops):
        raise refusals[0]
    whole, demand = (
        _sum(list(tops.values()), fleet.replicas),
        next(iter(replicas.values()))[0].demand,
    )
    return Headroom(
        fleet.offered(*(demand.peak if breach else demand.last)),
        whole.likely,
        (whole.low, whole.high),
        whole.limit,
        fleet.replicas,
        tops,
        demand.is_bursty,
    )


def with_precautions(outlook: Outlook, replica: Replica, headroom: Headroom) -> Outlook:
    """Settings that would leave twice the spare room, and the replicas that would leave it once."""
    busier = replica.with_demand(replica.demand.times(1 / (1 - SPARE)))
    settings = size_remedies(busier, headroom.replicas, _SETTINGS)
    more = SizedRemedy(Lever.REPLICAS, headroom.replicas, headroom.replicas_needed)
    remedies = [*(remedy._replace(over_budget=None) for remedy in settings), more]
    return replace(outlook, remedies=remedies, is_precaution=True)


def assumptions_of(fleet: Fleet, replicas: Mapping[str, Sequence[Replica]]) -> list[str]:
    replica = next(iter(replicas.values()))[0]
    watched, model = replica.fit.watched, replica.model
    assumed = ["More traffic means these same requests, closer together."]
    if len(fleet.serving) > 1:
        assumed.append("Replicas are alike and get even shares.")
    if slots_of(watched).is_assumed:
        assumed.append(
            f"The limit on running requests is not known and is taken to be {model.slots:,.0f}; at "
            f"most {watched.log.most_running:,.0f} have run. Set engines[].slots in the config."
        )
    if model.kv_tokens == math.inf:
        assumed.append("The KV cache's size is not known, and is taken to be enough.")
    elif model.reserves_kv:
        assumed.append("The KV that is kept for an answer is about as much as it uses.")
    return assumed


def _with_remedies(
    outlook: Outlook, fleet: Fleet, budgets: ModelBudgets, breach: Breach
) -> Outlook:
    replicas = replicas_of(fleet, budgets, breach.since)
    replica, levers = typical(fleet, replicas), breach.levers
    if slots_of(replica.fit.watched).is_assumed:
        levers -= {Lever.SLOTS}
    demand = replica.demand
    load = demand.busiest(LATEST_SECONDS) if demand.is_bursty else demand.rate
    return replace(
        outlook,
        remedies=size_remedies(replica, fleet.replicas, levers),
        sized_for=load * len(fleet.serving),
        assumptions=outlook.assumptions or assumptions_of(fleet, replicas),
    )


def _sum(tops: Sequence[TopRate], count: float) -> TopRate:
    """Of so many like these."""
    likely, low, high = (count * statistics.fmean(top[part] for top in tops) for part in range(3))  # type: ignore[misc]
    return TopRate(likely, low, high, statistics.mode(top.limit for top in tops))
