"""Compares a long prompt's first token without the prefix cache and with it."""

import random
from dataclasses import dataclass

from ttft_exporter.model.phases import Phase
from ttft_exporter.probe.prober import QUESTION, Prober, Result, fresh_prompt

# Over the 1,024 tokens from which hosted APIs cache, and within a context of 2,048.
PROMPT_WORDS = 1300
_WORDS = ("time", "day", "way", "hand", "part", "place", "work", "week", "case", "point", "fact")


@dataclass(frozen=True, slots=True)
class Comparison:
    uncached: Result
    cached: Result

    @property
    def has_prefill(self) -> bool:
        return Phase.PREFILL in self.uncached.phases and Phase.PREFILL in self.cached.phases


def compare_cache(prober: Prober) -> Comparison:
    """The two prompts differ at the end, so that no response cache answers the second."""
    prefix = fresh_prompt(" ".join(random.choices(_WORDS, k=PROMPT_WORDS)))
    uncached = prober.run(f"{prefix}\nFirst. {QUESTION}")
    cached = prober.run(f"{prefix}\nSecond. {QUESTION}") if uncached.has_token else uncached
    return Comparison(uncached, cached)
