"""What a step would cost on a GPU.

The proportions are the medians of four public runs of vLLM on GPUs, with models of 8B to 32B: the
constant equalled 166 to 314 prompt tokens, and 45,000 to 140,000 tokens of context doubled it.
"""

import math
import random

STEP_SECONDS = 0.020
PROMPT_TOKEN_SECONDS = 0.0001
CONTEXT_TOKEN_SECONDS = 0.00000018
SPREAD = 0.05
# In those runs a whole second strayed about as far as one step, so a slow spell lasts.
MEMORY = 0.95


class StepCost:
    def __init__(self, seed, speed=1.0):
        self.speed = speed
        self._chance, self._stray = random.Random(seed), 0.0

    def of_next(self, prompt_tokens, context_tokens):
        fresh = self._chance.gauss(0, SPREAD * math.sqrt(1 - MEMORY**2))
        self._stray = MEMORY * self._stray + fresh
        usual = STEP_SECONDS + PROMPT_TOKEN_SECONDS * prompt_tokens
        usual += CONTEXT_TOKEN_SECONDS * context_tokens
        return usual * math.exp(self._stray) / self.speed
