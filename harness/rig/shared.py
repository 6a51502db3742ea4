"""The one running vLLM that every live test shares, and the sidecars beside it."""

import contextlib
import shutil
from dataclasses import dataclass

from harness.captures import RIG_CAPTURES
from harness.real.processes import free_port, get, wait_for
from harness.real.servers import Scrape, Scripted, sidecar_process
from harness.rig.load import Ask, Load, evenly
from harness.rig.server import vllm_server
from harness.simulators.otlp import flat_spans

INJECTED = {"LOAD": 2.0, "WARMUP": 1.0, "FIRST_STEP": 1.0, "WAKE": 0.3}  # seconds
START_STEPS = "ttft_last_cold_start_step_seconds"


@dataclass
class Rig:
    vllm: object
    plain: object  # a sidecar with no config and no records
    exact: object  # one that gets the log and the spans, and forwards those to the collector
    collector: Scripted
    folder: object
    after_start: Scrape  # of `exact`, before any test's load could count as the usual TTFT

    def spans(self):
        return [span for seen in list(self.collector.seen) for span in flat_spans(seen.body)]

    def caught_up(self):
        """Both sidecars' scrapes, once nothing of an earlier test's requests is still to come."""
        engine = Scrape(get(f"{self.vllm.url}/metrics"))
        finished = engine("vllm:request_queue_time_seconds_count")
        wait_for(
            lambda: sum(span["name"] == "llm_request" for span in self.spans()) >= finished,
            40,
            "the spans of earlier requests",
        )
        return [
            sidecar.until(lambda seen: seen("ttft_attributed_requests_total") == finished, 40)
            for sidecar in (self.plain, self.exact)
        ]

    def settle(self, requests, before):
        """Waits until both sidecars have booked that many more requests."""
        return [
            sidecar.until(lambda now, then=then, name=name: rise(now, then, name) >= requests, 40)
            for sidecar, then, name in zip(
                (self.plain, self.exact),
                before,
                ("ttft_attributed_requests_total", "ttft_exact_requests_total"),
                strict=True,
            )
        ]


def rise(now, then, name, **labels):
    return now(name, **labels) - then(name, **labels)


@contextlib.contextmanager
def running_rig(folder):
    port, grpc_port = free_port(), free_port()
    engine = ("--engine", f"127.0.0.1:{port}")
    shutil.rmtree(RIG_CAPTURES, ignore_errors=True)
    with contextlib.ExitStack() as stack:
        collector = stack.enter_context(Scripted())
        records = ("--records.grpc", grpc_port, "--records.forward", collector.url)
        records += ("--engine.log", folder / "vllm.log")
        plain = stack.enter_context(sidecar_process(folder, *engine, interval="1s"))
        exact = stack.enter_context(sidecar_process(folder, *engine, *records, interval="1s"))
        plain.until(lambda seen: seen.state == "starting")
        flags = ["--max-num-seqs", "4", "--otlp-traces-endpoint", f"grpc://127.0.0.1:{grpc_port}"]
        delays = {f"SLEEPING_{name}_SECONDS": str(delay) for name, delay in INJECTED.items()}
        env = delays | {"VLLM_WORKER_MULTIPROC_METHOD": "spawn"}  # a start as users have it
        vllm = stack.enter_context(vllm_server(port, folder / "vllm.log", flags, env))
        for sidecar in (plain, exact):
            sidecar.until(lambda seen: seen.state == "ready")
        # The slow first step is spent here, so that no test meets it.
        Load(vllm.url, [Ask(0, max_tokens=3), *evenly(4, 2, start=2.5, max_tokens=3)]).wait()
        exact.until(lambda seen: seen("ttft_exact_requests_total") == 9, 40)
        after_start = exact.until(lambda seen: "weights" in seen.by(START_STEPS, "step"))
        yield Rig(vllm, plain, exact, collector, folder, after_start)
