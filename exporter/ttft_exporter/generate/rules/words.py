"""Label values in the words that alerts and dashboards show for them."""

from ttft_exporter.diagnosis.advice import Cause

# They have no verb, so that they fit an incident that has ended too.
CAUSES: dict[str, str] = {
    Cause.SLOTS_FULL: "all slots taken",
    Cause.KV_CACHE_FULL: "KV cache full",
    Cause.STATE_POOL_FULL: "state pool full",
    Cause.LONG_STEPS: "GPU overloaded",
    Cause.DECODE_STARVES_PREFILL: "longer answers",
    Cause.UNEVEN_ROUTING: "uneven routing",
    Cause.LOST_CACHE_HITS: "fewer prefix cache hits",
    Cause.LONGER_PROMPTS: "longer prompts",
    Cause.GPU_THROTTLED: "GPU throttled",
    Cause.KV_TRANSFER: "slow KV transfer",
    Cause.COLD_START: "a replica starting",
    Cause.STALL: "engine stalled",
    Cause.API_SERVER: "API server overloaded",
    Cause.SLOW_REPLICA: "a slow replica",
}
OUTCOMES = {
    "error": "end in an error",
    "rejected": "are rejected",
    "timeout": "time out",
    "aborted": "are aborted by their clients after the first token",
}
