"""What a step would cost on a GPU.

The usual proportions are the medians of four public runs of vLLM on GPUs, with models of 8B to 32B:
the constant equalled 166 to 314 prompt tokens, and 45,000 to 140,000 tokens of context doubled it.
"""

import math
import random
from typing import NamedTuple

STEP_SECONDS = 0.020
PROMPT_TOKEN_SECONDS = 0.0001
CONTEXT_TOKEN_SECONDS = 0.00000018
SPREAD = 0.05
# In those runs a whole second strayed about as far as one step, so a slow spell lasts.
MEMORY = 0.95
PADDED_TO = 8  # requests, as in a captured CUDA graph


class Gpu(NamedTuple):
    """The last three bend the sum into a form that the product's model does not have."""

    step: float = STEP_SECONDS
    prompt_token: float = PROMPT_TOKEN_SECONDS
    context_token: float = CONTEXT_TOKEN_SECONDS
    request: float = 0.0
    attention: float = 0.0  # what each earlier token adds to a prompt token's cost, as a share
    overlap: float = 1.0  # above 1, reading memory and computing partly hide each other

    def seconds(self, chunks, context_tokens, requests):
        """`chunks`: of each prompt, the tokens to compute and how many come before them."""
        reading = self.step + self.context_token * context_tokens
        reading += self.request * PADDED_TO * math.ceil(requests / PADDED_TO)
        tokens = sum(size * (1 + self.attention * (before + size / 2)) for size, before in chunks)
        computing = self.prompt_token * tokens
        return (reading**self.overlap + computing**self.overlap) ** (1 / self.overlap)


class StepCost:
    def __init__(self, seed, gpu=None, speed=1.0):
        self.speed, self._gpu = speed, gpu or Gpu()
        self._chance, self._stray = random.Random(seed), 0.0

    def of_next(self, chunks, context_tokens, requests):
        fresh = self._chance.gauss(0, SPREAD * math.sqrt(1 - MEMORY**2))
        self._stray = MEMORY * self._stray + fresh
        usual = self._gpu.seconds(chunks, context_tokens, requests)
        return usual * math.exp(self._stray) / self.speed
