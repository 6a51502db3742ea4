"""Prints the status page's figures of docs/figures.md: python -m benchmarks.page [--runs N]."""

import argparse
import logging
import random
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks import tables
from benchmarks.cost import replaying
from benchmarks.usage import resident_mib
from harness.drills.scenarios import Scenario
from harness.real.processes import get
from harness.real.servers import sidecar_process
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.vllm_metrics import T0
from ttft_exporter.diagnosis.marks import find_marks
from ttft_exporter.outputs.status_page import render_status_page

# The marks that each fault should leave at its beginning.
EXPECTED = {
    "none": set(),
    "traffic": {"traffic"},
    "cache": {"cache_hits"},
    "stall": {"stall"},
    "restart": {"outage", "start"},
}
WITHIN_SECONDS = 6


def memory():
    """Two sidecars poll a replay of a real vLLM, and one has its page open."""
    engine, _ = replaying(honours_filter=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        engine,
        sidecar_process(Path(folder), "--engine", engine.url, interval="1s") as unseen,
        sidecar_process(Path(folder), "--engine", engine.url, interval="1s") as seen,
    ):
        for _ in range(8):
            time.sleep(5)
            for url in (seen.url, f"{seen.url}/metrics", f"{unseen.url}/metrics"):
                get(url)
        for name, sidecar in (("Never asked for", unseen), ("Fetched every 5 s", seen)):
            now, peak = (resident_mib(sidecar.process.pid, field) for field in ("VmRSS", "VmHWM"))
            yield {"The page": name, "MiB resident": f"{now:.1f}", "At the peak": f"{peak:.1f}"}


def marks_of(scenario):
    sidecar = OfflineSidecar(scenario.config, T0)
    for (poll,) in scenario.polls():
        sidecar.take(poll)
    report = sidecar.monitor.report_last(900, poll.at)
    render_status_page(report)
    return find_marks(report.models[0], report.cold_starts)


def marks(seeds):
    for fault, kinds in EXPECTED.items():
        found = timely = invented = 0
        for seed in seeds:
            drawn = Scenario.drawn(seed, replicas=[1])
            # Half of the engines have room for the surge, and half queue it.
            scenario = replace(
                drawn, fault=fault, slots=drawn.slots * random.Random(seed).choice([1, 4])
            )
            left = marks_of(scenario)
            own = [mark.start - T0 - scenario.begins for mark in left if mark.kind in kinds]
            found += bool(own)
            timely += any(abs(error) <= WITHIN_SECONDS for error in own)
            invented += any(mark.kind not in kinds for mark in left)
        yield {
            "Fault": fault,
            "Runs": len(seeds),
            "Marked": found,
            f"Within {WITHIN_SECONDS} s of its start": timely,
            "With a mark of another kind": invented,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    logging.disable()
    tables.table("Marks", marks(range(options.first_seed, options.first_seed + options.runs)))
    tables.table("Memory", memory())


if __name__ == "__main__":
    main()
