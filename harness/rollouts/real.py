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


BEFORE = "before"
VARIANTS = {
    BEFORE: Variant(),
    "A GPU 25% slower": Variant(speed=1 / 1.25),
    "40% more traffic": Variant(rate=3.5),
    "40% longer prompts": Variant(prompt=1400),
    "Nothing": Variant(),
}


def record_variants(folder, variants=VARIANTS, seconds=300):
    """Yields the name and the recording of each."""
    with vllm_server(free_port(), folder / "vllm.log") as vllm:
        Load(vllm.url, [Ask(0, max_tokens=2)]).wait()  # a first request loads modules
        for seed, (name, (speed, rate, prompt)) in enumerate(variants.items()):
            vllm.set_speed(speed)
            asks = at_random(rate, seconds, seed=seed, prompt_tokens=prompt, max_tokens=100)
            load, out = Load(vllm.url, asks), folder / f"{seed}.jsonl.gz"
            command = [TTFT, "record", vllm.url, "--out", out, "--duration", f"{seconds}s"]
            subprocess.run(command, check=True, capture_output=True)
            load.wait()
            yield name, out
