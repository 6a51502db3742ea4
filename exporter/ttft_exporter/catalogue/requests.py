"""An engine's requests and state."""

from ttft_exporter.catalogue.metric import ENGINE, JUDGED, MODEL, section

_define = section("TTFT and its phases")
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

_define = section("Budgets")
BUDGET_REQUESTS = _define(
    "budget_requests_total",
    "counter",
    JUDGED,
    "Requests judged against the budget: at their first token, at their record if the budget "
    "depends on prompt size, or when they are given up in a long queue.",
)
BREACHES = _define(
    "budget_breaches_total", "counter", JUDGED, "Requests over the budget: the best estimate."
)
CERTAIN_BREACHES = _define(
    "budget_certain_breaches_total",
    "counter",
    JUDGED,
    "The fewest requests that can have been over the budget.",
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
OVERRUN_MARGIN = _define(
    "budget_overrun_margin_seconds_total",
    "counter",
    (*JUDGED, "phase"),
    "How much more than ttft_budget_overrun_seconds_total the engine's buckets allow each phase's "
    "overrun to have been. Requests that have a record add nothing.",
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
BUDGET_PAGE_AT = _define(
    "budget_page_ratio", "gauge", ("budget",), "The share over budget that pages when it lasts."
)
BUDGET_PHASE = _define("budget_phase_seconds", "gauge", ("budget", "phase"), "A phase's budget.")
BUDGET_PER_TOKEN = _define(
    "budget_per_token_seconds", "gauge", ("budget",), "The budget for each later token."
)

_define = section("Prefill and the prefix cache")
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

_define = section("Decode")
DECODE_SECONDS = _define(
    "decode_seconds_total",
    "counter",
    MODEL,
    "Time from first to last token (request_decode_time_seconds).",
)
OUTPUT_TOKENS = _define(
    "output_tokens_total", "counter", MODEL, "Tokens generated (generation_tokens_total)."
)
FINISHED_OUTPUT_TOKENS = _define(
    "attributed_output_tokens_total",
    "counter",
    MODEL,
    "Tokens in the answers of finished requests (request_generation_tokens).",
)
STEPS = _define(
    "steps_total", "counter", MODEL, "Steps that the scheduler ran (iteration_tokens_total)."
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

_define = section("Traffic and backlog")
ARRIVALS = _define(
    "arrivals_total",
    "counter",
    MODEL,
    "Requests that came, whether or not they got a token. Absent if the engine does not tell.",
)
RENDER_SECONDS = _define(
    "render_seconds_total",
    "counter",
    MODEL,
    "Time that the API server took to prepare those requests: chat templates, tokenising and "
    "media (request_render_duration_seconds). It is a part of overhead.",
)
REQUESTS = _define(
    "requests_total",
    "counter",
    (*MODEL, "outcome"),
    "Requests by how they ended: ok, error, rejected, abandoned (the client left before a first "
    "token; an estimate) or aborted (it left later; a lower bound).",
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
DEFERRED = _define(
    "requests_deferred",
    "gauge",
    MODEL,
    "Those of the waiting requests that wait for something other than this engine's capacity, "
    "such as KV from another pool.",
)
DEFERRED_SECONDS = _define(
    "deferred_seconds_total", "counter", MODEL, "Their part of ttft_waiting_seconds_total."
)
BLOCKED_SECONDS = _define(
    "blocked_seconds_total",
    "counter",
    (*MODEL, "limit"),
    "Time spent waiting for this engine's capacity, by an estimate of what stopped the next "
    "request from starting: slots, kv_cache, state_pool or other.",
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

_define = section("Engine state")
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
