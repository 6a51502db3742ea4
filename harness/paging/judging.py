"""What an incident's run shows, set against what its row demands."""

import math

from harness.paging.evaluation import SLOW_BURN
from harness.paging.incidents import RESOLVE_WITHIN, ROWS
from harness.paging.pages import pages


def pages_in_fault(run, alert=None):
    """Those that the fault or its aftermath brought."""
    return [page for page in pages(run.firings, alert) if page.ended > run.begins]


def is_false_alarm(run, alert=None):
    return any(page.fired <= run.begins for page in pages(run.firings, alert))


def delay(run, alert=None):
    """From the fault to the page. An alert that was firing already tells nobody anything."""
    sent = [page.sent for page in pages(run.firings, alert) if run.begins < page.fired <= run.ends]
    return min(sent, default=math.inf) - run.begins


def notice(run, alert=None):
    """The delay that the run's row limits. A page serves as a warning too."""
    if ROWS[run.scenario.row].only_warns and not alert:
        return min(delay(run, SLOW_BURN), delay(run))
    return delay(run, alert)


def resolution(run, alert=None):
    """From the recovery to the end of the last page, or None if there was no page."""
    ends = [page.ended for page in pages_in_fault(run, alert)]
    if ends:
        return math.inf if max(ends) > run.seconds else max(max(ends) - run.ends, 0)
    return None


def misses(run):
    row, took, resolved = ROWS[run.scenario.row], notice(run), resolution(run)
    if is_false_alarm(run):
        yield "paged in the healthy past"
    if took > row.within:
        verb = "warned" if row.only_warns else "paged"
        yield f"never {verb}" if took == math.inf else f"{verb} after {took:.0f} s"
    if resolved is not None and resolved > RESOLVE_WITHIN:
        yield "never resolved" if resolved == math.inf else f"resolved after {resolved:.0f} s"
    if len(found := pages_in_fault(run)) > 1:
        yield f"paged {len(found)} times"
