"""How clients that left before a first token are entered in a tally."""

from ttft_exporter.accounting.estimates.placement import count_over, likely_over
from ttft_exporter.accounting.steps import Abandoned
from ttft_exporter.accounting.tally import Tally
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.readings import Histogram

# A queue is long when those who stay in it wait this long: the lesser, and the share is of the
# budget. A shorter one will do if it loses many of its clients.
LONG_SECONDS, LONG_SHARE = 1.0, 0.5
MANY, SHORTER = 1 / 3, 0.25
# A client that leaves before this share of that has changed its mind, as autocomplete does.
QUICK_CANCEL = 0.5
# Where those who stay do not wait, the wait of those who left is a rough estimate.
PASSED_OVER = 1.5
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
    long_wait = min(LONG_SECONDS, LONG_SHARE * budget.ttft)
    is_long = gone.typical_wait >= long_wait * (SHORTER if gone.share >= MANY else 1)
    has_queued = is_long and gone.wait >= QUICK_CANCEL * long_wait
    has_queued |= gone.passed_over >= PASSED_OVER * long_wait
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
