"""The recorded series. They are public: dashboards and people's own queries read them.

`model:` series have the `group_by` labels, `model_name` and `serving_role`.
"""

# Also by `budget` and `vantage`.
BUDGET = "model:ttft_budget_seconds:max"
ALLOWED = "model:ttft_budget_allowed_breaches:ratio"
JUDGED_RATE = "model:ttft_budget_requests:rate1m"
BREACH_RATE = "model:ttft_budget_breaches:rate1m"
CERTAIN_RATE = "model:ttft_budget_certain_breaches:rate1m"
JUDGED_COUNT = "model:ttft_budget_requests:increase5m"
BREACH_COUNT = "model:ttft_budget_breaches:increase5m"
CERTAIN_COUNT = "model:ttft_budget_certain_breaches:increase5m"
ERROR_BUDGET_LEFT = "model:ttft_error_budget_remaining:ratio"
SLOW_RATE = "model:ttft_budget_tail_requests:rate5m"
OVERRUN = "model:ttft_budget_overrun_seconds:rate5m"  # and `phase`
OVERRUN_SHARE = "model:ttft_budget_overrun_seconds:share5m"  # and `phase`
SLOW_PHASE_MEAN = "model:ttft_budget_tail_phase_seconds:mean5m"  # and `phase`
LONG_QUEUE = "model:ttft_budget_long_queue:info"  # a backlog that alone breaks the budget
GUILTY = "model:ttft_budget_guilty_phase:info"  # and `phase`, `basis`


def certain_ratio(window: str) -> str:
    """For 1m, 5m, 30m, 1h, 2h, 6h, 1d and 3d."""
    return f"model:ttft_budget_certain_breaches_per_requests:ratio_rate{window}"


# Backlog and state.
FIRST_TOKEN_RATE = "model:ttft_first_token_seconds_count:rate1m"
BACKLOG = "model:ttft_backlog_requests:sum"  # less the deferred, and those in a stalled replica
QUEUE_WAIT = "model:ttft_queue_wait_seconds:mean1m"
BACKLOG_BY_SIGN = "model:ttft_backlog_requests_by_sign:sum"  # and `sign`
QUEUE_CAUSE = "model:ttft_queue_cause:info"  # and `cause`
REPLICAS = "model:ttft_replicas:count"  # and `state`
REPLICA_STATE = "replica:ttft_engine_state:info"  # the scrape's labels, `target`, model, `state`
UNSCRAPED = "replica:ttft_engine_unscraped:info"  # was ready, and its sidecar's scrapes now fail
REPLICA_BACKLOG = "replica:ttft_backlog_requests:max"

# The split, the tail and traffic, over 5 minutes.
ATTRIBUTED_RATE = "model:ttft_attributed_requests:rate5m"
PHASE_RATE = "model:ttft_phase_seconds:rate5m"  # and `phase`
PHASE_MEAN = "model:ttft_phase_seconds:mean5m"  # and `phase`
PREEMPTION_RATE = "model:ttft_preemptions:rate5m"
TAIL_RATE = "model:ttft_tail_requests:rate5m"  # and `over`
TAIL_PHASE_MEAN = "model:ttft_tail_phase_seconds:mean5m"  # and `over`, `phase`
TTFT_BUCKETS = "model:ttft_first_token_seconds_bucket:rate5m"  # and `le`
TTFT_QUANTILE = "model:ttft_first_token_seconds:quantile5m"  # and `quantile`: 0.5, 0.95, 0.99
TTFT_MEAN = "model:ttft_first_token_seconds:mean5m"
PROMPT_TOKEN_RATE = "model:ttft_prompt_tokens:rate5m"  # and `source`
HIT_RATIO = "model:ttft_cached_tokens_per_prompt_tokens:ratio_rate5m"
OUTPUT_TOKEN_RATE = "model:ttft_output_tokens:rate5m"
INTER_TOKEN_MEAN = "model:ttft_inter_token_seconds:mean5m"
OUTCOME_RATE = "model:ttft_requests:rate5m"  # and `outcome`

# The gateway's vantage. These have no `serving_role`.
GATEWAY_RATE = "model:ttft_gateway_requests:rate1m"
GATEWAY_SECONDS = "model:ttft_gateway_first_token_seconds:rate1m"
GATEWAY_MEAN = "model:ttft_gateway_first_token_seconds:mean5m"
GATEWAY_BUDGET = "model:ttft_gateway_budget_seconds:max"  # and `budget`
GATEWAY_ALLOWED = "model:ttft_gateway_allowed_breaches:ratio"  # and `budget`
GATEWAY_BOUNDS = "model:ttft_gateway_bound_seconds:info"  # and `le`
GATEWAY_COVERAGE = "model:ttft_gateway_requests_per_engine_requests:ratio_rate5m"
GATEWAY_COLD = "model:ttft_gateway_no_ready_replica:info"
GATEWAY_PHASE_RATE = "model:ttft_gateway_phase_seconds:rate1m"  # and `phase`
GATEWAY_PHASE_MEAN = "model:ttft_gateway_phase_seconds:mean5m"  # `phase`: gateway, cold_start
COLD_REQUEST_RATE = "model:ttft_gateway_cold_start_requests:rate1m"
COLD_START_SHARE = "model:ttft_gateway_cold_start_requests_per_requests:ratio_rate1h"

# From kube-state-metrics.
POD_START_STEP = "replica:ttft_pod_start_step_seconds:max"  # scheduling, init, image_pull, engine
WORKLOAD = "workload:ttft_engine:info"  # `namespace`, `workload` and the model that it served
WANTED = "model:ttft_replicas_wanted:sum"
