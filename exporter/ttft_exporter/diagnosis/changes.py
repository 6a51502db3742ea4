"""What differed in an incident from the time before it, or between replicas.

Short answers finish first, so answers' lengths are compared only over stretches that are several
answers long. Recomputing a preempted request can count as cache hits, so a baseline with
preemptions never shows lost hits.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum, auto

from ttft_exporter.accounting.workload import MIN_REQUESTS, Work, Workload
from ttft_exporter.diagnosis.incidents import Incident, Peers
from ttft_exporter.diagnosis.stretches import Stretch
from ttft_exporter.model.text import counted, duration, percent

MARKEDLY = 1.5
NOTICEABLY = 1.2
# A difference must be this many standard errors, since the incident was picked for being unusual.
SURE = 4.0
# Arrivals are counted a little late, which would distort a rate over less time than this.
RATE_SECONDS = 20.0
# Finished answers stand for all only if this few requests began or ended outside the stretch.
UNSETTLED = 0.25
# Even routing helps if the mean load is at most this much of what the busy replicas served.
ROOM_TO_SHARE = 0.85
# Replicas' traffic is alike within this factor.
ALIKE = 1.15
THROTTLED_SHARE = 0.5
PREEMPTIONS_PER_REQUEST = 0.05
REPLICAS_NAMED = 3

Figure = Callable[[Workload], float | None]


class Change(StrEnum):
    MORE_TRAFFIC = auto()
    SURGE = auto()  # enough to have made the queue by itself, even if it is too short to be sure of
    LONGER_PROMPTS = auto()
    FEWER_HITS = auto()
    LONGER_ANSWERS = auto()
    SLOWER_PREFILL = auto()
    THROTTLED = auto()
    SLOW_REPLICAS = auto()
    UNEVEN_TRAFFIC = auto()
    ROOM_ON_PEERS = auto()
    SLOWER_STEPS = auto()
    REPLICA_STARTING = auto()
    FEWER_REPLICAS = auto()


def find_changes(incident: Incident) -> dict[Change, str]:
    """Each with the sentence that shows it, if it has one."""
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


def _is_sure(incident: Incident, of: Work, per: Work) -> bool:
    """Whether the mean rose by more than drawing other requests of the same kind would give."""
    before, during = incident.before, incident.during
    if before is None or not (before.whole.get(per) and during.whole.get(per)):
        return False
    then, now = (stretch.whole.ratio(of, per) or 0 for stretch in (before, during))
    # A short baseline can miss the rare large requests that the incident's own spread shows.
    spread = max(before.spread(of, per), min(during.spread(of, per) / now, 2) * then if now else 0)
    return now - then >= SURE * spread * math.sqrt(1 / before.whole[per] + 1 / during.whole[per])


def _excess(count: float, seconds: float, than: float, in_seconds: float) -> float:
    """By how many standard errors one rate is above another."""
    pooled = max(count + than, 1) / (seconds + in_seconds)
    chance = math.sqrt(pooled / seconds + pooled / in_seconds)
    return (count / seconds - than / in_seconds) / chance


def _in_traffic(incident: Incident) -> Iterator[tuple[Change, str]]:
    if incident.before is None:
        return
    rates = grew(incident, lambda work: work.ratio(Work.ARRIVALS, Work.SECONDS), NOTICEABLY)
    earlier, lately = _arrivals(incident.before.whole), _arrivals(incident.during.whole)
    if rates and rates[1] >= MARKEDLY * rates[0] and _excess(*lately, *earlier) >= SURE / 2:
        yield Change.SURGE, ""
    if rates and earlier[1] >= RATE_SECONDS and _excess(*lately, *earlier) >= SURE:
        then, now = (f"{rate * 60:,.0f}" for rate in rates)
        # Clients that give up are not always seen, so these figures can be too low.
        yield Change.MORE_TRAFFIC, f"Arrivals rose from about {then} a minute to {now} or more."
    if not (_is_settled(incident.before) and _is_settled(incident.during)):
        return
    # Failing a count of the finished answers' own tokens, those streamed are nearly the same.
    of_finished = Work.FINISHED_OUTPUT_TOKENS in incident.during.whole
    tokens = Work.FINISHED_OUTPUT_TOKENS if of_finished else Work.OUTPUT_TOKENS
    sizes = grew(incident, lambda work: work.ratio(tokens, Work.OK), MARKEDLY)
    if sizes and _is_sure(incident, tokens, Work.OK):
        then, now = (f"{size:,.0f}" for size in sizes)
        yield Change.LONGER_ANSWERS, f"Answers grew from about {then} to {now} tokens."


def _arrivals(work: Workload) -> tuple[float, float]:
    return work.get(Work.ARRIVALS, 0), work[Work.SECONDS]


def _is_settled(stretch: Stretch) -> bool:
    """Short answers finish first, so in a stretch little longer than an answer they mislead."""
    work = stretch.whole
    started, finished = work.get(Work.REQUESTS, 0), work.get(Work.FINISHED, 0)
    running = work.ratio(Work.TOKEN_GAP_SECONDS, Work.SECONDS) or 0
    return (
        finished >= MIN_REQUESTS and max(abs(started - finished), running) <= UNSETTLED * finished
    )


def _in_prompts(incident: Incident) -> Iterator[tuple[Change, str]]:
    """More tokens to compute are either more tokens, or fewer of them in the cache."""
    computed = grew(incident, lambda w: w.per_request(Work.COMPUTED_TOKENS), MARKEDLY)
    is_sure = _is_sure(incident, Work.COMPUTED_TOKENS, Work.REQUESTS)
    if not (computed and is_sure and incident.before):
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
    kind = "rank" if peers.are_ranks and "rank " in peers.slow_names[0] else "replica"
    names, others = listed(peers.slow_names), counted(len(peers.calm_names), f"other {kind}")
    slow, calm = (w.ratio(Work.TTFT_SECONDS, Work.REQUESTS) for w in (peers.slow, peers.calm))
    rest = f"{duration(calm)} on {others}" if calm else f"{others} got no request"
    seen = f"Mean TTFT was {duration(slow)} on {names}, and {rest}." if slow else ""
    yield Change.SLOW_REPLICAS, seen or f"Requests waited at {names}, and hardly at {others}."
    if not peers.slow.get(Work.REQUESTS):
        return
    busy, idle = (w.ratio(Work.ARRIVALS, Work.SECONDS) or 0 for w in (peers.slow, peers.calm))
    if busy >= MARKEDLY * idle and _excess(*_arrivals(peers.slow), *_arrivals(peers.calm)) >= SURE:
        yield (
            Change.UNEVEN_TRAFFIC,
            f"A slow {kind} got {busy * 60:,.0f} requests a minute or more, and each "
            f"of the others about {max(idle, 0) * 60:,.0f}.",
        )
        mean = Workload.sum((peers.slow, peers.calm)).ratio(Work.ARRIVALS, Work.SECONDS) or 0
        if mean <= ROOM_TO_SHARE * (served := peers.slow.rate or 0):
            yield (
                Change.ROOM_ON_PEERS,
                f"It served {served * 60:,.0f} a minute, and an even share is "
                f"{mean * 60:,.0f} or more.",
            )
    elif slower := _slower_steps(peers, incident.during):
        yield Change.SLOWER_STEPS, slower


def _slower_steps(peers: Peers, during: Stretch) -> str | None:
    """More work makes steps longer too, so it must have done no more than its peers."""
    if during.whole.get(Work.STALLED_SECONDS):
        return None
    loaded = during.while_requests_came()
    members = loaded.ranks if peers.are_ranks else loaded.replicas
    pair = [
        Workload.sum(members[name] for name in names if name in members)
        for names in (peers.slow_names, peers.calm_names)
    ]
    for tokens in (Work.COMPUTED_TOKENS, Work.OUTPUT_TOKENS):
        slow, calm = (work.ratio(tokens, Work.SECONDS) or 0 for work in pair)
        if slow > ALIKE * calm:
            return None
    slow, calm = (work.ratio(Work.TOKEN_GAP_SECONDS, Work.TOKEN_GAPS) or 0 for work in pair)
    what = "A step"
    if not (slow and calm):  # a prefill pool's
        slow, calm = (1000 * (work.prefill_per_token or 0) for work in pair)
        what = "Prefill of 1,000 tokens"
    if not slow >= MARKEDLY * calm > 0:
        return None
    return (
        f"{what} took {duration(slow)} there and {duration(calm)} on its peers, for no more work."
    )


def listed(names: Sequence[str]) -> str:
    more = len(names[REPLICAS_NAMED:])
    return ", ".join(names[:REPLICAS_NAMED]) + (f" and {more} more" if more else "")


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
