"""Finds the incident in a window, and what to compare it with: the time before, and peers.

The incident is the stretch whose breaches most exceed half the window's own rate, begun one TTFT
earlier. A dump has no baseline, and a lone scheduler has no peers. A replica that was starting or
had gone is no peer. Where breaches are not known for each, as for SGLang's ranks or when the past
is judged by another budget, queues or mean TTFTs are compared.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ttft_exporter.accounting.tally import Tally
from ttft_exporter.accounting.workload import MIN_REQUESTS, Work, Workload
from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.diagnosis.stretches import Slice, Stretch, estimate_arrivals
from ttft_exporter.model.phases import Phase

# A stretch with fewer of the window's breaches than this is one incident of several.
MOST_BREACHES = 0.6
# A baseline's share of breaches is at most this fraction of the bad one's.
MUCH_BETTER = 1 / 3
# Replicas are to blame only if their peers' share is at most this fraction of theirs.
WELL_BESIDE = 0.2
MIN_BLAMED_BREACHES = 8
# Traffic changes with the time of day, so a baseline reaches back no further than it must.
BASELINE_SECONDS, BASELINE_SLICES, BASELINE_REQUESTS = 3600.0, 3, 200
_MEAN_TTFT = (Work.TTFT_SECONDS, Work.REQUESTS)

# What sidecars found each phase's cause and advice to be. They saw more than their series hold.
Reported = Mapping[Phase, tuple[Cause | None, str]]


@dataclass(frozen=True, slots=True)
class Peers:
    """Replicas that were slow, and others that at the same time were not."""

    slow_names: Sequence[str]
    slow: Workload
    calm: Workload
    calm_names: Sequence[str]
    are_ranks: bool


@dataclass(frozen=True, slots=True)
class Incident:
    during: Stretch
    before: Stretch | None = None
    peers: Peers | None = None
    is_part_of_window: bool = False
    reported: Reported = field(default_factory=dict)


def find_incident(tally: Tally, earlier: Sequence[Slice], window: Sequence[Slice]) -> Incident:
    """The stretch that holds most breaches; failing that, the whole window."""
    estimate_arrivals([*earlier, *window])
    whole = Workload.sum(piece.whole for piece in window)
    breaches = whole.get(Work.BREACHES, 0)
    if breaches <= 0 or not whole.get(Work.JUDGED):
        return Incident(Stretch.of(window) if window else Stretch(tally.workload()))
    slices, offset = [*earlier, *window], len(earlier)
    usual = breaches / whole[Work.JUDGED] / 2
    scores = [s.whole.get(Work.BREACHES, 0) - usual * s.whole.get(Work.JUDGED, 0) for s in slices]
    running = [0.0, *itertools.accumulate(scores)]
    first, last = steepest_rise(running, offset)
    if sum(s.whole.get(Work.BREACHES, 0) for s in slices[first:last]) < MOST_BREACHES * breaches:
        first, last = offset, len(slices)
    # It may have begun before the window did.
    onset = _lead_up(slices, min(range(first + 1), key=lambda i: (running[i], -i)))
    first = max(_lead_up(slices, first), offset)
    during = Stretch.of(slices[first:last])
    before = Stretch.of(_recent(slices[:onset])) if onset else None
    return Incident(
        during,
        before if before and _is_baseline(before.whole, during.whole) else None,
        _peers(during.replicas, are_ranks=False) or _peers(during.ranks, are_ranks=True),
        is_part_of_window=last - first < len(window),
    )


def steepest_rise(running: Sequence[float], offset: int) -> tuple[int, int]:
    lowest, best = offset, (offset, offset + 1)
    for index in range(offset + 1, len(running)):
        if running[index] - running[lowest] > running[best[1]] - running[best[0]]:
            best = lowest, index
        if running[index] <= running[lowest]:
            lowest = index
    return best


def _lead_up(slices: Sequence[Slice], first: int) -> int:
    """A breach is counted at its first token, so what caused it came that much earlier."""
    began = slices[first].start - (slices[first].whole.ratio(Work.TTFT_SECONDS, Work.REQUESTS) or 0)
    while first and (
        slices[first - 1].end > began or slices[first - 1].whole.get(Work.STALLED_SECONDS)
    ):
        first -= 1
    return first


def _recent(slices: Sequence[Slice]) -> Sequence[Slice]:
    requests = 0.0
    for taken, piece in enumerate(reversed(slices)):
        is_enough = taken >= BASELINE_SLICES and requests >= BASELINE_REQUESTS
        if is_enough and slices[-1].end - piece.start > BASELINE_SECONDS:
            return slices[-taken:]
        requests += piece.whole.get(Work.REQUESTS, 0)
    return slices


def _is_baseline(before: Workload, during: Workload) -> bool:
    then, now = (work.ratio(Work.BREACHES, Work.JUDGED) or 0 for work in (before, during))
    return before.get(Work.REQUESTS, 0) >= MIN_REQUESTS and then <= MUCH_BETTER * now


def _peers(members: Mapping[str, Workload], *, are_ranks: bool) -> Peers | None:
    """Only ratios are compared, so healthy time in the stretch does not change the answer."""
    longest = max((work[Work.SECONDS] for work in members.values()), default=0)
    replicas = {n: work for n, work in members.items() if work[Work.SECONDS] >= longest / 2}
    pool = Workload.sum(replicas.values())
    # A replica's own breaches are unknown when a sidecar is judged again by another budget.
    of, to = (Work.BREACHES, Work.JUDGED) if pool.get(Work.JUDGED) else _MEAN_TTFT
    if not pool.get(to) or of not in pool:  # ranks that are not timed apart
        of, to = Work.WAITING_SECONDS, Work.SECONDS

    def badness(work: Workload) -> float:
        return work.ratio(of, to) or 0

    slow = [name for name, work in replicas.items() if badness(work) >= badness(pool) > 0]
    calm = [name for name in replicas if name not in slow]
    of_slow, of_calm = (Workload.sum(replicas[n] for n in names) for names in (slow, calm))
    if not calm or of_slow.get(of, 0) < MIN_BLAMED_BREACHES:
        return None
    if badness(of_calm) > WELL_BESIDE * badness(of_slow):
        return None
    slow.sort(key=lambda name: -badness(replicas[name]))
    return Peers(slow, of_slow, of_calm, calm, are_ranks)
