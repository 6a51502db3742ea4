"""How finished requests that have no record are entered in a tally."""

from collections.abc import Sequence

from ttft_exporter.accounting.entries import enter_finished
from ttft_exporter.accounting.estimates.placement import Point
from ttft_exporter.accounting.estimates.tail import estimate_requests
from ttft_exporter.accounting.polls.transfers import UNTOLD
from ttft_exporter.accounting.records.overrun_bounds import OverrunBounds
from ttft_exporter.accounting.steps import Finished
from ttft_exporter.accounting.tally import Caveat, Judged, Tally
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import Phase


def enter_estimated(
    tally: Tally,
    finished: Finished,
    ttfts: Sequence[Point],
    budget: Budget,
    bounds: OverrunBounds,
    most_groups: int,
) -> None:
    if finished.requests and finished.recast and finished.recast.into is Phase.UNATTRIBUTED:
        tally.notes.add(UNTOLD)
    elif finished.estimated and finished.requests:
        tally.caveats.add(Caveat.SPLIT_ESTIMATED)
    before = dict(tally.budgets.get(budget.name, Judged()).overruns)
    for phases, requests in estimate_requests(finished, ttfts, most_groups):
        enter_finished(tally, phases, requests, budget)
    if finished.requests > 1:  # the sums give a lone request's times
        for phase, most in bounds.take(finished, budget).items():
            judged = tally.budgets[budget.name]
            estimated = judged.overruns.get(phase, 0.0) - before.get(phase, 0.0)
            judged.margins.add(phase, max(most - estimated, 0.0))
