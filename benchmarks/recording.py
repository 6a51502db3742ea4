"""`ttft explain` on an hour's recording and on a day's, each with a poll a second."""

import contextlib
import gzip
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.tables import head, row
from benchmarks.usage import resident_mib
from harness.real.processes import TTFT
from harness.simulators.vllm_metrics import T0, Rank, scrape_text


def write(path, polls):
    dice, rank = random.Random(0), Rank()
    with gzip.open(path, "wt", compresslevel=1) as file:
        for second in range(polls):
            file.write(
                json.dumps({"t": T0 + second, "status": 200, "body": scrape_text(rank)}) + "\n"
            )
            rank.serve(queue=dice.expovariate(2)).serve(queue=dice.expovariate(2))


def peak_mib(process):
    """Watched, since what `wait4` reports includes this process's own size at the fork."""
    peak = 0
    while process.poll() is None:
        with contextlib.suppress(LookupError, TypeError):  # it has just ended
            peak = resident_mib(process.pid, "VmHWM")
        time.sleep(0.05)
    return peak


def main():
    head("Recording", "Polls", "Requests found", "Seconds", "Peak MiB")
    with tempfile.TemporaryDirectory() as folder:
        for title, polls in (("An hour", 3600), ("A day", 86_400)):
            write(path := Path(folder) / f"{polls}.jsonl.gz", polls + 1)
            began = time.monotonic()
            with subprocess.Popen([TTFT, "explain", path, "--json"], stdout=subprocess.PIPE) as run:
                peak = peak_mib(run)
                (model,) = json.load(run.stdout)["models"]
            took = time.monotonic() - began
            row(title, f"{polls:,}", f"{model['requests']:,}", f"{took:.0f}", f"{peak:.0f}")


if __name__ == "__main__":
    main()
