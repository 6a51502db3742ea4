"""What a large overhead was: the API server's own work, or a wait for the running step."""

from ttft_exporter.accounting.tally import LADDERS, Split, Tally
from ttft_exporter.accounting.workload import Work
from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.diagnosis.incidents import Incident
from ttft_exporter.diagnosis.limits import Limit
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Count, Timer
from ttft_exporter.model.text import duration, percent

# An idle engine's overhead is a few milliseconds; this much is waiting for other requests' steps.
LONG_STEP_SECONDS = 0.2
# Steps that are slow with less than this to compute are slow for another reason, such as the CPU.
LONG_PROMPT_TOKENS = 512
# A request waits for a step or two, and another's prompt can be longer than its own.
STEPS_WAITED = 4


def explain_overhead(
    tally: Tally, slow: Split | None, incident: Incident, *, never_stalled: bool
) -> Limit:
    if (rendering := _rendering(tally)) and rendering[1] >= 0.5:
        seconds, share = rendering
        seen = (
            f"The API server took {duration(seconds)} to prepare a request, which is "
            f"{percent(share)} of the overhead."
        )
        return Limit(Cause.API_SERVER, [seen])
    means = (slow or tally.split).means()
    overhead, prefill = means.get(Phase.OVERHEAD, 0), means.get(Phase.PREFILL, 0)
    if not never_stalled or overhead < LONG_STEP_SECONDS:
        return Limit(None)
    longest_gap = _longest_token_gap(tally)
    if longest_gap is not None and overhead > STEPS_WAITED * max(prefill, longest_gap):
        seen = (
            f"Slow requests had {duration(overhead)} of overhead, and the engine's steps took up "
            f"to about {duration(max(prefill, longest_gap))}."
        )
        return Limit(Cause.API_SERVER, [seen])
    computed = incident.during.whole.ratio(Work.COMPUTED_TOKENS, Work.REQUESTS)
    are_prompts_short = computed is not None and computed < LONG_PROMPT_TOKENS
    if overhead > STEPS_WAITED * prefill or are_prompts_short:
        return Limit(None)
    seen = (
        f"Requests waited {duration(overhead)} for the running step, and their own prefill took "
        f"{duration(prefill)}."
    )
    return Limit(Cause.LONG_STEPS, [seen])


def _rendering(tally: Tally) -> tuple[float, float] | None:
    """The seconds for each request, and their share of the mean overhead."""
    seconds, arrivals = tally.counts.get(Count.RENDER_SECONDS), tally.counts.get(Count.ARRIVALS)
    overhead = tally.split.means().get(Phase.OVERHEAD)
    if not (seconds and arrivals and overhead):
        return None
    return seconds / arrivals, min(seconds / arrivals / overhead, 1.0)


def _longest_token_gap(tally: Tally) -> float | None:
    """Leaving out rare ones, which take up under a fifth of the time."""
    if not (gaps := tally.timers.get(Timer.INTER_TOKEN)):
        return None
    bounds, longer = LADDERS[Timer.INTER_TOKEN], 0.0
    for index in sorted(gaps.counts, reverse=True):
        longer += gaps.counts[index] * min(bounds[index], gaps.total)
        if longer > gaps.total / 5:
            return bounds[index]
    return None
