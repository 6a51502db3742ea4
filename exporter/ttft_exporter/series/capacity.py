"""A pool's capacity as series of each replica, and such series read back."""

import statistics
from collections.abc import Mapping

from ttft_exporter import catalogue as c
from ttft_exporter.capacity.outlook import SEPARATE_POOLS, STEADY_SECONDS, Headroom, Outlook
from ttft_exporter.capacity.remedies import Lever, SizedRemedy
from ttft_exporter.capacity.simulation import Bottleneck
from ttft_exporter.diagnosis.marks import arrival_rate
from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.diagnosis.sizing import breach_in
from ttft_exporter.diagnosis.sizing.wording import own_remedy
from ttft_exporter.model.readings import Pool, Role
from ttft_exporter.model.status import State, Status, ready_for
from ttft_exporter.series.families import Families
from ttft_exporter.series.view import View

_NO_ESTIMATE = "No sidecar has an estimate; its status page says what it needs."
_SLOTS_ASSUMED = "This assumes the engine's usual limit on running requests; set engines[].slots."


def add_capacity(
    out: Families, pool: Pool, outlook: Outlook, statuses: Mapping[str, Status]
) -> None:
    for name, top in outlook.headroom.by_replica.items() if outlook.headroom else ():
        if (status := statuses.get(name)) and status.state is State.READY:
            labels, advice = [name, *pool], own_remedy(outlook, status.engine)
            advice = advice or (_SLOTS_ASSUMED if outlook.assumes_slots else "")
            out.add(c.CAPACITY, labels, top.likely)
            out.add(c.CAPACITY_BOUND, [*labels, "low"], top.low)
            out.add(c.CAPACITY_BOUND, [*labels, "high"], top.high)
            out.add(c.CAPACITY_INFO, [*labels, top.limit, advice], 1)


def outlook_of(gauges: View, statuses: Mapping[str, Status], report: ModelReport) -> Outlook:
    """As in the rules, a replica with no estimate counts as the mean of those that have one."""
    if (pool := report.pool).role is not Role.BOTH:
        return Outlook(declined=SEPARATE_POOLS)
    own = gauges.only(c.CAPACITY, c.CAPACITY_BOUND, c.CAPACITY_INFO).by_pool().get(pool, View())
    each = [value for _, value in own.rows(c.CAPACITY) if value > 0]
    replicas = len(ready_for(pool, statuses))
    lately = report.timeline[-1].end - STEADY_SECONDS if report.timeline else 0.0
    offered = arrival_rate([moment for moment in report.timeline if moment.end > lately])
    if not (each and replicas) or offered is None:
        return Outlook(declined=_NO_ESTIMATE)
    bounds, said = (
        own.by(c.CAPACITY_BOUND, "bound"),
        [info for info, _ in own.rows(c.CAPACITY_INFO)],
    )
    low, high = (replicas * bounds.get(bound, 0) / len(each) for bound in ("low", "high"))
    limit, advice = (
        statistics.mode([i.get(key, "") for i in said] or [""]) for key in ("limit", "advice")
    )
    headroom = Headroom(
        offered,
        replicas * statistics.fmean(each),
        (low, high) if high else None,
        next((known for known in Bottleneck if known == limit), None),
        replicas,
    )
    breach, needed = breach_in(report), headroom.replicas_needed
    would_help = Lever.REPLICAS in breach.levers if breach else True
    remedies = [SizedRemedy(Lever.REPLICAS, replicas, needed)] * (would_help and needed > replicas)
    if advice == _SLOTS_ASSUMED:
        return Outlook(headroom, "", remedies, not breach, assumptions=[advice])
    return Outlook(headroom, "", remedies, not breach, sidecars_say=advice * would_help)
