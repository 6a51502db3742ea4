"""Recordings of reported situations, and of real GPUs, give the right verdict."""

import pytest

from harness.captures import DATA
from harness.replays import explained

pytestmark = pytest.mark.skipif(not (DATA / "cases").exists(), reason=f"needs the cases in {DATA}")


@pytest.mark.parametrize(
    ("name", "phase", "cause"),
    [
        ("cases/modelled/dp-rank-skew", "queue", "uneven_routing"),
        ("cases/modelled/false-growth", "queue", "slots_full"),
        ("cases/modelled/false-growth-idle-first", "queue", "slots_full"),
        ("cases/modelled/frontend-cpu", "overhead", "api_server"),
        ("cases/modelled/kv-fits-one", "queue", "kv_cache_full"),
        ("cases/modelled/one-slot", "queue", "slots_full"),
        ("cases/modelled/prefill-livelock", None, "stall"),
        ("cases/modelled/sglang-state-pool", "queue", "state_pool_full"),
        ("cases/sglang/impatient", "queue", "slots_full"),
        ("cases/sglang/overload", "queue", "slots_full"),
        ("cases/tensorrt-llm/kv-bound", "queue", "kv_cache_full"),
        ("cases/tensorrt-llm/kv-bound-then-hung", None, "stall"),
        ("cases/vllm/bursts", "queue", "slots_full"),
        ("cases/vllm/compute-bound", "queue", "long_steps"),
        ("cases/vllm/dp2-overload", "queue", "slots_full"),
        ("cases/vllm/impatient", "queue", "slots_full"),
        ("cases/vllm/kv-from-idle", "queue", "kv_cache_full"),
        ("cases/vllm/kv-swings", "queue", "kv_cache_full"),
        ("cases/vllm/rust-impatient", "queue", "slots_full"),
        ("cases/vllm/slow-render", "overhead", "api_server"),
        ("gpu-runs/RTX4090_Llama-3.1-8B/as-recording", "queue", "kv_cache_full"),
        ("gpu-runs/RTXPRO6000_Llama-3.1-8B/as-recording", "queue", "slots_full"),
        ("gpu-runs/RTXPRO6000_Qwen3-30B-A3B-Instruct-2507/as-recording", "queue", "slots_full"),
        ("gpu-runs/RTXPRO6000_Qwen3-32B/as-recording", "queue", "slots_full"),
    ],
)
def test_the_phase_and_cause_are_right_and_nothing_grew(name, phase, cause):
    budget = 0.4 if name.endswith("slow-render") else 2.0

    verdict = explained(DATA / f"{name}.jsonl.gz", budget=budget)["verdict"]

    assert (verdict.get("phase"), verdict["cause"]) == (phase, cause)
    assert "grew" not in " ".join(verdict.get("evidence", ()))
    if cause == "uneven_routing":
        assert verdict["replicas"] == ["rank 0"]
