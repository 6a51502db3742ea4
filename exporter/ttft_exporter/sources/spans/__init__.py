"""Turns an engine's trace spans into records. Only the attributes named here are ever read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto

from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Interval, Record, Role
from ttft_exporter.sources.spans.startup import STARTUP_NAMES

TTFT = "gen_ai.latency.time_to_first_token"
QUEUE = "gen_ai.latency.time_in_queue"
PREFILL = "gen_ai.latency.time_in_model_prefill"
DURATION = "gen_ai.latency.e2e"
PROMPT_TOKENS = "gen_ai.usage.prompt_tokens"
OUTPUT_TOKENS = "gen_ai.usage.completion_tokens"
TRANSFER = "gen_ai.latency.kv_cache_transfer_time"  # TensorRT-LLM only
MODEL = "gen_ai.response.model"  # vLLM V0 and SGLang
NUMBERS = frozenset({TTFT, QUEUE, PREFILL, DURATION, TRANSFER, PROMPT_TOKENS, OUTPUT_TOKENS})
# SGLang times these in spans of their own; its PREFILL attribute includes the queue.
STAGES = {
    "prefill_waiting": Phase.QUEUE,
    "prefill_forward": Phase.PREFILL,
    "decode_bootstrap": Phase.QUEUE,
    "decode_transferred": Phase.KV_TRANSFER,
    "decode_waiting": Phase.QUEUE,
}
TARGET = "ttft.target"  # a resource attribute: which of several engines sent this

REMEMBERED_SPANS = 50_000
LONGEST_SECONDS = 7 * 86400.0
# The API server times TTFT and the engine core its parts, on different clocks.
CLOCK_NOISE_SECONDS = 0.05


class Skipped(StrEnum):
    OTHER = auto()  # not a request's span
    INVALID = auto()
    DUPLICATE = auto()


Span = Record | Interval | Skipped


@dataclass(slots=True)
class Batch:
    """The spans of one resource."""

    target: str | None = None
    spans: list[Span] = field(default_factory=list)


def record_of(
    numbers: Mapping[str, float], model: str | None, start_ns: int, trace_id: str, span_id: str
) -> Record | Skipped:
    ttft, duration = numbers.get(TTFT), numbers.get(DURATION)
    if ttft is None:
        return Skipped.OTHER
    if duration is None or not (0 <= ttft <= duration + CLOCK_NOISE_SECONDS < LONGEST_SECONDS):
        return Skipped.INVALID
    phases = _phases(ttft, numbers.get(QUEUE), numbers.get(PREFILL))
    if phases is None or not 0 < start_ns < 2**64:
        return Skipped.INVALID
    record = Record(
        start_ns / 1e9,
        ttft,
        max(duration, ttft),
        phases,
        _tokens(numbers.get(PROMPT_TOKENS)),
        _tokens(numbers.get(OUTPUT_TOKENS)),
        model[:1024] if model else None,
        trace_id if len(trace_id) == 32 and trace_id.strip("0") else "",
        span_id[:16],
    )
    if TRANSFER not in numbers or Phase.QUEUE not in phases:
        return record
    split = tensorrt_llm_record(0, phases[Phase.QUEUE], phases[Phase.PREFILL], 0, numbers[TRANSFER])
    return record._replace(phases=split.phases, polled=split.polled, role=split.role)


def tensorrt_llm_record(
    at: float,
    queue: float,
    prefill: float,
    duration: float,
    transfer: float,
    role: Role | None = None,
) -> Record:
    """A generation worker schedules a request once its KV has come, and then only decodes."""
    phases = polled = {Phase.QUEUE: queue, Phase.PREFILL: prefill}
    if role is not Role.PREFILL and 0 < transfer <= queue + CLOCK_NOISE_SECONDS:
        role, transfer = Role.DECODE, min(transfer, queue)
        phases = {
            Phase.OVERHEAD: prefill,
            Phase.QUEUE: queue - transfer,
            Phase.KV_TRANSFER: transfer,
        }
    elif role is Role.DECODE:
        phases = {Phase.OVERHEAD: prefill, Phase.UNATTRIBUTED: queue}
    return Record(at, queue + prefill, duration, phases, polled=polled, role=role)


def interval_of(name: str, start_ns: int, end_ns: int, trace_id: str) -> Interval | Skipped:
    if not (name in STARTUP_NAMES or name in STAGES) or not 0 < start_ns <= end_ns < 2**64:
        return Skipped.OTHER
    return Interval(name, start_ns / 1e9, end_ns / 1e9, trace_id[:32])


class Seen:
    """Recognises a span that is sent again, among the last REMEMBERED_SPANS at least."""

    def __init__(self) -> None:
        self._newer: set[int] = set()
        self._older: set[int] = set()

    def is_repeat(self, record: Record) -> bool:
        key = hash((record.trace_id, record.span_id, record.arrived_at, record.ttft))
        if key in self._newer or key in self._older:
            return True
        if len(self._newer) >= REMEMBERED_SPANS:
            self._older, self._newer = self._newer, set()
        self._newer.add(key)
        return False


def _phases(ttft: float, queue: float | None, prefill: float | None) -> dict[Phase, float] | None:
    """None if they cannot be a request's, as when it ended before it was scheduled."""
    if queue is None or queue == -1:  # TensorRT-LLM's mark for a missing time
        return {Phase.UNATTRIBUTED: ttft}
    if prefill is None:  # V0's queue starts at arrival, so the rest is prefill
        prefill = max(ttft - queue, 0.0)
    if not (queue >= 0 and prefill >= 0 and queue + prefill <= ttft + CLOCK_NOISE_SECONDS):
        return None
    overhead = max(ttft - queue - prefill, 0.0)
    return {Phase.OVERHEAD: overhead, Phase.QUEUE: queue, Phase.PREFILL: prefill}


def _tokens(value: float | None) -> int | None:
    return int(value) if value is not None and 0 <= value < 2**31 else None
