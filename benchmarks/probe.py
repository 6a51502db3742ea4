"""The worked example through a real nginx: `python -m benchmarks.probe [RUNS]`."""

import http.client
import json
import ssl
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.tables import ms, table
from harness.real.nginx import nginx_before
from harness.real.servers import Scripted, ttft
from harness.simulators.staged_engine import StagedEngine
from harness.simulators.worked_example import AROUND, ENGINE, HELD, TRUTH

PHASES = ("network", "gateway", "cold_start", "queue", "prefill", "delivery", "unattributed")
HOLD = {"delivery": 15 * StagedEngine.pace}  # until the 16th token
BUSY = {"others_running": 3}
# What the engine offers, what the path does, and how that changes the truth.
CASES = {
    "Engine's metrics": ({}, {}, {}),
    "Response field, no metrics": ({"has_metrics": False, "has_field": True}, {}, {}),
    "Engine in use by others": (BUSY, {}, {}),
    "Headers delayed on the way back too": ({}, {"late_headers": True}, {}),
    "Headers sent with the first token": ({"headers_first": False}, {}, {}),
    "nginx holds the stream": ({}, HELD, HOLD),
    "nginx holds it, engine in use": (BUSY, HELD, HOLD),
    "Headers with the first token, engine in use": ({"headers_first": False, **BUSY}, {}, {}),
    "No metrics and no field": ({"has_metrics": False}, {}, {}),
}


def bare_path(folder):
    """What the handshake, nginx and the relays take with no delay put in, by a plain client."""
    times = {"network": [], "gateway": []}
    with Scripted(StagedEngine()) as engine, nginx_before(engine.port, folder) as front:
        tls = ssl.create_default_context(cafile=front.env["SSL_CERT_FILE"])
        for _ in range(9):
            time.sleep(0.5)  # as cold as a probe finds it
            client = http.client.HTTPSConnection(front.url.removeprefix("https://"), context=tls)
            began = time.monotonic()
            client.connect()
            connected = time.monotonic()
            client.request("GET", "/v1/models")
            client.getresponse().close()
            times["gateway"].append(time.monotonic() - connected)
            times["network"].append(connected - began)
            client.close()
    return {phase: statistics.median(seconds) for phase, seconds in times.items()}


def measure(folder, engine_options, path_options, runs):
    with (
        Scripted(StagedEngine(**ENGINE, **engine_options)) as engine,
        nginx_before(engine.port, folder, **path_options) as front,
    ):
        command = ("probe", front.url, "--direct", engine.url, "--json")
        reports = [json.loads(ttft(*command, env=front.env).stdout) for _ in range(runs)]
    return [report["models"][0]["phases"] for report in reports]


def is_on_target(phases, truth):
    return all(
        abs(phases.get(phase, 0) - truth.get(phase, 0)) <= max(0.01, 0.05 * truth.get(phase, 0))
        for phase in {*phases, *truth}
    )


def main(runs):
    sys.setswitchinterval(0.0002)  # the relays and the engine are threads here, and must not wait
    rows = [{"Case": "As built", **{p: ms(TRUTH.get(p, 0), 0) for p in PHASES}, "On target": ""}]
    with tempfile.TemporaryDirectory() as folder:
        bare = bare_path(Path(folder))
        print("The bare path, ms:", ", ".join(f"{phase} {ms(s)}" for phase, s in bare.items()))
        delays = {phase: max(s - bare.get(phase, 0), 0) for phase, s in AROUND.items()}
        for name, (engine_options, path_options, changed) in CASES.items():
            seen = measure(Path(folder), engine_options, delays | path_options, runs)
            medians = {p: statistics.median(run.get(p, 0) for run in seen) for p in PHASES}
            shown = {p: ms(s) if any(p in run for run in seen) else "-" for p, s in medians.items()}
            hits = sum(is_on_target(run, TRUTH | changed) for run in seen)
            rows.append({"Case": name, **shown, "On target": f"{hits} of {runs}"})
    table(f"Median of {runs} probes, ms; on target is every phase within 10 ms or 5%", rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
