"""Its JSON entries as records and iterations. Only numbers are read from them."""

from collections.abc import Iterator, Mapping
from typing import Any

from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Iteration, Record, Role
from ttft_exporter.plumbing.json_lines import as_object
from ttft_exporter.sources.spans import LONGEST_SECONDS, Skipped, tensorrt_llm_record
from ttft_exporter.sources.trtllm.numbers import number_at
from ttft_exporter.sources.trtllm.steps import Steps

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


def iteration_of(*entries: Any) -> Iteration | None:
    """The last step of those that the entries tell of."""
    steps = Steps()
    steps.add(entries)
    return steps.last


def _record(entry: Mapping[str, Any], role: Role | None) -> Record | Skipped:
    timing, cache = entry["timing_metrics"], as_object(entry.get("kv_cache_metrics"))
    arrived, scheduled, first, last, received, sent, kv_start, kv_end = (
        number_at(timing, key) or 0.0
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
    reused, missed = number_at(cache, "num_reused_blocks"), number_at(cache, "num_missed_blocks")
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
