# Made by `ttft generate`; changes here are lost when it runs again.
groups:
- name: ttft-dashboards
  interval: 60s
  rules:
  - record: fleet:ttft_exporter_build_info:count
    expr: count by (cluster, namespace) (ttft_exporter_build_info)
  - record: model:ttft_engine_ready_timestamp_seconds:max
    expr: |-
      max by (cluster, namespace, model_name) (
        ttft_engine_info
        * ignoring (model_name, serving_role, engine) group_left () ttft_engine_ready_timestamp_seconds
      )
  - record: model:ttft_budget_per_token_seconds:min
    expr: |-
      0 * model:ttft_budget_seconds:max
      + on (cluster, namespace, budget) group_left ()
      min by (cluster, namespace, budget) (ttft_budget_per_token_seconds)
  - record: model:ttft_budget_phase_seconds:min
    expr: |-
      0 * model:ttft_budget_seconds:max
      + on (cluster, namespace, budget) group_left ()
      min by (cluster, namespace, budget) (ttft_budget_phase_seconds{phase="queue"})
    labels:
      phase: queue
  - record: model:ttft_budget_phase_seconds:min
    expr: |-
      0 * model:ttft_budget_seconds:max
      + on (cluster, namespace, budget) group_left ()
      min by (cluster, namespace, budget) (ttft_budget_phase_seconds{phase="prefill"})
    labels:
      phase: prefill
  - record: model:ttft_requests_waiting:sum
    expr: sum by (cluster, namespace, model_name, serving_role) (ttft_requests_waiting)
  - record: model:ttft_requests_running:sum
    expr: sum by (cluster, namespace, model_name, serving_role) (ttft_requests_running)
  - record: model:ttft_kv_cache_usage_ratio:max
    expr: max by (cluster, namespace, model_name, serving_role) (ttft_kv_cache_usage_ratio)
- name: ttft-dashboard-rates
  interval: 60s
  rules:
  - record: model:ttft_budget_tail_phase_seconds:increase5m
    expr: sum by (cluster, namespace, model_name, serving_role, budget, vantage, phase) (increase(ttft_budget_tail_phase_seconds_total[5m]))
  - record: model:ttft_budget_tail_requests:increase5m
    expr: sum by (cluster, namespace, model_name, serving_role, budget, vantage) (increase(ttft_budget_tail_requests_total[5m]))
  - record: model:ttft_attributed_prompt_tokens:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role) (rate(ttft_attributed_prompt_tokens_total[5m]))
  - record: model:ttft_attributed_computed_tokens:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role) (rate(ttft_attributed_computed_tokens_total[5m]))
  - record: model:ttft_prefill_by_size_seconds:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role, up_to_tokens) (rate(ttft_prefill_by_size_seconds_total[5m]))
  - record: model:ttft_prefill_by_size_requests:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role, up_to_tokens) (rate(ttft_prefill_by_size_requests_total[5m]))
  - record: model:ttft_gpu_watched_seconds:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role) (rate(ttft_gpu_watched_seconds_total[5m]))
  - record: model:ttft_gpu_slowed_seconds:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role) (rate(ttft_gpu_slowed_seconds_total[5m]))
  - record: model:ttft_inter_token_seconds_sum:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role) (rate(ttft_inter_token_seconds_sum[5m]))
  - record: model:ttft_inter_token_seconds_count:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role) (rate(ttft_inter_token_seconds_count[5m]))
  - record: model:ttft_request_duration_seconds_bucket:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role, le) (rate(ttft_request_duration_seconds_bucket[5m]))
  - record: model:ttft_probe_first_token_seconds_count:rate5m
    expr: sum by (cluster, namespace, model_name, location, probe_location) (rate(ttft_probe_first_token_seconds_count[5m]))
  - record: model:ttft_probe_phase_seconds:rate5m
    expr: sum by (cluster, namespace, model_name, location, probe_location, phase) (rate(ttft_probe_phase_seconds_total[5m]))
  - record: model:ttft_probe_requests:rate5m
    expr: sum by (cluster, namespace, model_name, location, probe_location, outcome) (rate(ttft_probe_requests_total[5m]))
