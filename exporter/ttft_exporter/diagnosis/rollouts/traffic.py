"""How the two sides' traffic differs."""

import math
from collections.abc import Callable, Mapping
from enum import StrEnum, auto
from typing import NamedTuple

from ttft_exporter.diagnosis.rollouts.intervals import measured
from ttft_exporter.diagnosis.rollouts.side import Block, Side

# Chance alone often moves five minutes of light traffic by less than these.
UNLIKE, UNLIKE_BURSTS = 1.15, 2.5
# A difference is told of if it is sure and this large: as a share, or for cache hits, in points.
NOTABLE = 0.1


class Trait(StrEnum):
    REQUESTS_PER_SECOND = auto()  # for each replica
    PROMPT_TOKENS = auto()
    PREFIX_CACHE_HIT_RATIO = auto()
    OUTPUT_TOKENS = auto()


class TraitPair(NamedTuple):
    before: float
    after: float
    differs: bool


_TRAITS: Mapping[Trait, Callable[[Block], float | None]] = {
    Trait.REQUESTS_PER_SECOND: lambda block: block.offered,
    Trait.PROMPT_TOKENS: lambda block: block.work.prompt_tokens,
    Trait.PREFIX_CACHE_HIT_RATIO: lambda block: block.work.hit_ratio,
    Trait.OUTPUT_TOKENS: lambda block: block.answer,
}


class TrafficRatio(NamedTuple):
    """What the second side was asked to do, as multiples of the first side's. 1 where unknown."""

    requests: float
    computed: float  # prompt tokens, for each request
    context: float
    answer: float
    bursts: float

    @classmethod
    def of(cls, before: Block, after: Block) -> "TrafficRatio":
        old, new = ((b.offered, b.computed, b.context, b.answer) for b in (before, after))
        ratios = [b / a if a and b else 1.0 for a, b in zip(old, new, strict=True)]
        calm, wild = before.dispersion, after.dispersion
        bursts = 1.0 if calm is None or wild is None else max(wild, 1) / max(calm, 1)
        return cls._make([*ratios, bursts])

    @property
    def is_burstier(self) -> bool:
        return self.bursts > UNLIKE_BURSTS

    @property
    def is_smoother(self) -> bool:
        return self.bursts < 1 / UNLIKE_BURSTS

    @property
    def loads(self) -> tuple[float, ...]:
        """On the API server, on prefill, on slots and on the KV cache."""
        running = self.requests * self.answer
        return self.requests, self.requests * self.computed, running, running * self.context

    @property
    def is_heavier(self) -> bool:
        return max(*self.loads, self.computed, self.context) > UNLIKE or self.is_burstier

    @property
    def is_lighter(self) -> bool:
        return min(*self.loads, self.computed, self.context) < 1 / UNLIKE or self.is_smoother

    @property
    def is_alike(self) -> bool:
        return not (self.is_heavier or self.is_lighter)

    @property
    def wait_factors(self) -> tuple[float, float]:
        """The least and the most by which this may multiply a wait, short of an overload.

        A wait for others' prompts grows with their rate and the square of their size, and by
        about as much again because the engine is free less often.
        """
        size = max(self.computed, self.context), min(self.computed, self.context)
        most = (max(self.requests, 1) * max(size[0], 1)) ** 2 * max(size[0], 1)
        least = (min(self.requests, 1) * min(size[1], 1)) ** 2 * min(size[1], 1)
        return least, most


def compare_traffic(before: Side, after: Side) -> dict[Trait, TraitPair]:
    shifts = {}
    for trait, of in _TRAITS.items():
        old, new = ([of(block) for block in side.samples] for side in (before, after))
        if old[0] is None or new[0] is None:
            continue
        change = measured(lambda a, b: None if a is None or b is None else b - a, old, new)
        scale = 1 if trait is Trait.PREFIX_CACHE_HIT_RATIO else old[0]
        is_sure = change is not None and math.prod(change[1:]) > 0
        differs = is_sure and abs(new[0] - old[0]) >= NOTABLE * scale
        ranks = (before.ranks, after.ranks) if trait is Trait.REQUESTS_PER_SECOND else (1, 1)
        shifts[trait] = TraitPair(old[0] * ranks[0], new[0] * ranks[1], differs)
    return shifts
