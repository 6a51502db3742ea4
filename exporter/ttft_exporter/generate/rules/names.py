"""The recorded series. They are public: dashboards and people's own queries read them.

`model:` series have the `group_by` labels, `model_name` and `serving_role`.
"""

# Also by `budget` and `vantage`. "Now" is between the last two scrapes.
BUDGET = "model:ttft_budget_seconds:max"
ALLOWED = "model:ttft_budget_allowed_breaches:ratio"
PAGE_AT = "model:ttft_budget_paging_breaches:ratio"
JUDGED_RATE = "model:ttft_budget_requests:rate1m"
BREACH_RATE = "model:ttft_budget_breaches:rate1m"
CERTAIN_RATE = "model:ttft_budget_certain_breaches:rate1m"
POSSIBLE_RATE = "model:ttft_budget_possible_breaches:rate1m"
JUDGED_NOW = "model:ttft_budget_requests:irate"
BREACH_NOW = "model:ttft_budget_breaches:irate"
BREACH_SHARE_NOW = "model:ttft_budget_breaches_per_requests:ratio_irate"
MISSING_NOW = "model:ttft_budget_misses_per_requests:ratio_irate"  # that, or the unserved share
RECENT_BREACHES = "model:ttft_budget_breaches:sum5m"
PAGING = "model:ttft_budget_paging:info"  # and `reason`
JUDGED_COUNT = "model:ttft_budget_requests:increase5m"
BREACH_COUNT = "model:ttft_budget_breaches:increase5m"
CERTAIN_COUNT = "model:ttft_budget_certain_breaches:increase5m"
ERROR_BUDGET_LEFT = "model:ttft_error_budget_remaining:ratio"
SLOW_SPENDING = "model:ttft_budget_slow_burn:ratio"
SLOW_RATE = "model:ttft_budget_tail_requests:rate5m"
OVERRUN = "model:ttft_budget_overrun_seconds:rate5m"  # and `phase`
OVERRUN_SHARE = "model:ttft_budget_overrun_seconds:share5m"  # and `phase`
SLOW_PHASE_MEAN = "model:ttft_budget_tail_phase_seconds:mean5m"  # and `phase`
LONG_QUEUE = "model:ttft_budget_long_queue:ratio"  # the unserved share, if the wait is too long


def breach_ratio(window: str) -> str:
    return f"model:ttft_budget_breaches_per_requests:ratio_rate{window}"


def certain_ratio(window: str) -> str:
    return f"model:ttft_budget_certain_breaches_per_requests:ratio_rate{window}"


def possible_ratio(window: str) -> str:
    return f"model:ttft_budget_possible_breaches_per_requests:ratio_rate{window}"


# Verdicts: by `budget`, `vantage`, `phase` and `basis`, and where known `cause`, `advice`, `doubt`.
VERDICTS = "model:ttft_verdict_seconds:sum"
LEADING_PHASE = "model:ttft_verdict_phase_seconds:max"
LEADING_VERDICT = "model:ttft_verdict_seconds:max"
FLEET_VERDICT = "model:ttft_budget_verdict_of_fleet:info"
PLAIN_VERDICT = "model:ttft_budget_verdict_from_counters:info"  # where no sidecar gives one
VERDICT = "model:ttft_budget_verdict:info"
GUILTY = "model:ttft_budget_guilty_phase:info"
QUEUE_CAUSE = "model:ttft_queue_cause:info"  # by `cause` alone
FLEET_CAUSE = "model:ttft_fleet_cause:info"  # by `cause` and `advice` alone

# Replicas compared. `replica:` series have the scrape's labels and `target`.
REPLICA_JUDGED = "replica:ttft_budget_requests:rate5m"
REPLICA_BREACHES = "replica:ttft_budget_breaches:rate5m"
REPLICA_WORK = "replica:ttft_work:mean2m"  # by `measure`
BLAMED_WORK = "model:ttft_work:blamed_per_peers"
WORSE_REPLICAS = "replica:ttft_budget_breaches_per_requests:above_pool5m"
BLAMED_REPLICAS = "replica:ttft_budget_breaches_per_requests:blamed5m"
REPLICA_TTFT_SECONDS = "replica:ttft_first_token_seconds_sum:rate5m"
REPLICA_FIRST_TOKENS = "replica:ttft_first_token_seconds_count:rate5m"
PEERS_TTFT_MEAN = "replica:ttft_peers_first_token_seconds:mean5m"
WORSE_SHARE = "model:ttft_worse_replicas_breaches_per_requests:ratio_rate5m"
PEER_SHARE = "model:ttft_other_replicas_breaches_per_requests:ratio_rate5m"

# Backlog and state.
FIRST_TOKEN_RATE = "model:ttft_first_token_seconds_count:rate1m"
BACKLOG = "model:ttft_backlog_requests:sum"  # less the deferred, and those in a stalled replica
BACKLOG_GROWTH = "model:ttft_backlog_requests:growth30s"
QUEUE_WAIT = "model:ttft_queue_wait_seconds:mean1m"
FIRST_TOKENS_NOW = "model:ttft_first_token_seconds_count:irate"
UNSERVED = "model:ttft_unserved_per_requests:ratio"  # and `fate`
REPLICAS = "model:ttft_replicas:count"  # and `state`
REPLICA_STATE = "replica:ttft_engine_state:info"  # the scrape's labels, `target`, model, `state`
UNSCRAPED = "replica:ttft_engine_unscraped:info"  # was ready, and its sidecar's scrapes now fail

# Capacity, in requests a second.
OFFERED = "model:ttft_arrivals:rate2m"
PEAK_OFFERED = "model:ttft_arrivals:max10m"
SERVING = "model:ttft_replicas_serving:count"
REPLICA_CAPACITY = "model:ttft_capacity_requests_per_second:avg"
LEAST_CAPACITY = "model:ttft_capacity_requests_per_second:min10m"  # of one replica
CAPACITY = "model:ttft_capacity_requests_per_second:sum"
CAPACITY_LIMIT = "model:ttft_capacity_limit:info"  # and `limit`, `advice`
HEADROOM = "model:ttft_headroom:ratio"
REPLICAS_NEEDED = "model:ttft_replicas_needed:sum"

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
PER_TOKEN_MEAN = "model:ttft_per_token_seconds:mean5m"
OUTCOME_RATE = "model:ttft_requests:rate5m"  # and `outcome`

# By `vantage` and `phase`, for the phases' own budgets.
PHASE_BUDGETS = "model:ttft_budget_phase_seconds:max"  # and `budget`
PHASE_LIMIT = "model:ttft_phase_limit_seconds:max"
PROBE_PHASE_MEAN = "model:ttft_probe_phase_seconds:mean5m"

# The gateway's vantage. These have no `serving_role`.
GATEWAY_RATE = "model:ttft_gateway_requests:rate1m"
GATEWAY_SECONDS = "model:ttft_gateway_first_token_seconds:rate1m"
GATEWAY_MEAN = "model:ttft_gateway_first_token_seconds:mean5m"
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
