"""What pages and how soon, at production rates: python -m benchmarks.paging [--seed N] [--jobs N].

It exits 1 if anything was missed.

An incident follows a healthy hour, and is watched for 20 minutes after its recovery. The sidecar
polls every second, scrapes and evaluations come every 15 s, and delays include 15 s of grouping.
The healthy week is seven separate days, polled every 15 s, with low priorities, bursts, rollouts
and quick cancels.
"""

import argparse
import math
import statistics
import sys
from collections import Counter

from benchmarks import tables
from harness.paging import baselines, judging
from harness.paging.days import HOUR, Day
from harness.paging.evaluation import SLOW_BURN
from harness.paging.incidents import BUDGETS, RATES, RESOLVE_WITHIN, ROWS, grid
from harness.paging.pages import pages
from harness.paging.runs import run_all
from harness.paging.traffic import SHAPES

ALERTS = {None: "ttft-exporter", **baselines.TITLES}


def timely(seconds, limit):
    """How many were in time; then the median and the worst of those that came at all."""
    came = [s for s in seconds if math.isfinite(s)]
    text = f"{sum(s <= limit for s in seconds)} of {len(seconds)}"
    text += f"; {statistics.median(came):.0f} s, {max(came):.0f} s" if came else ""
    return text + (f"; {len(seconds) - len(came)} never" if len(came) < len(seconds) else "")


def spread(values, form):
    known = [value for value in values if not math.isnan(value)]
    return f"{min(known):{form}} to {max(known):{form}}" if known else "none"


def shares(counts):
    return {
        "Truly over": spread([c.true_share for c in counts], ".1%"),
        "Estimated": spread([c.estimated_share for c in counts], ".1%"),
        "Error, points": spread([100 * (c.estimated_share - c.true_share) for c in counts], "+.1f"),
    }


def detection_rows(runs):
    for key, row in ROWS.items():
        if some := [run for run in runs if run.scenario.row == key]:
            must = f"{'Warn' if row.only_warns else 'Page'} in {row.within // 60} min"
            yield {"Fault": row.title, "Must": must, **shares([run.counts for run in some])} | {
                title: detection(some, alert, row.within) for alert, title in ALERTS.items()
            }


def detection(runs, alert, limit):
    text = timely([judging.notice(run, alert) for run in runs], limit)
    early = sum(judging.is_false_alarm(run, alert) for run in runs)
    return f"{text}; {early} fired before the fault" if early else text


def aftermath_rows(runs):
    def row(name, cell):
        return {"": name} | {title: cell(alert) for alert, title in ALERTS.items()}

    def count(holds, some=runs):
        return f"{sum(map(holds, some))} of {len(some)}"

    def resolved(alert):
        times = [judging.resolution(run, alert) for run in runs]
        return timely([t for t in times if t is not None], RESOLVE_WITHIN)

    found, mild = judging.pages_in_fault, [r for r in runs if ROWS[r.scenario.row].only_warns]
    yield row("Resolved in 10 min", resolved)
    yield row("Paged more than once", lambda a: count(lambda r: len(found(r, a)) > 1))
    yield row(
        "Another alert joined the page",
        lambda a: count(lambda r: any(len(page.alerts) > 1 for page in found(r, a))),
    )
    yield row("Paged at 15%", lambda a: count(lambda r: bool(found(r, a)), mild))
    yield row("Paged in the healthy past", lambda a: count(lambda r: judging.is_false_alarm(r, a)))


def print_incident(run, what):
    s = run.scenario
    print(
        f"- {what}: --rows {s.row} --rates {s.rate:g} --budgets {s.budget:g} --shapes {s.shape} "
        f"--seed {s.seed} --days 0\n  {run.facts}; lasted {run.ends - run.begins:.0f} s\n"
        f"  {share_text(run.counts)}; before it, {share_text(run.past)}"
    )
    for firing in (f for f in run.firings if f.alert not in baselines.ALERTS):
        began, ended = (at - run.begins for at in (firing.began, firing.ended))
        ending = "the end" if firing.ended > run.seconds else f"{ended:.0f} s"
        print(f"  {firing.alert} from {began:.0f} s to {ending}")


def share_text(counts):
    estimate = f"{counts.estimated_share:.1%}" if counts.told_requests else "nothing"
    return f"{counts.true_share:.1%} truly over and {estimate} estimated"


def report_incidents(runs, is_verbose):
    tables.table("Incidents: in time; median and worst delay", detection_rows(runs))
    tables.table("Before and after them", aftermath_rows(runs))
    past = shares([run.past for run in runs])
    warned = sum(judging.is_false_alarm(run, SLOW_BURN) for run in runs)
    lingered = sum((judging.resolution(run, SLOW_BURN) or 0) > RESOLVE_WITHIN for run in runs)
    print(
        f"\nIn the healthy pasts, {past['Truly over']} were truly over and {past['Estimated']} "
        f"were estimated to be. {SLOW_BURN} fired in {warned} of them, and was firing more than "
        f"10 minutes after the recovery in {lingered} runs.\n"
    )
    missed = [", ".join(judging.misses(run)) for run in runs]
    for run, what in zip(runs, missed, strict=True):
        if what:
            print_incident(run, f"MISS, {what}")
        elif judging.is_false_alarm(run, SLOW_BURN):
            print_incident(run, "Met, but warned in the healthy past")
        elif is_verbose:
            print_incident(run, "Met")
    print(f"{sum(map(bool, missed))} of {len(runs)} incidents had a miss.", flush=True)
    return any(missed)


def day_row(name, runs):
    requests = sum(run.counts.requests for run in runs)
    told = sum(run.counts.told_requests for run in runs)
    warnings = Counter(f.alert for run in runs for f in run.firings if is_warning(f))
    return {
        "Day": name,
        "Requests": f"{requests:,}",
        "Truly over": f"{sum(run.counts.over for run in runs) / requests:.2%}",
        "Estimated": f"{sum(run.counts.told_over for run in runs) / told:.2%}",
        **{title: sum(len(pages(r.firings, a)) for r in runs) for a, title in ALERTS.items()},
        "Warnings": ", ".join(f"{n} {alert}" for alert, n in warnings.items()) or "none",
    }


def is_warning(firing):
    return firing.labels.get("severity") not in (None, "critical")


def print_alarm(run, what, began, ended):
    day, until = run.scenario, min(ended, run.seconds)
    rates = " ".join(f"{rate:g}" for rate in day.rates)
    print(
        f"- {what} from {began:.0f} s to {until:.0f} s: --rows --first-day {day.number} --days 1 "
        f"--rates {rates} --seed {day.seed}\n  {run.facts}, a budget of {day.budget:g} s"
    )
    for at, entry in [(at, entry) for at, entry in run.diary if at <= began][-3:]:
        print(f"  {began - at:.0f} s before: {entry}")


def report_days(runs, is_verbose):
    rows = [day_row(f"{r.scenario.number}: {r.scenario.budget:g} s budget", [r]) for r in runs]
    tables.table("Healthy days: pages", [*rows, day_row("**All**", runs)])
    print(f"\nThe engines were polled every {runs[0].scenario.poll_seconds} s.\n")
    for run in runs:
        for page in pages(run.firings):
            print_alarm(run, f"MISS, {', '.join(page.alerts)}", page.fired, page.ended)
        for firing in filter(is_warning, run.firings if is_verbose else ()):
            print_alarm(run, firing.alert, firing.began, firing.ended)
    return any(pages(run.firings) for run in runs)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="*", choices=ROWS, default=[*ROWS], help="with none, only days are run")
    add("--rates", nargs="+", type=float, default=RATES, help="requests a second")
    add("--budgets", nargs="+", type=float, default=BUDGETS, help="of incidents, in seconds")
    add("--shapes", nargs="+", choices=SHAPES, default=SHAPES, help="of incidents")
    add("--past-hours", type=float, default=1, help="of health before each incident")
    add("--no-replays", action="store_true", help="simulate every second")
    add("--days", type=int, default=7, help="healthy ones")
    add("--first-day", type=int, default=0, help="to run a later day alone")
    add("--day-poll", type=int, choices=(1, 3, 5, 15), default=15, help="seconds between polls")
    add("--all-warnings", action="store_true", help=f"on those days, not only {SLOW_BURN}")
    add("--seed", type=int, default=0)
    add("--jobs", type=int, default=1, help="processes")
    add("--verbose", action="store_true", help="describe every incident and warning")
    return parser.parse_args()


def main():
    o, missed = parse_options(), False
    how = {"past_seconds": round(o.past_hours * HOUR), "replays": not o.no_replays}
    if incidents := grid(o.rows, o.rates, o.budgets, o.shapes, o.seed, **how):
        missed |= report_incidents(run_all(incidents, o.jobs), o.verbose)
    numbers = range(o.first_day, o.first_day + o.days)
    if days := [Day(n, o.seed, tuple(o.rates), o.day_poll, not o.no_replays) for n in numbers]:
        missed |= report_days(run_all(days, o.jobs, o.all_warnings, batch_size=4), o.verbose)
    sys.exit(missed)


if __name__ == "__main__":
    main()
