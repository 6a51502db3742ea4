"""`ttft serve` from outside: its start and end, scrapes under load, 100 engines, 100 models.

Linux only. Set OTHER_TTFT to measure another `ttft` executable, such as a release's.
"""

import argparse
import contextlib
import http.client
import itertools
import multiprocessing
import os
import statistics
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.spans import RATE, flood, receiving_sidecar
from benchmarks.tables import ms, table
from benchmarks.usage import cpu_seconds, launched, resident_mib
from harness.real.clients import (
    OTLP_HEAD,
    crafted_batches,
    fetch,
    scrape_flood,
    stalled_clients,
    status_of,
)
from harness.real.processes import free_port
from harness.real.servers import Scrape, Scripted, serve_command, sidecar_process
from harness.simulators.many_models import ManyModels
from harness.simulators.metrics_endpoint import metrics_endpoint
from harness.simulators.otlp import post
from harness.simulators.vllm_metrics import Rank, scrape_text

AS_PROMETHEUS = {"Accept": "application/openmetrics-text;version=1.0.0", "Accept-Encoding": "gzip"}
ENGINES, SLOW_SECONDS = 100, 4
MODELS, SCRAPE_SECONDS, STATUS_SECONDS = 100, 15, 60


def scrape_times(port, seconds, pause=0.013):
    """On one connection, as Prometheus keeps it. The pause is out of step with any other beat."""
    times, end = [], time.monotonic() + seconds
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as client:
        while time.monotonic() < end:
            began = time.perf_counter()
            try:
                client.request("GET", "/metrics", headers=AS_PROMETHEUS)
                reply = client.getresponse()
            except ConnectionError:  # it was closed while idle; Prometheus tries again too
                client.close()
                client.request("GET", "/metrics", headers=AS_PROMETHEUS)
                reply = client.getresponse()
            if not reply.read() or reply.status != 200:
                raise RuntimeError(f"a scrape got HTTP {reply.status}")
            times.append(time.perf_counter() - began)
            time.sleep(pause)
    return sorted(times)


def latency(times):
    return {
        "Scrapes": len(times),
        "Median ms": ms(statistics.median(times)),
        "p99 ms": ms(times[int(len(times) * 0.99)]),
        "Slowest ms": ms(times[-1]),
    }


def mib(pid, field="VmRSS"):
    return f"{resident_mib(pid, field):.1f}"


def launch_rows(folder, runs):
    config = folder / "ttft.yml"
    config.write_text("budgets: [{name: chat, ttft: 1s}]")
    release = threading.Event()
    with (
        Scripted(scrape_text(Rank().serve(9))) as engine,
        Scripted(lambda _: release.wait()) as hung,
    ):
        for title, flags in {
            "one engine, a config": ["--engine", engine.url],
            "and OTLP/HTTP": ["--engine", engine.url, "--records.http", free_port()],
            "and OTLP/gRPC": ["--engine", engine.url, "--records.grpc", free_port()],
            "an engine that hangs": ["--engine", hung.url],
        }.items():
            # The first run only compiles bytecode, which an installed package comes with.
            _, *rest = (launch(folder, [*flags, "--config", config]) for _ in range(runs + 1))
            answers, sizes, exits = zip(*rest, strict=True)
            yield {
                "Watching": title,
                "First answer, median ms": ms(statistics.median(answers), 0),
                "MiB resident": max(sizes, key=float),
                "Exit 0 after SIGTERM, slowest ms": ms(max(exits), 0),
            }
        release.set()


def launch(folder, flags):
    log = folder / "launch.log"
    with launched(lambda port: serve_command(port, *flags), log) as (process, port, answered):
        time.sleep(1.2)
        fetch(port)
        size, began = mib(process.pid), time.perf_counter()
        process.terminate()
        if process.wait():
            raise RuntimeError(log.read_text())
        return answered, size, time.perf_counter() - began


def span_rows(folder, scraper, seconds):
    with receiving_sidecar("http", folder) as (sidecar, _, _):
        times = scraper.submit(scrape_times, sidecar.port, seconds / 3).result()
        yield {"Spans a second": 0, **latency(times)}
    for protocol in ("http", "grpc"):
        for rate in (2000, RATE):
            with receiving_sidecar(protocol, folder) as (sidecar, export, engine):
                times = scraper.submit(scrape_times, sidecar.port, seconds)
                sent = flood(sidecar.process.pid, export, engine, seconds, rate)["Spans a second"]
                yield {"Spans a second": f"{sent} over {protocol}", **latency(times.result())}


def crowd_rows(folder, scraper, seconds):
    large = OTLP_HEAD + b"Content-Length: 8000000\r\n\r\n" + bytes(1 << 20)

    @contextlib.contextmanager
    def crafted(port):
        for body in crafted_batches().values():
            post(port, body)
        yield

    for title, to_receiver, crowd in (
        ("400 idle clients", False, lambda port: stalled_clients(port, 400)),
        ("400 stalled in a request", False, lambda port: stalled_clients(port, 400, b"GET /")),
        ("200 scraping without pause", False, lambda port: scrape_flood(port, 200)),
        ("200 stalled in 8 MB batches", True, lambda port: stalled_clients(port, 200, large)),
        ("crafted 8 MiB batches", True, crafted),
    ):
        spans = free_port()
        with (
            Scripted(scrape_text(Rank().serve(9))) as engine,
            sidecar_process(
                folder, "--engine", engine.url, "--records.http", spans, interval="1s"
            ) as sidecar,
            crowd(spans if to_receiver else sidecar.port),
        ):
            pid, threads = sidecar.process.pid, 0
            times = scraper.submit(scrape_times, sidecar.port, seconds)
            while not times.done():
                threads = max(threads, status_of(pid, "Threads"))
                time.sleep(0.05)
            row = {"Most threads": threads, "Peak MiB": mib(pid, "VmHWM")}
            yield {"Beside": title, **latency(times.result()), **row}


def fleet_rows(folder, scraper, seconds):
    for troubled in (0, 10):
        with contextlib.ExitStack() as stack:
            release, polled = threading.Event(), [[] for _ in range(ENGINES)]
            stack.callback(release.set)
            delays = [60, SLOW_SECONDS] * (troubled // 2) + [0] * (ENGINES - troubled)
            engines = [
                stack.enter_context(Scripted(busy_engine(times, delay, release)))
                for times, delay in zip(polled, delays, strict=True)
            ]
            flags = [f"--engine={engine.url}" for engine in engines]
            sidecar = stack.enter_context(sidecar_process(folder, *flags, interval="1s"))
            time.sleep(5)
            pid, began = sidecar.process.pid, time.monotonic()
            cpu = cpu_seconds(pid)
            time.sleep(seconds)
            share = (cpu_seconds(pid) - cpu) / seconds
            recent = [[at for at in times if at > began] for times in polled[troubled:]]
            gaps = sorted(b - a for times in recent for a, b in itertools.pairwise(times))
            times = scraper.submit(scrape_times, sidecar.port, seconds / 3, 0.3).result()
            seen = Scrape(fetch(sidecar.port).text)
            yield {
                "Hung or slow": troubled,
                "Ready": int(seen("ttft_engine_state", state="ready")),
                "The others' time between polls, p99 ms": ms(gaps[int(len(gaps) * 0.99)], 0),
                "Longest ms": ms(gaps[-1], 0),
                "Share of a core": f"{share:.0%}",
                "MiB resident": mib(pid),
                "Series": f"{len(seen.samples):,}",
                "Scrape, median ms": ms(statistics.median(times), 0),
            }


def busy_engine(polled, delay, release):
    """It serves five requests between polls."""
    rank, started_at = Rank(), time.time() - 999

    def scrape():
        polled.append(time.monotonic())
        release.wait(delay)
        return scrape_text(rank.serve(5), started_at=started_at)

    return metrics_endpoint(scrape)


def model_rows(folder, scraper, seconds):
    """Two sidecars watch one engine, and one of them gets a span for every request."""
    spans, busy = free_port(), ManyModels(MODELS)
    with contextlib.ExitStack() as stack:
        flags = ("--engine", stack.enter_context(Scripted(metrics_endpoint(busy.scrape))).url)
        sidecars = {
            title: stack.enter_context(sidecar_process(folder, *flags, *more, interval="1s"))
            for title, more in (("none", ()), ("of every request", ("--records.http", spans)))
        }
        for sidecar in sidecars.values():
            sidecar.until(lambda seen: seen.state == "ready")
        pids = [sidecar.process.pid for sidecar in sidecars.values()]
        began, before = time.monotonic(), list(map(cpu_seconds, pids))
        visits = scraper.submit(visit_times, [each.port for each in sidecars.values()], seconds)
        busy.start()
        refused = 0
        while not visits.done():
            time.sleep(0.25)
            refused += post(spans, busy.new_spans())[0] != 200
        took, finished = time.monotonic() - began, busy.finished
        usage = [
            {
                "MiB resident": mib(pid),
                "Peak MiB": mib(pid, "VmHWM"),
                "Share of a core": f"{(cpu_seconds(pid) - cpu) / took:.0%}",
            }
            for pid, cpu in zip(pids, before, strict=True)
        ]
        if refused:
            print(f"The sidecar refused {refused} batches of spans.")
        for (title, sidecar), used, times in zip(
            sidecars.items(), usage, visits.result(), strict=True
        ):
            seen = sidecar.scrape()
            counts = (seen(f"ttft_{x}_requests_total") or 0 for x in ("attributed", "exact"))
            yield {
                "Spans": title,
                **used,
                "Series": f"{len(seen.samples):,}",
                **{
                    f"{name}, median / last / slowest ms": " / ".join(
                        ms(each, 0) for each in (statistics.median(some), some[-1], max(some))
                    )
                    for name, some in times.items()
                },
                "Finished / counted / exact": "{:,} / {:,.0f} / {:,.0f}".format(finished, *counts),
            }


def visit_times(ports, seconds):
    """Scrapes each sidecar as Prometheus would, and fetches its status page once a minute."""
    times, began = [defaultdict(list) for _ in ports], time.monotonic()
    for due in (*range(SCRAPE_SECONDS, seconds, SCRAPE_SECONDS), seconds):
        time.sleep(max(began + due - time.monotonic(), 0))
        paths = {"Scrape": "/metrics"}
        if due % STATUS_SECONDS == 0 or due == seconds:
            paths["Status page"] = "/"
        for (name, path), (port, of_port) in itertools.product(
            paths.items(), zip(ports, times, strict=True)
        ):
            asked = time.perf_counter()
            reply = fetch(port, path, **AS_PROMETHEUS if path == "/metrics" else {})
            of_port[name].append(time.perf_counter() - asked)
            if reply.status != 200:
                raise RuntimeError(f"{path} got HTTP {reply.status}")
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30, help="the length of a long run")
    parser.add_argument("--only", choices=["launch", "spans", "crowds", "fleet", "models"])
    given = parser.parse_args()
    seconds = given.seconds
    # The scraper has a process to itself, so that the load's work here is not in its times.
    with (
        tempfile.TemporaryDirectory() as name,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as scraper,
    ):
        folder = Path(name)
        scraper.submit(latency, [0]).result()
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
        for key, title, rows in (
            ("launch", "Start and end", launch_rows(folder, max(seconds // 6, 1))),
            ("spans", "/metrics while spans pour in", span_rows(folder, scraper, seconds)),
            ("crowds", "/metrics beside bad clients", crowd_rows(folder, scraper, seconds / 6)),
            (
                "fleet",
                f"{ENGINES} busy engines, polled each second",
                fleet_rows(folder, scraper, seconds),
            ),
            (
                "models",
                f"One engine with {MODELS} busy models, after {seconds} s",
                model_rows(folder, scraper, seconds),
            ),
        ):
            if given.only in (None, key):
                table(title, rows)


if __name__ == "__main__":
    main()
