"""With the flag that `ttft check` prints, the count of breaches on real vLLM is exact."""

import random
import shlex

import pytest

from harness.captures import request_of
from harness.real.processes import free_port, wait_for
from harness.real.servers import ttft
from harness.rig.load import Ask, Load
from harness.rig.server import vllm_server
from harness.rig.shared import rise
from harness.simulators.otlp import flat_spans

pytestmark = pytest.mark.vllm

BUDGET, REQUESTS = 0.3, 48
COUNTS = [f"ttft_budget_{kind}breaches_total" for kind in ("certain_", "", "possible_")]
ADVICE = "ttft_bucket_advice_info"


def counted(sidecar, vllm):
    """Sends bursts whose TTFTs lie on both sides of the budget, in one of the usual buckets."""
    chance = random.Random(1)
    asks = [Ask(n // 3 * 0.5, chance.randint(125, 1500), max_tokens=2) for n in range(REQUESTS)]
    before = sidecar.until(lambda seen: seen.state == "ready", 20)
    Load(vllm.url, asks).wait()
    after = sidecar.until(
        lambda now: rise(now, before, "ttft_attributed_requests_total") >= REQUESTS
    )
    return [rise(after, before, name) for name in COUNTS], after


def test_the_flag_from_check_makes_the_count_exact(serve, save, start_sidecar, stack, tmp_path):
    config, port, collector = save(f"budgets: [{{ttft: {BUDGET}s}}]"), free_port(), serve("")
    # It keeps running while the engine restarts with other bounds.
    sidecar = start_sidecar("--config", config, "--engine", f"127.0.0.1:{port}", interval="1s")
    with vllm_server(port, tmp_path / "usual.log", ["--max-num-seqs", "4"]) as vllm:
        said = ttft("check", "--config", config, "--engine", vllm.url).stdout
        (certain, estimate, possible), seen = counted(sidecar, vllm)
    (flag,) = (line.strip() for line in said.splitlines() if "--custom-histogram-buckets" in line)
    print(f"\nusual buckets: {certain:g} certain, {estimate:g} estimated, {possible:g} possible")
    assert certain <= estimate <= possible
    assert [text.endswith(flag) for text in seen.by(ADVICE, "advice")] == [True]

    # The spans are the truth. They go to a collector, and the sidecar sees none.
    flags = [*shlex.split(flag), "--max-num-seqs", "4"]
    flags += ["--otlp-traces-endpoint", f"{collector.url}/v1/traces"]
    env = {"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf"}
    vllm = stack.enter_context(vllm_server(port, tmp_path / "vllm.log", flags, env))
    counts, seen = counted(sidecar, vllm)

    def ttfts():
        spans = [span for batch in list(collector.seen) for span in flat_spans(batch.body)]
        times = [request_of(span).ttft for span in spans if span["name"] == "llm_request"]
        return times if len(times) == REQUESTS else None

    truth = sum(seconds > BUDGET for seconds in wait_for(ttfts, 20, "the spans"))
    print(f"with the flag: {counts} of {REQUESTS}; the spans say {truth}")
    assert 0 < truth < REQUESTS
    assert counts == [truth] * 3
    assert not seen.by(ADVICE, "advice")
    assert (
        seen("ttft_budget_requests_total") == seen("ttft_attributed_requests_total") == 2 * REQUESTS
    )
    again = ttft("check", "--config", config, "--engine", vllm.url).stdout
    assert "--custom-histogram-buckets" not in again
    assert "breaches are exact" in again
