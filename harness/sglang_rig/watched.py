"""One life of SGLang under two sidecars: its start, light traffic, and then too few slots."""

import contextlib
import time
from dataclasses import dataclass
from pathlib import Path

from harness.real.processes import free_port, get
from harness.real.servers import Scrape, sidecar_process, ttft
from harness.rig.load import evenly
from harness.rig.remedies import Outcome, explained, measured
from harness.sglang_rig.incidents import INCIDENTS, warm_up
from harness.sglang_rig.server import sglang_server

SERVICE = INCIDENTS["slots"]
LIGHT_PROMPT_TOKENS = 3000
LIGHT = evenly(1.3, 7, prompt_tokens=LIGHT_PROMPT_TOKENS, max_tokens=5)


@dataclass
class Stretch:
    outcome: Outcome
    # Each sidecar's scrapes, after it and before it.
    plain: tuple[Scrape, Scrape]  # it has the engine's address and nothing else
    exact: tuple[Scrape, Scrape]  # it gets the log and the spans


@dataclass
class Life:
    log: Path
    spans_flags: list
    start_seconds: float = 0.0
    last_scrapes: list = None  # of the two sidecars
    first_scrape: Path = None  # the engine's, before any client
    check: object = None
    light: Stretch = None
    overload: Stretch = None
    verdict: dict = None
    sidecar_log: str = ""


def watched_life(folder):
    port, spans_port = free_port(), free_port()
    spans = ["--enable-trace", "--otlp-traces-endpoint", f"127.0.0.1:{spans_port}"]
    life = Life(folder / "sglang.log", spans)
    engine = ("--engine", f"127.0.0.1:{port}")
    with contextlib.ExitStack() as stack:
        plain, exact = (
            stack.enter_context(sidecar_process(folder, *engine, *more, interval="1s"))
            for more in ((), ("--records.grpc", spans_port, "--engine.log", life.log))
        )
        plain.until(lambda seen: seen.state == "starting")
        spawned_at = time.monotonic()
        url = stack.enter_context(sglang_server(port, life.log, [*SERVICE.flags, *spans]))
        life.start_seconds = time.monotonic() - spawned_at
        life.first_scrape = folder / "first.prom"
        life.first_scrape.write_text(get(f"{url}/metrics"))
        life.check = ttft("check", *engine)
        warm_up(url)

        def booked(requests):
            name = "ttft_attributed_requests_total"
            return [s.until(lambda seen: (seen(name) or 0) >= requests, 40) for s in (plain, exact)]

        started = booked(1)
        light = measured(url, LIGHT, SERVICE.budget)
        calm = booked(1 + len(LIGHT))
        recording = folder / "incident.jsonl.gz"
        overload, life.verdict = explained(url, SERVICE.asks, SERVICE.budget, recording)
        after = booked(1 + len(LIGHT) + len(SERVICE.asks))

        life.last_scrapes, life.sidecar_log = after, plain.log + exact.log
        life.light = Stretch(light, *zip(calm, started, strict=True))
        life.overload = Stretch(overload, *zip(after, calm, strict=True))
    return life
