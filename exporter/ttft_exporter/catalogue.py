"""Every exported metric. The exporter, the generators and the reference take names from here."""

from dataclasses import dataclass
from typing import Literal

ENGINE = ("target",)
MODEL = ("target", "model_name", "serving_role")
JUDGED = (*MODEL, "budget", "vantage")

Kind = Literal["counter", "gauge", "histogram"]


@dataclass(frozen=True, slots=True)
class Metric:
    name: str
    kind: Kind
    labels: tuple[str, ...]
    help: str

    def __str__(self) -> str:
        return self.name


SECTIONS: dict[str, list[Metric]] = {}


def _section(title: str) -> None:
    SECTIONS[title] = []


def _define(name: str, kind: Kind, labels: tuple[str, ...], help_text: str) -> Metric:
    metric = Metric(f"ttft_{name}", kind, labels, help_text)
    SECTIONS[next(reversed(SECTIONS))].append(metric)
    return metric


_section("TTFT and its phases")
FIRST_TOKEN = _define(
    "first_token_seconds",
    "histogram",
    MODEL,
    "TTFT, at the first token. Count and sum are the engine's (time_to_first_token_seconds); "
    "buckets between the engine's own bounds are estimates.",
)
PHASE_SECONDS = _define(
    "phase_seconds_total",
    "counter",
    (*MODEL, "phase"),
    "Time that finished requests spent in each phase. The phases add up to their TTFT: the "
    "engine's e2e_request_latency_seconds less its request_decode_time_seconds.",
)
ATTRIBUTED = _define(
    "attributed_requests_total", "counter", MODEL, "The requests in ttft_phase_seconds_total."
)
EXACT = _define(
    "exact_requests_total",
    "counter",
    MODEL,
    "Attributed requests whose own record came. Their place in the tail is exact; for the rest "
    "it is an estimate.",
)
TAIL_PHASE_SECONDS = _define(
    "tail_phase_seconds_total",
    "counter",
    (*MODEL, "over", "phase"),
    "Time in each phase of finished requests with a TTFT above `over` seconds. An estimate "
    "without records.",
)
TAIL_REQUESTS = _define(
    "tail_requests_total",
    "counter",
    (*MODEL, "over"),
    "The requests in ttft_tail_phase_seconds_total.",
)
PHASE_DURATION = _define(
    "phase_duration_seconds",
    "histogram",
    (*MODEL, "phase"),
    "Each phase of each request that has a record.",
)

_section("Budgets")
BUDGET_REQUESTS = _define(
    "budget_requests_total",
    "counter",
    JUDGED,
    "Requests judged against the budget: at their first token, or at their record if the budget "
    "depends on prompt size.",
)
BREACHES = _define(
    "budget_breaches_total", "counter", JUDGED, "Requests over the budget: the best estimate."
)
CERTAIN_BREACHES = _define(
    "budget_certain_breaches_total",
    "counter",
    JUDGED,
    "The fewest requests that can have been over the budget. Page on this.",
)
POSSIBLE_BREACHES = _define(
    "budget_possible_breaches_total",
    "counter",
    JUDGED,
    "The most requests that can have been over the budget.",
)
OVERRUN = _define(
    "budget_overrun_seconds_total",
    "counter",
    (*JUDGED, "phase"),
    "For finished requests over the budget, each phase's time beyond its own budget. The phase "
    "that rises fastest is guilty. An estimate without records.",
)
SLOW_PHASE_SECONDS = _define(
    "budget_tail_phase_seconds_total",
    "counter",
    (*JUDGED, "phase"),
    "Whole time in each phase of finished requests over the budget. An estimate without records.",
)
SLOW_REQUESTS = _define(
    "budget_tail_requests_total",
    "counter",
    JUDGED,
    "The requests in ttft_budget_tail_phase_seconds_total.",
)
BUDGET = _define("budget_seconds", "gauge", ("budget",), "The TTFT budget.")
BUDGET_TARGET = _define(
    "budget_target_ratio", "gauge", ("budget",), "The share of requests that must meet the budget."
)
BUDGET_PHASE = _define("budget_phase_seconds", "gauge", ("budget", "phase"), "A phase's budget.")
BUDGET_PER_TOKEN = _define(
    "budget_per_token_seconds", "gauge", ("budget",), "The budget for each later token."
)

_section("Prefill and the prefix cache")
PROMPT_TOKENS = _define(
    "prompt_tokens_total",
    "counter",
    (*MODEL, "source"),
    "Prompt tokens by where their KV came from: computed, local_cache or external_cache. From "
    "prompt_tokens_by_source_total; before vLLM 0.16, estimated from the cache's look-ups.",
)
FINISHED_PROMPT_TOKENS = _define(
    "attributed_prompt_tokens_total",
    "counter",
    MODEL,
    "Prompt tokens of finished requests (request_prompt_tokens).",
)
FINISHED_COMPUTED_TOKENS = _define(
    "attributed_computed_tokens_total",
    "counter",
    MODEL,
    "Those of them that no cache held (request_prefill_kv_computed_tokens).",
)
SIZED_SECONDS = _define(
    "prefill_by_size_seconds_total",
    "counter",
    (*MODEL, "up_to_tokens"),
    "Prefill time by prompt size, from records. Each request is in one size only.",
)
SIZED_REQUESTS = _define(
    "prefill_by_size_requests_total",
    "counter",
    (*MODEL, "up_to_tokens"),
    "The requests in ttft_prefill_by_size_seconds_total.",
)
SIZED_TOKENS = _define(
    "prefill_by_size_tokens_total",
    "counter",
    (*MODEL, "up_to_tokens"),
    "The prompt tokens of those requests.",
)

_section("Decode")
DECODE_SECONDS = _define(
    "decode_seconds_total",
    "counter",
    MODEL,
    "Time from first to last token (request_decode_time_seconds).",
)
OUTPUT_TOKENS = _define(
    "output_tokens_total", "counter", MODEL, "Tokens generated (generation_tokens_total)."
)
INTER_TOKEN = _define(
    "inter_token_seconds",
    "histogram",
    MODEL,
    "The gap between two outputs of a request (inter_token_latency_seconds). Buckets between the "
    "engine's own bounds are estimates.",
)
REQUEST_DURATION = _define(
    "request_duration_seconds",
    "histogram",
    MODEL,
    "Arrival to last token (e2e_request_latency_seconds). Buckets between the engine's own bounds "
    "are estimates.",
)

_section("Traffic and backlog")
REQUESTS = _define(
    "requests_total",
    "counter",
    (*MODEL, "outcome"),
    "Requests by how they ended: ok, aborted, error or rejected. Aborted is a lower bound: a "
    "client that leaves while queued leaves no trace.",
)
WAITING = _define("requests_waiting", "gauge", MODEL, "Requests in the queue at the last poll.")
RUNNING = _define("requests_running", "gauge", MODEL, "Requests in the batch at the last poll.")
WAITING_SECONDS = _define(
    "waiting_seconds_total",
    "counter",
    MODEL,
    "Time spent in the queue, as it passes: the waiting gauge summed over polls. It includes "
    "clients that give up.",
)
LONGEST_WAIT = _define(
    "longest_wait_seconds",
    "gauge",
    MODEL,
    "An estimate of how long the oldest queued request has waited.",
)
KV_USAGE = _define(
    "kv_cache_usage_ratio",
    "gauge",
    MODEL,
    "The share of KV blocks in use, on the fullest rank (kv_cache_usage_perc).",
)
PREEMPTIONS = _define(
    "preemptions_total",
    "counter",
    MODEL,
    "Times that a running request was put back for want of KV blocks (num_preemptions_total).",
)

_section("Engine state and cold starts")
STATE = _define(
    "engine_state",
    "gauge",
    (*ENGINE, "state"),
    "1 for the present one of starting, ready, stalled, sleeping, down and unreadable.",
)
ENGINE_INFO = _define(
    "engine_info",
    "gauge",
    (*MODEL, "engine"),
    "1 for each model that the target serves, or last served. Joins a target's series to a model.",
)
COLD_STARTS = _define("cold_starts_total", "counter", ENGINE, "Starts seen and timed.")
COLD_START_SECONDS = _define(
    "cold_start_seconds_total",
    "counter",
    ENGINE,
    "Their time, from the engine's process start to its first answer.",
)
LAST_COLD_START = _define("last_cold_start_seconds", "gauge", ENGINE, "The last start's time.")
LAST_COLD_START_ESTIMATED = _define(
    "last_cold_start_estimated",
    "gauge",
    ENGINE,
    "1 if that is an estimate, as when it is timed from the first refused poll.",
)
READY_AT = _define(
    "engine_ready_timestamp_seconds", "gauge", ENGINE, "When the last start that was seen ended."
)

_section("The sidecar itself")
BUILD_INFO = _define("exporter_build_info", "gauge", ("version",), "Always 1.")
POLLS = _define(
    "exporter_polls_total", "counter", (*ENGINE, "result"), "Polls of the engine: ok or failed."
)
POLL_DURATION = _define(
    "exporter_poll_duration_seconds", "gauge", ENGINE, "How long the last poll took."
)
LAST_READ = _define(
    "exporter_last_read_timestamp_seconds", "gauge", ENGINE, "When a poll last gave a reading."
)
DISCARDED = _define(
    "exporter_discarded_requests_total",
    "counter",
    (*MODEL, "reason"),
    "Finished requests left out of the split because the engine's sums were torn or poisoned.",
)
SPANS = _define(
    "exporter_spans_total",
    "counter",
    ("result",),
    "Spans received: matched to a polled request, unmatched, duplicate, invalid, other (not a "
    "request's), unassigned (to any engine) or dropped (too many at once).",
)
SPAN_BATCHES = _define(
    "exporter_span_batches_total",
    "counter",
    ("result",),
    "OTLP requests: accepted, malformed, too_large or unsupported.",
)
FORWARDED = _define(
    "exporter_forwarded_batches_total",
    "counter",
    ("result",),
    "OTLP requests for the collector: sent or dropped.",
)
