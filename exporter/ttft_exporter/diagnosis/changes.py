"""What differed in an incident from the time before it, or between replicas."""

from collections.abc import Callable, Iterator
from enum import StrEnum, auto

from ttft_exporter.accounting.workload import Work, Workload
from ttft_exporter.diagnosis.incidents import Incident
from ttft_exporter.model.text import counted, duration, percent

MARKEDLY = 1.5
NOTICEABLY = 1.2
# Answers are counted as they stream and requests at their first token, so this ratio is rough.
LONGER_ANSWERS = 2.0
THROTTLED_SHARE = 0.5
PREEMPTIONS_PER_REQUEST = 0.05
# Chance alone deals fewer requests than this unevenly.
MIN_ROUTED = 30
REPLICAS_NAMED = 3

Figure = Callable[[Workload], float | None]


class Change(StrEnum):
    MORE_TRAFFIC = auto()
    LONGER_PROMPTS = auto()
    FEWER_HITS = auto()
    LONGER_ANSWERS = auto()
    SLOWER_PREFILL = auto()
    THROTTLED = auto()
    SLOW_REPLICAS = auto()
    UNEVEN_TRAFFIC = auto()
    REPLICA_STARTING = auto()
    FEWER_REPLICAS = auto()


def find_changes(incident: Incident) -> dict[Change, str]:
    """Each with the sentence that shows it."""
    finders = (_in_traffic, _in_prompts, _in_speed, _among_peers, _in_replicas)
    return dict(found for find in finders for found in find(incident))


def is_preempting(work: Workload) -> bool:
    requests = max(work.get(Work.REQUESTS, 0), 1)
    return work.get(Work.PREEMPTIONS, 0) >= PREEMPTIONS_PER_REQUEST * requests


def grew(incident: Incident, figure: Figure, factor: float) -> tuple[float, float] | None:
    """The figure before and during the incident, if it grew by this factor."""
    then = figure(incident.before.whole) if incident.before else None
    now = figure(incident.during.whole)
    return (then, now) if then and now and now >= factor * then else None


def _in_traffic(incident: Incident) -> Iterator[tuple[Change, str]]:
    if rates := grew(incident, lambda w: w.per_request(Work.REQUESTS) and w.rate, MARKEDLY):
        then, now = (f"{rate * 60:,.0f}" for rate in rates)
        yield Change.MORE_TRAFFIC, f"Requests served rose from {then} to {now} a minute."
    if sizes := grew(incident, lambda w: w.per_request(Work.OUTPUT_TOKENS), LONGER_ANSWERS):
        then, now = (f"{size:,.0f}" for size in sizes)
        yield Change.LONGER_ANSWERS, f"Answers grew from about {then} to {now} tokens."


def _in_prompts(incident: Incident) -> Iterator[tuple[Change, str]]:
    """More tokens to compute are either more tokens, or fewer of them in the cache."""
    computed = grew(incident, lambda w: w.per_request(Work.COMPUTED_TOKENS), MARKEDLY)
    if not (computed and incident.before):
        return
    before, during, extra = incident.before.whole, incident.during.whole, computed[1] - computed[0]
    then, now = before.prompt_tokens or 0, during.prompt_tokens or 0
    if now - then >= extra / 3:
        yield Change.LONGER_PROMPTS, f"Prompts grew from {then:,.0f} to {now:,.0f} tokens."
    # Recomputing a preempted request can count as hits, so such a baseline's are not real.
    if extra - (now - then) >= extra / 3 and not is_preempting(before):
        had, has = (percent(work.hit_ratio or 0) for work in (before, during))
        yield (
            Change.FEWER_HITS,
            f"Prefix cache hits fell from {had} to {has} of prompt tokens, with prompts of "
            f"{then:,.0f} and then {now:,.0f} tokens.",
        )


def _in_speed(incident: Incident) -> Iterator[tuple[Change, str]]:
    """One slow GPU is lost in a fleet's mean, so slow replicas are compared with the rest."""
    if incident.peers:
        suspect, usual, when = incident.peers.slow, incident.peers.calm, "on its peers"
    else:
        suspect, when = incident.during.whole, "before"
        usual = incident.before.whole if incident.before else Workload()
    now, then = suspect.prefill_per_token, usual.prefill_per_token
    speed = f"Prefill took {duration(now * 1000)} per 1,000 computed tokens" if now else ""
    if now and then:
        speed += f", against {duration(then * 1000)} {when}"
    is_slower = now >= NOTICEABLY * then if now and then else None
    share = suspect.throttled or 0
    is_new = share >= 2 * (usual.throttled or 0)
    if share >= THROTTLED_SHARE and is_new and is_slower is not False:
        throttled = f"A GPU was throttled for {percent(share)} of the busy time."
        yield Change.THROTTLED, f"{throttled} {speed}." if speed else throttled
    elif now and then and now >= MARKEDLY * then:
        yield Change.SLOWER_PREFILL, f"{speed}."


def _among_peers(incident: Incident) -> Iterator[tuple[Change, str]]:
    if (peers := incident.peers) is None:
        return
    names = ", ".join(peers.slow_names[:REPLICAS_NAMED])
    if more := len(peers.slow_names[REPLICAS_NAMED:]):
        names += f" and {more} more"
    others = counted(peers.calm_count, "other replica")
    slow, calm = (w.ratio(Work.TTFT_SECONDS, Work.REQUESTS) for w in (peers.slow, peers.calm))
    rest = f"{duration(calm)} on {others}" if calm else f"{others} got no request"
    yield Change.SLOW_REPLICAS, f"Mean TTFT was {duration(slow or 0)} on {names}, and {rest}."
    busy, idle = peers.slow.rate or 0, peers.calm.rate or 0
    if busy >= MARKEDLY * idle and peers.slow[Work.REQUESTS] >= MIN_ROUTED:
        yield (
            Change.UNEVEN_TRAFFIC,
            f"A slow replica served {busy * 60:,.0f} requests a minute, and each of the others "
            f"{idle * 60:,.0f}.",
        )


def _in_replicas(incident: Incident) -> Iterator[tuple[Change, str]]:
    during, before = incident.during, incident.before
    starting = during.whole.ratio(Work.STARTING_SECONDS, Work.SECONDS) or 0
    then, now = before.serving if before else None, during.serving
    missing = then - now if then and now and then >= NOTICEABLY * now else 0
    if missing:
        yield Change.FEWER_REPLICAS, f"Replicas serving fell from {then:.2g} to {now:.2g}."
    if starting and starting >= missing / 2:
        spent = duration(during.whole[Work.STARTING_SECONDS])
        yield Change.REPLICA_STARTING, f"Replicas spent {spent} starting."
