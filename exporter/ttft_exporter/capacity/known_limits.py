"""A scheduler's slots and KV size: as stated, as its gauges show them, or as assumed."""

import math
from typing import NamedTuple

from ttft_exporter.capacity.watched import Watched

# vLLM's defaults, by the size of the GPU. The other engines state theirs.
USUAL_SLOTS = (256, 1024)


class Slots(NamedTuple):
    limit: float
    is_assumed: bool


class KvSize(NamedTuple):
    """In tokens of context. Shared prefixes and sliding windows make it more than is stated."""

    tokens: float
    doubt: float  # the standard deviation of its logarithm


def slots_of(watched: Watched) -> Slots:
    """What was seen wins over a setting that may be out of date."""
    log = watched.log
    if log.ceiling:
        return Slots(log.ceiling, is_assumed=False)
    if log.slots and log.slots >= log.most_running:
        return Slots(log.slots, is_assumed=False)
    usual = next((n for n in USUAL_SLOTS if n >= log.most_running), 2 * log.most_running)
    return Slots(usual, is_assumed=True)


def kv_size_of(watched: Watched) -> KvSize | None:
    shown, stated = _shown_by_usage(watched), None
    if tokens := watched.log.kv_tokens:
        cached = sum(tick.cached for tick in watched.ticks)
        prompts = cached + sum(tick.computed for tick in watched.ticks if tick.computed > 0)
        stated = KvSize(tokens, 0.02 + 0.7 * cached / prompts)
    if not (shown and stated):
        return shown or stated
    apart, variance = math.log(shown.tokens / stated.tokens), shown.doubt**2 + stated.doubt**2
    if apart**2 > 9 * variance:
        return shown
    tokens = stated.tokens * math.exp(apart * stated.doubt**2 / variance)
    return KvSize(tokens, shown.doubt * stated.doubt / math.sqrt(variance))


def _shown_by_usage(watched: Watched) -> KvSize | None:
    """A running request's mean context, over the share of the cache that one holds."""
    busy = [tick for tick in watched.ticks if tick.running and tick.kv_usage > 0]
    if not (busy and watched.seen.context):
        return None
    each = sum(tick.kv_usage for tick in busy) / sum(tick.running for tick in busy)
    samples = min(sum(tick.running for tick in busy), sum(t.first_tokens for t in watched.ticks))
    return KvSize(watched.seen.context / each, 0.03 + 0.7 / math.sqrt(samples + 1))
