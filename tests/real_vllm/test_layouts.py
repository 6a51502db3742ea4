"""The sidecar beside vLLM's other layouts, against what the clients measured."""

from statistics import fmean

import pytest

from harness.real.processes import free_port
from harness.real.servers import ttft
from harness.rig.layouts import RANK_HEADER, data_parallel, prefill_and_decode, rust_front_end
from harness.rig.load import Ask, Load, evenly
from harness.rig.server import MODEL
from harness.rig.shared import rise

pytestmark = pytest.mark.vllm

BUDGET, TRANSFER_SECONDS = 2, 1.0
# Slow steps, so that what a busy machine adds is a small part of each phase.
SPEED, SIZES = 0.25, {"prompt_tokens": 2000, "max_tokens": 3}
ONE_SLOT = ("--max-num-seqs", "1")
FINISHED, SECONDS = "ttft_attributed_requests_total", "ttft_phase_seconds_total"


@pytest.fixture
def watch(start_sidecar):
    def watch(url, workers, asks):
        """Returns the clients' TTFTs, and the sidecar's scrapes after and before them."""
        engines = [word for worker in workers for word in ("--engine", worker.url)]
        sidecar = start_sidecar(*engines, interval="1s")
        sidecar.until(lambda seen: seen("ttft_engine_state", state="ready") == len(workers), 60)
        first = len(Load(url, evenly(8, 0.5, max_tokens=3)).wait().completed)  # these load modules
        for worker in workers:
            worker.set_speed(SPEED)
        before = sidecar.until(lambda seen: seen(FINISHED) == first * len(workers))
        load = Load(url, asks).wait()
        assert len(load.completed) == len(asks)
        after = sidecar.until(lambda now: rise(now, before, FINISHED) >= len(asks) * len(workers))
        return load.ttfts, after, before

    return watch


def mean_phases(after, before, role, requests):
    """Of the one pool with that role, which must have counted each request once."""
    pool = {"model_name": MODEL, "serving_role": role}
    assert after.by(FINISHED, "model_name").keys() == {MODEL}
    assert rise(after, before, FINISHED, **pool) == requests
    assert rise(after, before, "ttft_budget_requests_total", **pool) == requests
    assert rise(after, before, "ttft_requests_total", outcome="ok", **pool) == requests
    assert not after("ttft_requests_total", outcome="abandoned", **pool)
    shown = [p for p, seconds in after.by(SECONDS, "phase", **pool).items() if seconds is not None]
    phases = {p: rise(after, before, SECONDS, phase=p, **pool) / requests for p in shown}
    print(f"\n{role}: { {phase: round(seconds, 3) for phase, seconds in phases.items()} }")
    return phases


def check_a_burst(ttfts, after, before):
    """The first in line waited for nobody, so its TTFT is what a prefill takes."""
    phases = mean_phases(after, before, "both", len(ttfts))
    print(f"the clients: mean {fmean(ttfts):.3f} s, fastest {min(ttfts):.3f} s")
    certain, possible = (
        rise(after, before, f"ttft_budget_{kind}_breaches_total")
        for kind in ("certain", "possible")
    )

    assert phases.keys() == {"overhead", "queue", "prefill"}
    assert sum(phases.values()) == pytest.approx(fmean(ttfts), rel=0.05)
    assert phases["prefill"] == pytest.approx(min(ttfts), rel=0.2)
    # One that arrives during a step waits for it in overhead.
    waited = phases["overhead"] + phases["queue"]
    assert waited == pytest.approx(fmean(ttfts) - min(ttfts), rel=0.15)
    assert phases["queue"] > phases["overhead"]
    assert 0 < certain <= sum(seconds > BUDGET for seconds in ttfts) <= possible < len(ttfts)


def test_two_data_parallel_ranks_are_one_model_under_its_own_name(watch, stack, tmp_path):
    vllm = stack.enter_context(data_parallel(free_port(), tmp_path / "vllm.log", ONE_SLOT))
    asks = [Ask(0, headers={RANK_HEADER: rank}, **SIZES) for rank in "0000000111"]

    check_a_burst(*watch(vllm.url, [vllm], asks))


def test_the_rust_front_end_splits_as_the_python_one_does(watch, stack, tmp_path):
    vllm = stack.enter_context(rust_front_end(free_port(), tmp_path / "vllm.log", ONE_SLOT))

    check_a_burst(*watch(vllm.url, [vllm], [Ask(0, **SIZES)] * 6))
    checked = ttft("check", "--engine", vllm.url)
    assert checked.returncode == 0
    assert "--otlp-traces-endpoint" not in checked.stdout  # it would not start with that


def test_a_prefill_and_a_decode_worker_add_up_to_the_clients_wait(watch, stack, tmp_path):
    service = stack.enter_context(prefill_and_decode(tmp_path, TRANSFER_SECONDS))
    workers = [service.prefill, service.decode]
    ttfts, after, before = watch(service.url, workers, evenly(0.7, 6, **SIZES))
    prefill, decode = (mean_phases(after, before, r, len(ttfts)) for r in ("prefill", "decode"))
    print(f"the clients: mean {fmean(ttfts):.3f} s")

    assert prefill.keys() == {"overhead", "queue", "prefill"}
    assert sum([*prefill.values(), *decode.values()]) == pytest.approx(fmean(ttfts), rel=0.1)
    assert decode["kv_transfer"] == pytest.approx(TRANSFER_SECONDS, rel=0.1)
    assert prefill["prefill"] == pytest.approx(fmean(ttfts) - TRANSFER_SECONDS, rel=0.3)
    assert decode["queue"] + decode["prefill"] < TRANSFER_SECONDS / 4
