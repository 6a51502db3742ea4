"""Its JSON entries as records and iterations. Only numbers are read from them."""

from collections.abc import Iterator, Mapping
from typing import Any

from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import LATEST_TIME, Iteration, Record, Role
from ttft_exporter.plumbing.json_lines import as_object
from ttft_exporter.sources.engines.tensorrt_llm import queued
from ttft_exporter.sources.spans import LONGEST_SECONDS, Skipped, tensorrt_llm_record

_MAX_DEPTH = 6
# The orchestrator's entry holds one from each worker, under these keys.
_WORKERS = {
    "ctx_perf_metrics": Role.PREFILL,
    "gen_perf_metrics": Role.DECODE,
    "ctx": Role.PREFILL,
    "gen": Role.DECODE,
    "context": Role.PREFILL,
    "generation": Role.DECODE,
}


def records_in(value: Any, role: Role | None = None, depth: int = 0) -> Iterator[Record | Skipped]:
    """However they are wrapped: releases differ, and people save them inside their own objects.

    Their times are on the engine's monotonic clock.
    """
    if depth > _MAX_DEPTH:
        return
    if isinstance(value, list):
        for item in value:
            yield from records_in(item, role, depth + 1)
    elif isinstance(value, dict):
        role = _WORKERS.get(str(as_object(value.get("worker")).get("server_kind")), role)
        if "first_scheduled_time" in as_object(value.get("timing_metrics")):
            yield _record(value, role)
            return
        for key, item in value.items():
            yield from records_in(item, _WORKERS.get(key, role), depth + 1)


def iteration_of(entry: Any) -> Iteration | None:
    if not isinstance(entry, dict):
        return None
    number, active = _number(entry, "iter"), _number(entry, "numActiveRequests")
    if number is None or active is None:
        return None
    running = max(active - (_number(entry, "numCompletedRequests") or 0), 0)
    waiting, slots = _number(entry, "numQueuedRequests"), _number(entry, "maxNumActiveRequests")
    cache = as_object(entry.get("kvCacheStats"))
    used, blocks = _number(cache, "usedNumBlocks"), _number(cache, "maxNumBlocks")
    size = _number(cache, "tokensPerBlock") or 0
    return Iteration(
        number,
        running,
        queued(waiting, running, slots),
        used / blocks if used is not None and blocks else None,
        size * (_number(cache, "reusedBlocks") or 0),
        size * (_number(cache, "missedBlocks") or 0),
    )


def _record(entry: Mapping[str, Any], role: Role | None) -> Record | Skipped:
    timing, cache = entry["timing_metrics"], as_object(entry.get("kv_cache_metrics"))
    arrived, scheduled, first, last, received, sent, kv_start, kv_end = (
        _number(timing, key) or 0.0
        for key in (
            *("arrival_time", "first_scheduled_time", "first_token_time", "last_token_time"),
            *("server_arrival_time", "server_first_token_time"),
            *("kv_cache_transfer_start", "kv_cache_transfer_end"),
        )
    )
    last = last or first
    if not 0 < arrived <= scheduled <= first <= last < arrived + LONGEST_SECONDS:
        return Skipped.INVALID
    # A context worker's transfer comes after its token, and is no part of its TTFT.
    transfer = kv_end - max(kv_start, arrived) if 0 < kv_start <= kv_end <= first else 0.0
    record = tensorrt_llm_record(
        arrived, scheduled - arrived, first - scheduled, last - arrived, transfer, role
    )
    reused, missed = _number(cache, "num_reused_blocks"), _number(cache, "num_missed_blocks")
    if reused or missed:  # both are 0 with block reuse off
        record = record._replace(cache_blocks=(reused or 0, missed or 0))
    if not arrived - LONGEST_SECONDS < received <= arrived or not received:
        return record
    # The server stamps a reply that is not streamed when it is whole, after its last token.
    overhead = arrived - received + (sent - first if first <= sent < last else 0.0)
    phases = {**record.phases, Phase.OVERHEAD: record.phases.get(Phase.OVERHEAD, 0) + overhead}
    return record._replace(
        arrived_at=received,
        ttft=record.ttft + overhead,
        duration=record.duration + overhead,
        phases=phases,
    )


def _number(entry: Mapping[str, Any], key: str) -> float | None:
    value = entry.get(key)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value < LATEST_TIME * 1e5 else None
