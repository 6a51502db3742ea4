"""Records real vLLM before a rollout, and after each of several."""

import subprocess
from typing import NamedTuple

from harness.real.processes import TTFT, free_port
from harness.rig.load import Ask, Load, at_random
from harness.rig.server import vllm_server


class Variant(NamedTuple):
    speed: float = 1.0
    rate: float = 2.5
    prompt: int = 1000
    answer: int = 100


VARIANTS = {
    "Before": Variant(),
    "A GPU 25% slower": Variant(speed=1 / 1.25),
    "40% more traffic": Variant(rate=3.5),
    "40% longer prompts": Variant(prompt=1400),
    "Nothing": Variant(),
}


def record_variants(folder):
    """Yields the name and the recording of each, the one before the rollout first."""
    with vllm_server(free_port(), folder / "vllm.log") as vllm:
        Load(vllm.url, [Ask(0, max_tokens=2)]).wait()  # a first request loads modules
        for seed, (name, variant) in enumerate(VARIANTS.items()):
            yield name, record_variant(vllm, variant, folder, seed)


def record_variant(vllm, variant, folder, seed, seconds=300):
    sizes = {"prompt_tokens": variant.prompt, "max_tokens": variant.answer}
    asks = at_random(variant.rate, seconds, seed=seed, **sizes)
    vllm.set_speed(variant.speed)
    load, out = Load(vllm.url, asks), folder / f"{seed}.jsonl.gz"
    try:
        command = [TTFT, "record", vllm.url, "--out", out, "--duration", f"{seconds}s"]
        subprocess.run(command, check=True, capture_output=True)
    finally:
        load.wait()
        vllm.set_speed(1)
    return out
