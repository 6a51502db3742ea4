"""An engine's own timing of a request, where it comes with the response."""

import re
from typing import Any

from ttft_exporter.model.phases import Phase
from ttft_exporter.probe.attempt import EngineTiming, TimedBy

# vLLM reports about the host's uptime for a request that was never scheduled.
MAX_MILLISECONDS = 3.6e6
_SERVER_TIMING = re.compile(r"(?:^|,)\s*(\w{1,40});dur=(\d{1,7}(?:\.\d{1,20})?)(?=\s*(?:[,;]|$))")


def from_vllm(metrics: dict[str, Any]) -> EngineTiming | None:
    """Its time_to_first_token_ms starts at scheduling, so it is prefill. Overhead is left out."""
    queue, prefill, decode = (
        _seconds(metrics.get(f"{name}_ms"))
        for name in ("queue_time", "time_to_first_token", "generation_time")
    )
    if queue is None or prefill is None:
        return None
    phases = {Phase.QUEUE: queue, Phase.PREFILL: prefill}
    return EngineTiming(phases, TimedBy.RESPONSE, decode, is_whole=False)


def from_tensorrt_llm(server_timing: str) -> EngineTiming | None:
    seconds = {name: float(ms) / 1000 for name, ms in _SERVER_TIMING.findall(server_timing)}
    # Behind an orchestrator, the context worker is the one that queues and prefills.
    worker = "ctx" if "disagg_ttft" in seconds else "server"
    queue, ttft = seconds.get(f"{worker}_queue"), seconds.get(f"{worker}_ttft")
    if queue is None or ttft is None or queue > ttft:
        return None
    phases = {Phase.QUEUE: queue, Phase.PREFILL: ttft - queue}
    if worker == "ctx":
        phases[Phase.UNATTRIBUTED] = max(seconds["disagg_ttft"] - ttft, 0.0)
        return EngineTiming(phases, TimedBy.RESPONSE)
    if transfer := min(seconds.get("server_kv_transfer", 0.0), queue):
        phases |= {Phase.QUEUE: queue - transfer, Phase.KV_TRANSFER: transfer}
    decode = max(seconds["server_e2e"] - ttft, 0.0) if "server_e2e" in seconds else None
    return EngineTiming(phases, TimedBy.RESPONSE, decode)


def _seconds(milliseconds: object) -> float | None:
    if isinstance(milliseconds, int | float) and 0 <= milliseconds <= MAX_MILLISECONDS:
        return milliseconds / 1000
    return None
