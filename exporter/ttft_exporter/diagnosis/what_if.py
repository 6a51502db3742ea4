"""What two remedies would give."""

from dataclasses import dataclass
from typing import NamedTuple

from ttft_exporter.accounting.tally import Judged, Split
from ttft_exporter.model.phases import Phase


class Means(NamedTuple):
    """Seconds per request: over all that finished, and over the tail."""

    mean: float
    tail: float | None


@dataclass(frozen=True, slots=True)
class WhatIf:
    phase_met_budget: Means | None = None  # the TTFT
    faster_gpu_saves: Means | None = None  # if prefill took half as long
    counts_queue: bool = False  # that includes the queue that it would drain


def what_if(
    split: Split, tail: Split | None, judged: Judged, guilty: Phase | None, wait_left: float | None
) -> WhatIf:
    """`wait_left`: the share of the queue that faster prefill would leave, if that is known."""
    if not split.requests:
        return WhatIf()
    met = saved = None
    if guilty and judged.slow.requests and (overrun := judged.overruns.get(guilty)):
        # Overruns are known only of requests over budget, so the others keep their time.
        # Those who gave up never reached the other phases, and would have had to pass them.
        rest = sum(seconds for phase, seconds in split.means().items() if phase is not guilty)
        met = Means(*(max(_ttft_less(overrun, some), rest) for some in (split, judged.slow)))
    if split.phases.get(Phase.PREFILL):
        has_tail = tail and Phase.PREFILL in tail.means()
        saved = Means(
            _saved(split, wait_left), _saved(tail, wait_left) if tail and has_tail else None
        )
    return WhatIf(met, saved, counts_queue=bool(saved) and wait_left is not None)


def _saved(requests: Split, wait_left: float | None) -> float:
    means = requests.means()
    drained = 0.0 if wait_left is None else (1 - wait_left) * means.get(Phase.QUEUE, 0)
    return means[Phase.PREFILL] / 2 + drained


def _ttft_less(seconds: float, requests: Split) -> float:
    return max(sum(requests.phases.values()) - seconds, 0.0) / requests.requests
