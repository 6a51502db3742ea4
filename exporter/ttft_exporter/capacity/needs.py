"""What keeps the model from describing an engine, as far as one scrape shows."""

from collections.abc import Iterator, Sequence

from ttft_exporter.accounting.ticks import hidden_hardware
from ttft_exporter.model.readings import Count, Role, Series, Timer


def lacking(ranks: Sequence[Series]) -> Iterator[str]:
    """Each rules out an estimate. `ranks` are the series of one pool."""
    if ranks[0].role is not Role.BOTH:
        yield "the model cannot describe separate prefill and decode pools"
    yield from (f"the model cannot describe {h}" for h in {*map(hidden_hardware, ranks)} if h)
    if not any(s.running is not None and s.waiting is not None for s in ranks):
        yield "it needs the gauges of running and waiting requests"
    # Some engines show a counter only from its first request on.
    if any(series.observed(Timer.DURATION) for series in ranks):
        counts = {count for series in ranks for count in series.counts}
        if not counts & {Count.COMPUTED, Count.PROMPT_TOKENS}:
            yield "it needs the count of prompt tokens"
        if Count.OUTPUT_TOKENS not in counts and not any(
            s.observed(Timer.INTER_TOKEN) for s in ranks
        ):
            yield "it needs the count of output tokens"


def assumed(ranks: Sequence[Series], *, are_slots_given: bool) -> Iterator[str]:
    if not (are_slots_given or any(series.slots for series in ranks)):
        yield (
            "the engine does not state its limit on running requests, so headroom assumes the "
            "usual one until that is reached; set `slots` in the config"
        )
    if all(series.kv_usage is None and not series.kv_tokens for series in ranks):
        yield "the KV cache's size and usage are not known, so headroom assumes that it is enough"
