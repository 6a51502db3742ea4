# Made by `ttft generate`; changes here are lost when it runs again.
groups:
- name: ttft-standings
  interval: 15s
  rules:
  # The share of requests over budget, as a multiple of what the target allows.
  - record: model:ttft_budget_burn:ratio_rate5m
    expr: model:ttft_budget_breaches_per_requests:ratio_rate5m / model:ttft_budget_allowed_breaches:ratio
  # Its sum over any stretch of time is above 0 if the target was missed in it.
  - record: model:ttft_budget_excess_breaches:rate1m
    expr: model:ttft_budget_breaches:rate1m - model:ttft_budget_allowed_breaches:ratio * model:ttft_budget_requests:rate1m
  # The whole part is the verdict. The rest puts the faster burn first, or else the busier model.
  - record: model:ttft_budget_standing:rank
    expr: |-
      (
        0 * (model:ttft_budget_burn:ratio_rate5m > 1 + 1e-9) + 6
        or 0 * (model:ttft_budget_long_queue:ratio and on (cluster, namespace, model_name, serving_role, budget, vantage) model:ttft_budget_guilty_phase:info{basis="backlog"}) + 7
        or 0 * (model:ttft_budget_burn:ratio_rate5m and on (cluster, namespace, model_name, serving_role) ALERTS{alertname="TTFTHeadroomLow", alertstate="firing"}) + 3
        or 0 * (model:ttft_budget_burn:ratio_rate5m) + 1
        or 0 * (model:ttft_budget_seconds:max) + 0
      )
      + (1 - 1 / (1 + model:ttft_budget_burn:ratio_rate5m + 1e-9 * model:ttft_budget_requests:rate1m)
        or 0 * model:ttft_budget_seconds:max)
  # The advice that the page gives, chosen in the same order.
  - record: model:ttft_budget_action:info
    expr: |-
      topk by (cluster, namespace, model_name, serving_role, budget, vantage) (1, (
        label_replace(model:ttft_budget_verdict:info{cause=""} and on (cluster, namespace, model_name, serving_role, budget, vantage) replica:ttft_budget_breaches_per_requests:blamed5m, "action", "one_replica", "", "")
        or on (cluster, namespace, model_name, serving_role, budget, vantage) label_replace(model:ttft_budget_verdict:info{advice!=""}, "action", "$1", "advice", "(.+)")
        or on (cluster, namespace, model_name, serving_role, budget, vantage) label_replace(model:ttft_budget_verdict:info{phase="queue", serving_role="decode"}, "action", "decode_queue", "", "")
        or on (cluster, namespace, model_name, serving_role, budget, vantage) label_replace(model:ttft_budget_verdict:info, "action", "$1", "phase", "(.+)")
      ))
  # That rank, with the phase, the cause and what to do.
  - record: model:ttft_standing:rank
    expr: |-
      (model:ttft_budget_standing:rank >= 6)
      * on (cluster, namespace, model_name, serving_role, budget, vantage) group_left (phase, cause, action) model:ttft_budget_action:info
      or on (cluster, namespace, model_name, serving_role, budget, vantage) label_replace(model:ttft_budget_standing:rank >= 6, "action", "unattributed", "", "")
      or on (cluster, namespace, model_name, serving_role, budget, vantage) label_replace(model:ttft_budget_standing:rank >= 3, "action", "add_headroom", "", "")
      or on (cluster, namespace, model_name, serving_role, budget, vantage) label_replace(model:ttft_budget_standing:rank, "action", "nothing", "", "")
  # A model that serves nothing breaks no budget, so these stand beside its budgets.
  - record: model:ttft_standing:rank
    expr: |-
      9 * group by (cluster, namespace, model_name) (ALERTS{alertname="TTFTNoReadyReplica", alertstate="firing"})
      or 5 * group by (cluster, namespace, model_name) (
        model:ttft_replicas_expected:count
        unless on (cluster, namespace, model_name, serving_role) (model:ttft_replicas_answering:count or model:ttft_no_replica_excused:info)
      )
    labels:
      action: find_replicas
  - record: model:ttft_standing:rank
    expr: 8 * group by (cluster, namespace, model_name) (model:ttft_replicas:count{state="stalled"})
    labels:
      action: restart
      cause: stall
  - record: model:ttft_standing:rank
    expr: |-
      4 * group by (cluster, namespace, model_name) (
        model:ttft_replicas:count{state="unreadable"}
        unless on (cluster, namespace, model_name, serving_role) model:ttft_replicas:count{state="ready"}
      )
    labels:
      action: check_metrics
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
  - record: model:ttft_attributed_output_tokens:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role) (rate(ttft_attributed_output_tokens_total[5m]))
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
