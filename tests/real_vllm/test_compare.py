"""`ttft compare` on recordings of real vLLM."""

import json

import pytest

from harness.real.servers import ttft
from harness.rollouts.real import Variant, record_variant

pytestmark = pytest.mark.vllm


def test_a_slower_gpu_is_worse_and_longer_prompts_are_not(rig, tmp_path):
    usual = Variant(rate=2, prompt=800, answer=10)  # the rig has four slots
    variants = usual, usual._replace(speed=0.6), usual._replace(prompt=1200)
    before, *others = (
        record_variant(rig.vllm, variant, tmp_path, seed, seconds=25)
        for seed, variant in enumerate(variants)
    )
    slower, longer = (
        json.loads(ttft("compare", before, after, "--json").stdout)["models"][0] for after in others
    )

    assert (slower["result"], slower["phase"]) == ("worse", "prefill")
    assert longer["after"]["ttft_mean"] > 1.2 * longer["before"]["ttft_mean"]
    assert longer["result"] in ("same", "undecided")
    assert longer["traffic_differs"] == ["prompt_tokens"]
