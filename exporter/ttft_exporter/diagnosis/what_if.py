"""What two remedies would give, counting only the time that they take away directly."""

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


def what_if(split: Split, tail: Split | None, judged: Judged, guilty: Phase | None) -> WhatIf:
    if not split.requests:
        return WhatIf()
    met = saved = None
    if guilty and judged.slow.requests and (overrun := judged.overruns.get(guilty)):
        # Overruns are known only of requests over budget, so the others keep their time.
        # Those who gave up never reached the other phases, and would have had to pass them.
        rest = sum(seconds for phase, seconds in split.means().items() if phase is not guilty)
        met = Means(*(max(_ttft_less(overrun, some), rest) for some in (split, judged.slow)))
    if prefill := split.means().get(Phase.PREFILL):
        of_tail = tail.means().get(Phase.PREFILL) if tail else None
        saved = Means(prefill / 2, of_tail and of_tail / 2)
    return WhatIf(met, saved)


def _ttft_less(seconds: float, requests: Split) -> float:
    return max(sum(requests.phases.values()) - seconds, 0.0) / requests.requests
