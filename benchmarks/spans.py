"""A flood of spans into a sidecar held to one core, beside a plain receiver. Linux only."""

import contextlib
import itertools
import os
import random
import socket
import sys
import tempfile
import time
from pathlib import Path

import grpc

from benchmarks.tables import table
from benchmarks.usage import cpu_seconds, resident_mib
from harness.real.processes import free_port, running, wait_for
from harness.real.servers import Scripted, sidecar_process
from harness.simulators.otlp import EXPORT, export_message, post
from harness.simulators.vllm_metrics import Rank, Request, scrape_text

RATE, BATCH, SECONDS = 10_500, 500, 90


def hold_to_one_core(pid):
    core = max(os.sched_getaffinity(0))
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), {core})


def flood(pid, send, engine=None, seconds=SECONDS, rate=RATE):
    """Each batch's requests finish as it is sent, and the engine's metrics count them."""
    chance, rank, ids = random.Random(0), Rank(), itertools.count(1)
    requests = [
        Request(queue=chance.expovariate(1.5), prefill=chance.uniform(0.02, 0.3), decode=0.01)
        for _ in range(BATCH)
    ]
    message = export_message(requests)
    spans = message.resource_spans[0].scope_spans[0].spans
    hold_to_one_core(pid)
    batches, memory = rate * seconds // BATCH, []
    began, cpu_before = time.monotonic(), cpu_seconds(pid)
    for number in range(1, batches + 1):
        for request in requests:
            rank.first_token(request)
            rank.finish(request)
        if engine:
            engine.answer = scrape_text(rank)
        now = time.time()
        for span, request in zip(spans, requests, strict=True):
            span.span_id = next(ids).to_bytes(8)
            span.start_time_unix_nano = int((now - request.ttft - request.decode) * 1e9)
        send(message.SerializeToString())
        if number % (batches // 6) == 0:
            memory.append(round(resident_mib(pid)))
        time.sleep(max(began + number * BATCH / rate - time.monotonic(), 0))
    elapsed = time.monotonic() - began
    return {
        "Spans a second": f"{rate * seconds / elapsed:,.0f}",
        "Share of a core": f"{(cpu_seconds(pid) - cpu_before) / elapsed:.0%}",
        f"MiB resident at each {seconds // 6} s": ", ".join(map(str, memory)),
    }


@contextlib.contextmanager
def receiving_sidecar(protocol, folder):
    """Yields the sidecar, a function that sends it a message, and its engine."""
    port = free_port()
    with contextlib.ExitStack() as stack:
        engine = stack.enter_context(Scripted(scrape_text(Rank())))
        flags = ("--engine", engine.url, f"--records.{protocol}", port)
        sidecar = stack.enter_context(sidecar_process(folder, *flags, interval="1s"))
        sidecar.until(lambda seen: seen.state == "ready")
        export = stack.enter_context(grpc.insecure_channel(f"127.0.0.1:{port}")).unary_unary(EXPORT)
        yield sidecar, export if protocol == "grpc" else lambda body: post(port, body), engine


def sidecar_row(protocol, folder):
    with receiving_sidecar(protocol, folder) as (sidecar, send, engine):
        row = flood(sidecar.process.pid, send, engine)
        seen = sidecar.until(lambda s: s("ttft_attributed_requests_total") >= RATE * SECONDS, 60)
    counts = (seen(f"ttft_{kind}_requests_total") for kind in ("attributed", "exact"))
    return {
        "Receiver": f"sidecar, {protocol}",
        **row,
        "Counted / exact": "{:,.0f} / {:,.0f}".format(*counts),
    }


def plain_row(folder):
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.plain_receiver", port]
    with running(command, folder / "plain.log") as process:
        wait_for(lambda: socket.create_connection(("127.0.0.1", port))).close()
        row = flood(process.pid, lambda body: post(port, body))
    return {"Receiver": "plain Python, http", **row, "Counted / exact": ""}


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [sidecar_row("http", folder), sidecar_row("grpc", folder), plain_row(folder)]
    table(f"{RATE * SECONDS:,} spans in batches of {BATCH}", rows)


if __name__ == "__main__":
    main()
