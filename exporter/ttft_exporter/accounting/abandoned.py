"""How clients that left before a first token are entered in a tally."""

from ttft_exporter.accounting.estimates.placement import count_over, likely_over
from ttft_exporter.accounting.steps import Abandoned
from ttft_exporter.accounting.tally import Tally
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.readings import Histogram

# A client that cancels sooner has changed its mind, as autocomplete does at each key.
LONG_WAIT_SECONDS, LONG_WAIT_SHARE = 0.5, 0.5  # the lesser; the share is of the budget
# Those who stayed must have waited too, if only this share of that.
TYPICAL_SHARE = 0.5
ESTIMATED = (
    "The engine does not count clients that leave its queue, so their number is an estimate from "
    "time spent waiting."
)
TIMED = (
    "This engine timed a first token for clients that had already left, so those are in its mean "
    "and quantiles all the same, with the time until it noticed. Each is judged once."
)


def enter_abandoned(
    tally: Tally, gone: Abandoned, first_tokens: Histogram | None, budget: Budget
) -> None:
    """Those who gave up in a long queue are breaches, even if they left within the budget."""
    if not gone.is_counted:
        tally.notes.add(ESTIMATED)
    if gone.timed:
        tally.notes.add(TIMED)
    long_wait = min(LONG_WAIT_SECONDS, LONG_WAIT_SHARE * budget.ttft)
    has_queued = gone.wait >= long_wait and gone.typical_wait >= TYPICAL_SHARE * long_wait
    if not (has_queued or gone.phase is None):
        return
    untimed = breaches = certain = possible = gone.requests - gone.timed
    if gone.timed and first_tokens:
        # They are taken to be the slowest, so some may have been counted as breaches already.
        timed, (fewest, most) = (
            min(gone.timed, first_tokens.count),
            count_over(first_tokens, budget.ttft),
        )
        breaches += max(timed - likely_over(first_tokens, budget.ttft), 0)
        certain += max(timed - fewest, 0)
        possible += min(timed, first_tokens.count - most)
    judged = tally.budgets[budget.name]
    judged.count(untimed, breaches, certain if gone.is_counted else 0, possible)
    if gone.phase and breaches:
        judged.slow.add({gone.phase: gone.wait}, breaches)
        judged.overruns.merge(budget.overruns({gone.phase: gone.wait}), breaches)
