"""What the sidecar costs: reading a scrape, CPU and memory at a poll a second, and launch time."""

import contextlib
import os
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.tables import head, row
from benchmarks.usage import cpu_seconds, launched, resident_mib
from harness.captures import CAPTURES, DATA, Capture
from harness.real.processes import free_port, get, running
from harness.real.programs import debian_program
from harness.real.servers import Scrape, Scripted, serve_command
from harness.simulators.metrics_endpoint import metrics_endpoint
from ttft_exporter.sources import exposition
from ttft_exporter.sources.engines import read_scrape

SAVED_SCRAPE = DATA / "engine-samples" / "vllm" / "v1-queue-heavy.prom"
TRAFFIC = Capture(CAPTURES / "queue-bound")  # about four requests a second, for a minute
WARM_UP_SECONDS, SCRAPE_SECONDS, ROUNDS, LAUNCHES = 8, 15, 5, 9
PLAIN = "requests and prometheus_client"


def cpu_ms(job):
    began = time.process_time()
    job()
    return 1000 * (time.process_time() - began)


def medians_ms(jobs, runs):
    """In turns of five, so that a slow spell of the machine falls on all alike."""
    times = [[] for _ in jobs]
    for _ in range(runs):
        for job, of_job in zip(jobs, times, strict=True):
            of_job += [cpu_ms(job) for _ in range(5)]
    return map(statistics.median, times)


def parsing():
    one_rank = SAVED_SCRAPE.read_text()
    samples = "".join(line for line in one_rank.splitlines(True) if 'engine="0"' in line)
    ranks = one_rank + "".join(samples.replace('engine="0"', f'engine="{n}"') for n in range(1, 14))
    head(
        "Scrape",
        "prometheus_client, ms",
        "Every sample, ms",
        "The sidecar's reading, ms",
        "Times faster",
    )
    for text, runs in ((one_rank, 60), (ranks, 12)):
        whole = exposition.Parser(exposition.names_in(text))
        jobs = (lambda text: list(text_string_to_metric_families(text)), whole.parse, read_scrape)
        theirs, every, ours = medians_ms([partial(job, text) for job in jobs], runs)
        row(
            f"{len(text) / 1000:.0f} kB",
            f"{theirs:.1f}",
            f"{every:.2f}",
            f"{ours:.2f}",
            f"{theirs / ours:.0f}",
        )


def replaying(honours_filter):
    """A real vLLM's scrapes under load, one for each second, as that server would send them."""
    scrapes = [poll["body"] for poll in TRAFFIC.polls if poll["status"] == 200]
    began = time.monotonic()

    def scrape():
        return scrapes[min(int(time.monotonic() - began), len(scrapes) - 1)]

    return Scripted(metrics_endpoint(scrape, honours_filter)), len(scrapes)


def serve(engine, port, *flags):
    return serve_command(port, "--engine", engine.url, *flags)


def node_exporter(port):
    program = debian_program("prometheus-node-exporter", "prometheus-node-exporter")
    return [program, f"--web.listen-address=127.0.0.1:{port}"]


def one_round(log):
    (whole, length), (filtered, _) = replaying(False), replaying(True)
    ports = [free_port() for _ in range(4)]
    commands = {
        PLAIN: [
            sys.executable,
            "-m",
            "benchmarks.plain_poller",
            f"{whole.url}/metrics",
        ],
        "Sidecar": serve(filtered, ports[0]),
        "Sidecar, sent the whole scrape": serve(whole, ports[1]),
        "Sidecar, listening for gRPC": serve(filtered, ports[2], "--records.grpc", free_port()),
        "Node exporter, which does not poll": node_exporter(ports[3]),
    }
    with contextlib.ExitStack() as stack:
        for server in (whole, filtered):
            stack.enter_context(server)
        pids = {name: stack.enter_context(running(c, log)).pid for name, c in commands.items()}
        time.sleep(WARM_UP_SECONDS)
        texts = [get(f"http://127.0.0.1:{port}/metrics") for port in ports]
        assert all(Scrape(text).state == "ready" for text in texts[:3])
        before, began = {name: cpu_seconds(pid) for name, pid in pids.items()}, time.monotonic()
        for _ in range((length - WARM_UP_SECONDS) // SCRAPE_SECONDS):
            time.sleep(SCRAPE_SECONDS)
            for port in ports:
                get(f"http://127.0.0.1:{port}/metrics")
        took = time.monotonic() - began
        return {
            name: ((cpu_seconds(pid) - before[name]) / took, resident_mib(pid))
            for name, pid in pids.items()
        }


def steady_state(log):
    rounds = [one_round(log) for _ in range(ROUNDS)]
    head("Process", "Share of a core", "Of the plain loop's", "In each round", "MiB resident")
    for name in rounds[0]:
        ratios = [each[PLAIN][0] / each[name][0] for each in rounds]
        row(
            name,
            f"{statistics.median(each[name][0] for each in rounds):.2%}",
            f"1/{statistics.median(ratios):.1f}",
            f"1/{min(ratios):.1f} to 1/{max(ratios):.1f}",
            f"{max(each[name][1] for each in rounds):.0f}",
        )


def launch_seconds(command_for, log):
    with launched(command_for, log) as (_, _, seconds):
        return seconds


def launches(log):
    head("Launch to first /metrics", "Median, s", "Slowest, s")
    with Scripted(SAVED_SCRAPE.read_text()) as engine:
        for name, command_for in {
            "Sidecar": lambda port: serve(engine, port),
            "Node exporter": node_exporter,
        }.items():
            times = [launch_seconds(command_for, log) for _ in range(LAUNCHES)]
            row(name, f"{statistics.median(times):.2f}", f"{max(times):.2f}")


if __name__ == "__main__":
    if not SAVED_SCRAPE.exists():
        sys.exit("this benchmark needs the real captures; see CONTRIBUTING.md")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    parsing()
    with tempfile.TemporaryDirectory() as folder:
        steady_state(Path(folder) / "log")
        launches(Path(folder) / "log")
