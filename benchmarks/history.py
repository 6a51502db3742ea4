"""Prints the figures of history with no sidecar: python -m benchmarks.history WHAT."""

import argparse
import itertools
import json
import logging
import os
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks import tables
from benchmarks.usage import cpu_seconds
from harness.history import fleet, live, sampled
from harness.real.processes import TTFT
from harness.real.stores import prometheus
from harness.rig.incidents import INCIDENTS
from harness.rig.service import Servers

SAMPLE_LIMIT = 50_000_000
LIVE = ("slots", "longer-prompts", "lost-cache-hits", "kv-preempts", "compute", "longer-answers")


def explained(url, start, end, *flags):
    """The one model's report, the seconds that it took, and what the command used."""
    window = ("--from", f"{start:.0f}", "--to", f"{end:.0f}")
    began = time.monotonic()
    command = [TTFT, "explain", "--prometheus", url, *window, "--json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        report = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    (model,) = json.loads(report)["models"]
    return model, time.monotonic() - began, usage


def live_rows(names, folder):
    """An incident that the folder already holds is not run again."""
    with Servers(folder) as servers:
        for name in names:
            service, own = INCIDENTS[name], folder / name
            if not (own / "sidecar.json").exists():
                own.mkdir()
                live.record(service, servers.urls_for(service), own)
            beside = json.loads((own / "sidecar.json").read_text())
            (truth,), window = beside["models"], beside["window"]
            yield _live_row(name, "Sidecar", truth, truth)
            with prometheus(own) as store:
                for interval in live.INTERVALS:
                    flags = ("--selector", f'job="{live.job(interval)}"')
                    flags += ("--budget", f"{service.budget}s")
                    model, *_ = explained(store.url, window["from"], window["to"] + 10, *flags)
                    yield _live_row(name, f"Every {interval} s", model, truth)


def _live_row(name, source, model, truth):
    budget, mean = model["budget"], truth["ttft"]["mean"]
    shares = (budget[key] / budget["requests"] for key in ("certain_breaches", "possible_breaches"))
    phases = (abs(model["phases"][phase] / s - 1) for phase, s in truth["phases"].items() if s)
    return {
        "Incident": name,
        "Source": source,
        "Requests": model["requests"],
        "Phase": model["verdict"].get("phase"),
        "Cause": model["verdict"].get("cause", "none"),
        "Error in mean TTFT": f"{model['ttft']['mean'] / mean - 1:+.2%}",
        "Worst in a phase's": f"{max(phases):.2%}",
        "Over budget": f"{budget['breaches'] / budget['requests']:.1%}",
        "Bounds": " to ".join(f"{share:.1%}" for share in shares),
    }


def fleet_row(folder, replicas, seconds, interval, seed):
    """Prometheus's default sample limit is cut in proportion for fewer than 100 replicas."""
    limit = f"--query.max-samples={SAMPLE_LIMIT * min(replicas, 100) // 100}"
    flags = ("--web.enable-remote-write-receiver", "--storage.tsdb.min-block-duration=64d", limit)
    with prometheus(folder, None, *flags) as store:
        truth = fleet.store_in(store, replicas, seconds, interval, seed)
        before = cpu_seconds(store.pid)
        model, took, usage = explained(store.url, truth.start, truth.end)
        of_prometheus = cpu_seconds(store.pid) - before
    late = [f"{incident['from'] - truth.incident:+.0f} s" for incident in model["incidents"]]
    return {
        "Replicas": replicas,
        "Hours": seconds // 3600,
        "Scraped every": f"{interval} s",
        "Wall": f"{took:.1f} s",
        "CPU": f"{usage.ru_utime + usage.ru_stime:.1f} s",
        "Prometheus's CPU": f"{of_prometheus:.1f} s",
        "Peak memory": f"{usage.ru_maxrss / 1024:.0f} MiB",
        "Error in requests": f"{model['requests'] / truth.requests - 1:+.2%}",
        "Incidents' starts": ", ".join(late),
        "Cause": model["verdict"].get("cause", "none"),
    }


def print_causes(incidents, first_seed):
    logging.disable()
    scored = filter(
        None, (sampled.scores(seed, live.INTERVALS) for seed in itertools.count(first_seed))
    )
    scored = list(itertools.islice(scored, incidents))
    tables.head("Read every", "Right", "Wrong", "No cause")
    for interval in (1, *live.INTERVALS):
        marks = Counter(of[interval].mark if interval in of else "none" for of in scored)
        tables.row(f"{interval} s", marks["right"], marks["wrong"], marks["none"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("live", "hour", "week", "causes"))
    parser.add_argument("--drawn", type=int, default=100, help="incidents, for `causes`")
    parser.add_argument("--incidents", nargs="+", choices=INCIDENTS, default=LIVE)
    parser.add_argument("--keep", type=Path, help="a folder for the live incidents' data")
    parser.add_argument("--replicas", type=int, help="default: 100 for an hour, 10 for a week")
    parser.add_argument("--interval", type=int, default=15)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.what == "causes":
        print_causes(options.drawn, options.seed)
        return
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if options.what == "live":
            tables.table("Live incidents", live_rows(options.incidents, options.keep or folder))
            return
        replicas, seconds = (100, 3600) if options.what == "hour" else (10, 7 * 86400)
        replicas = options.replicas or replicas
        row = fleet_row(folder, replicas, seconds, options.interval, options.seed)
        tables.table("A simulated fleet", [row])


if __name__ == "__main__":
    main()
