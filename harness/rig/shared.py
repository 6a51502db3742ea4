"""The one running vLLM that every live test shares, and the sidecars beside it."""

import contextlib
import shutil
from dataclasses import dataclass

from harness.captures import RIG_CAPTURES
from harness.real.processes import free_port, get
from harness.real.programs import missing
from harness.real.servers import Scrape, Scripted, sidecar_process
from harness.rig.load import Ask, Load, evenly
from harness.rig.server import VLLM, vllm_server
from harness.simulators.otlp import flat_spans

INJECTED = {"LOAD": 2.0, "WARMUP": 1.0, "FIRST_STEP": 1.0, "WAKE": 0.3}  # seconds


@dataclass
class Rig:
    vllm: object
    plain: object  # a sidecar with no config and no records
    exact: object  # one that gets the log and the spans, and forwards those to the collector
    collector: Scripted
    folder: object

    def spans(self):
        return [span for seen in list(self.collector.seen) for span in flat_spans(seen.body)]

    def caught_up(self):
        """The plain sidecar, once it has polled every request that the engine has finished."""
        engine = Scrape(get(f"{self.vllm.url}/metrics"))
        finished = engine("vllm:request_queue_time_seconds_count")
        return self.plain.until(lambda seen: seen("ttft_attributed_requests_total") == finished)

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
    if not VLLM.exists():
        missing("the real-vLLM rig", "run `make test-vllm`")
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
        vllm = stack.enter_context(vllm_server(port, folder / "vllm.log", flags, delays))
        for sidecar in (plain, exact):
            sidecar.until(lambda seen: seen.state == "ready")
        # The slow first step is spent here, so that no test meets it.
        Load(vllm.url, [Ask(0, max_tokens=3), *evenly(4, 2, start=2.5, max_tokens=3)]).wait()
        exact.until(lambda seen: seen("ttft_exact_requests_total") == 9, 40)
        yield Rig(vllm, plain, exact, collector, folder)
