"""Prints the drills of docs/figures.md: python -m benchmarks.drills [--seeds N] [--hours N]."""

import argparse
import logging
import math
import operator
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import tables
from harness.drills.alerting import PLAIN, PLAIN_FOR_5M
from harness.drills.faults import FAULTS
from harness.drills.runs import BEGINS, ENDS, START, drill, healthy_day
from harness.drills.traces import TRACES

STALLED = "TTFTEngineStalled"
ALERTS = (None, PLAIN, PLAIN_FOR_5M)


def first_alert(run):
    """What it named, and what was true of the requests that had arrived by then."""
    if (page := run.first_page) is None:
        return None
    truth = "stall" if "stall" in run.fault.causes else run.guilty(page.at)
    return "stall" if page.alert == STALLED else page.annotations.get("phase"), truth


def scores(runs):
    paged = list(filter(None, map(first_alert, runs)))
    named = [(run.verdict.get("cause"), run.fault.causes) for run in runs]
    agree = [operator.eq(*run.alert_and_explain) for run in runs if run.first_page]
    return (
        f"{sum(r.verdict.get('phase') == r.guilty() for r in runs)} of {len(runs)}",
        f"{sum(said == truth for said, truth in paged)} of {len(paged)}",
        f"{sum(agree)} of {len(agree)}",
        f"{sum(cause in staged for cause, staged in named)}, "
        f"{sum(cause not in (*staged, None) for cause, staged in named)}",
    )


def delays(runs, alert):
    times = sorted(run.delay(alert) for run in runs)
    fired = [seconds for seconds in times if math.isfinite(seconds)]
    if not fired:
        return "never"
    missed = f"; {len(times) - len(fired)} never" if len(fired) < len(times) else ""
    return f"{statistics.median(fired):.0f} s, {fired[-1]:.0f} s{missed}"


def table(titles, rows):
    tables.head(*titles)
    for cells in rows:
        tables.row(*cells)
    print()


def print_faults(runs):
    def row(name, some):
        truths = ", ".join(str(phase) for phase in Counter(run.guilty() for run in some))
        over = statistics.mean(run.over_budget(BEGINS, ENDS) for run in some)
        truth = (truths, f"{over:.0%}") if name in by_fault else ("", "")
        return (name, *truth, *scores(some), *(delays(some, alert) for alert in ALERTS))

    by_fault = {run.fault.name: [r for r in runs if r.fault is run.fault] for run in runs}
    sudden = [run for run in runs if run.fault.is_sudden]
    groups = {
        **by_fault,
        "**Total breach or stall, at the engine**": sudden,
        "**Total breach that only the probe sees**": [
            r for r in runs if r.fault.vantage == "client"
        ],
        "**All**": runs,
    }
    # fmt: off
    head = (
        "Fault", "True phase", "Over budget", "`explain`: right phase", "First alert: right phase",
        "It equals `explain`", "Cause right, wrong", "Paging alert: median, worst", "Plain alert",
        "Plain, `for: 5m`",
    )
    # fmt: on
    table(head, [row(name, some) for name, some in groups.items() if some])
    if sudden:
        slowest = max(run.delay() - run.first_request_after for run in sudden)
        print(f"From its first request, a total breach or stall paged within {slowest:.0f} s.")
    early = sum(any(alert.at <= BEGINS for alert in run.paging_alerts) for run in runs)
    worst = max(run.over_budget(START, BEGINS) for run in runs)
    print(f"Before the fault: {early} runs paged, and at most {worst:.1%} were over budget.\n")


def print_misses(runs):
    rows = []
    for run in runs:
        said = {
            "explain": (run.verdict.get("phase"), run.guilty()),
            "first alert": first_alert(run) or ("no alert", run.guilty()),
        }
        if run.first_page:
            said["first alert, against explain"] = run.alert_and_explain
        if run.verdict.get("cause") not in run.fault.causes:
            said["cause"] = (run.verdict.get("cause"), run.fault.causes[0])
        rows += [
            (run.fault.name, run.namespace, by, named or "none", truth or "none")
            for by, (named, truth) in said.items()
            if named != truth
        ]
    if rows:
        table(("Miss", "Run", "In", "Named", "Truth"), rows)


def print_day(day, hours):
    # fmt: off
    head = (
        "Healthy hours", "Requests", "Over budget", "Pods replaced", "Idle hours", "Paging alerts",
        "Plain alerts", "Plain, `for: 5m`",
    )
    # fmt: on
    facts = (hours, f"{day.requests:,}", f"{day.over_budget:.2%}", day.restarts, day.idle_hours)
    table(head, [(*facts, *map(day.alarms, ALERTS))])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="runs of each fault")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rate", type=int, default=0, help="scale to this many requests a second")
    parser.add_argument("--hours", type=int, default=24, help="of healthy traffic")
    parser.add_argument("--only", default="", help="faults whose name holds this")
    options = parser.parse_args()
    if not TRACES.exists():
        sys.exit(f"This needs the traces in {TRACES}.")
    logging.disable()
    faults = [fault for fault in FAULTS if options.only.lower() in fault.name.lower()]
    if options.rate:  # an engine of many times the capacity would hardly notice the others
        faults = [fault for fault in faults if fault.scales]
    with tempfile.TemporaryDirectory() as folder:
        if faults and options.seeds:
            runs = []
            # A seed at a time, since promtool lets a query read only 10,000 samples.
            for seed in range(options.first_seed, options.first_seed + options.seeds):
                (own := Path(folder) / str(seed)).mkdir()
                runs += drill(own, faults, [seed], rate=options.rate)
            print_faults(runs)
            print_misses(runs)
        if options.hours:
            print_day(healthy_day(Path(folder), options.hours), options.hours)


if __name__ == "__main__":
    main()
