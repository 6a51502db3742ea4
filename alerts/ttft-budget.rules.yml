# Made by `ttft generate`; changes here are lost when it runs again.
groups:
- name: ttft-budget
  interval: 15s
  rules:
  - record: replica:ttft_engine_state:info
    expr: |-
      (
        ttft_engine_info
        * ignoring (model_name, serving_role, engine, state) group_left (state)
        (ttft_engine_state == 1)
      )
      or
      ((ttft_engine_state == 1) unless ignoring (model_name, serving_role, engine, state) ttft_engine_info)
  - record: model:ttft_replicas:count
    expr: count by (cluster, namespace, model_name, serving_role, state) (replica:ttft_engine_state:info)
  - record: model:ttft_first_token_seconds_count:rate1m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role) (
        rate(ttft_first_token_seconds_count[1m])
        or (irate(ttft_first_token_seconds_count[3m]) and ttft_first_token_seconds_count)
      )
  - record: replica:ttft_backlog_requests:max
    expr: |-
      (clamp_min(ttft_requests_waiting - ttft_requests_deferred, 0) or 1 * ttft_requests_waiting)
      unless ignoring (engine, state) replica:ttft_engine_state:info{state="stalled"}
  - record: model:ttft_backlog_requests:sum
    expr: sum by (cluster, namespace, model_name, serving_role) (replica:ttft_backlog_requests:max)
  - record: model:ttft_queue_wait_seconds:mean1m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role) (
        (clamp_min((
          rate(ttft_waiting_seconds_total[1m])
          or (irate(ttft_waiting_seconds_total[3m]) and ttft_waiting_seconds_total)
        ) - (
          rate(ttft_deferred_seconds_total[1m])
          or (irate(ttft_deferred_seconds_total[3m]) and ttft_deferred_seconds_total)
        ), 0) or 1 * (
          rate(ttft_waiting_seconds_total[1m])
          or (irate(ttft_waiting_seconds_total[3m]) and ttft_waiting_seconds_total)
        ))
        unless ignoring (engine, state) replica:ttft_engine_state:info{state="stalled"}
      )
      / clamp_min(model:ttft_first_token_seconds_count:rate1m, 1 / 60)
  - record: model:ttft_budget_seconds:max
    expr: |-
      max by (cluster, namespace, model_name, serving_role, budget, vantage) (
        0 * ttft_budget_requests_total
        + ignoring (target, model_name, serving_role, vantage) group_left ()
        ttft_budget_seconds
      )
  - record: model:ttft_budget_allowed_breaches:ratio
    expr: |-
      max by (cluster, namespace, model_name, serving_role, budget, vantage) (
        0 * ttft_budget_requests_total
        + ignoring (target, model_name, serving_role, vantage) group_left ()
        (1 - ttft_budget_target_ratio)
      )
  - record: model:ttft_budget_requests:rate1m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role, budget, vantage) (
        rate(ttft_budget_requests_total[1m])
        or (irate(ttft_budget_requests_total[3m]) and ttft_budget_requests_total)
      )
  - record: model:ttft_budget_breaches:rate1m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role, budget, vantage) (
        rate(ttft_budget_breaches_total[1m])
        or (irate(ttft_budget_breaches_total[3m]) and ttft_budget_breaches_total)
      )
  - record: model:ttft_budget_certain_breaches:rate1m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role, budget, vantage) (
        rate(ttft_budget_certain_breaches_total[1m])
        or (irate(ttft_budget_certain_breaches_total[3m]) and ttft_budget_certain_breaches_total)
      )
  - record: model:ttft_budget_certain_breaches_per_requests:ratio_rate1m
    expr: |-
      model:ttft_budget_certain_breaches:rate1m
      /
      (model:ttft_budget_requests:rate1m > 0)
  - record: model:ttft_budget_certain_breaches_per_requests:ratio_rate5m
    expr: |-
      sum_over_time(model:ttft_budget_certain_breaches:rate1m[5m])
      /
      (sum_over_time(model:ttft_budget_requests:rate1m[5m]) > 0)
  - record: model:ttft_budget_certain_breaches_per_requests:ratio_rate30m
    expr: |-
      sum_over_time(model:ttft_budget_certain_breaches:rate1m[30m])
      /
      (sum_over_time(model:ttft_budget_requests:rate1m[30m]) > 0)
  - record: model:ttft_budget_certain_breaches_per_requests:ratio_rate1h
    expr: |-
      sum_over_time(model:ttft_budget_certain_breaches:rate1m[1h])
      /
      (sum_over_time(model:ttft_budget_requests:rate1m[1h]) > 0)
  - record: model:ttft_budget_certain_breaches_per_requests:ratio_rate6h
    expr: |-
      sum_over_time(model:ttft_budget_certain_breaches:rate1m[6h])
      /
      (sum_over_time(model:ttft_budget_requests:rate1m[6h]) > 0)
  - record: model:ttft_attributed_requests:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role) (rate(ttft_attributed_requests_total[5m]))
  - record: model:ttft_phase_seconds:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role, phase) (rate(ttft_phase_seconds_total[5m]))
  - record: model:ttft_phase_seconds:mean5m
    expr: |-
      model:ttft_phase_seconds:rate5m
      / ignoring (phase) group_left ()
      (model:ttft_attributed_requests:rate5m > 0)
  - record: model:ttft_preemptions:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role) (rate(ttft_preemptions_total[5m]))
  - record: model:ttft_budget_tail_requests:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role, budget, vantage) (rate(ttft_budget_tail_requests_total[5m]))
  - record: model:ttft_budget_overrun_seconds:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role, budget, vantage, phase) (rate(ttft_budget_overrun_seconds_total[5m]))
  - record: model:ttft_budget_overrun_seconds:share5m
    expr: |-
      model:ttft_budget_overrun_seconds:rate5m
      / ignoring (phase) group_left ()
      (sum without (phase) (model:ttft_budget_overrun_seconds:rate5m) > 0)
  - record: model:ttft_backlog_requests_by_sign:sum
    expr: |-
      (label_replace(sum by (cluster, namespace, model_name, serving_role) (replica:ttft_backlog_requests:max and (ttft_kv_cache_usage_ratio)), "sign", "kv_known", "", ""))
      or
      (label_replace(sum by (cluster, namespace, model_name, serving_role) (replica:ttft_backlog_requests:max and (ttft_kv_cache_usage_ratio >= 0.85)), "sign", "kv_full", "", ""))
      or
      (label_replace(sum by (cluster, namespace, model_name, serving_role) (replica:ttft_backlog_requests:max and (ttft_kv_cache_usage_ratio <= 0.6)), "sign", "kv_roomy", "", ""))
      or
      (
        label_replace(sum by (cluster, namespace, model_name, serving_role) (replica:ttft_backlog_requests:max and (
          (ttft_requests_running >= max_over_time(ttft_requests_running[5m]) - 1 or ttft_requests_running >= 0.9 * max_over_time(ttft_requests_running[5m])) and ttft_requests_running > 0
          unless on (cluster, namespace, model_name, serving_role) min by (cluster, namespace, model_name, serving_role) (ttft_requests_running and replica:ttft_backlog_requests:max == 0) < max by (cluster, namespace, model_name, serving_role) (ttft_requests_running) / 2
        )), "sign", "slots_full", "", "")
      )
  - record: model:ttft_queue_cause:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role, cause) (
        label_replace((
          sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="kv_full"}[5m]) / ignoring (sign) (sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="kv_known"}[5m]) > 0) >= 0.7
          or ((model:ttft_preemptions:rate5m > 0) >= 0.05 * avg_over_time(model:ttft_first_token_seconds_count:rate1m[5m]) unless sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="kv_roomy"}[5m]) / ignoring (sign) (sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="kv_known"}[5m]) > 0) >= 0.7)
        ), "cause", "kv_cache_full", "", "")
        or on (cluster, namespace, model_name, serving_role)
        label_replace((
          model:ttft_phase_seconds:mean5m{phase="overhead"} >= 0.2
          and on (cluster, namespace, model_name, serving_role) sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="kv_known"}[5m]) > 0
          unless on (cluster, namespace, model_name, serving_role) ((model:ttft_preemptions:rate5m > 0) >= 0.05 * avg_over_time(model:ttft_first_token_seconds_count:rate1m[5m]) or present_over_time(model:ttft_replicas:count{state="stalled"}[5m]))
        ), "cause", "long_steps", "", "")
        or on (cluster, namespace, model_name, serving_role)
        label_replace((
          sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="slots_full"}[5m]) / ignoring (sign) (sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="kv_known"}[5m]) > 0) >= 0.7
          and sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="kv_roomy"}[5m]) / ignoring (sign) (sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="kv_known"}[5m]) > 0) >= 0.7
          unless on (cluster, namespace, model_name, serving_role) ((model:ttft_preemptions:rate5m > 0) >= 0.05 * avg_over_time(model:ttft_first_token_seconds_count:rate1m[5m]) or present_over_time(model:ttft_replicas:count{state="stalled"}[5m]))
        ), "cause", "slots_full", "", "")
      )
  - record: model:ttft_budget_guilty_phase:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role, budget, vantage, phase, basis) (
        label_replace(label_replace((
          model:ttft_budget_seconds:max{vantage="engine"} < on (cluster, namespace, model_name, serving_role) group_left () model:ttft_queue_wait_seconds:mean1m
          and on (cluster, namespace, model_name, serving_role) model:ttft_backlog_requests:sum > 0
          unless 2 * model:ttft_budget_tail_requests:rate5m > avg_over_time(model:ttft_budget_certain_breaches:rate1m[5m])
        ), "phase", "queue", "", ""), "basis", "backlog", "", "")
        or on (cluster, namespace, model_name, serving_role, budget, vantage)
        label_replace(topk by (cluster, namespace, model_name, serving_role, budget, vantage) (1, model:ttft_budget_overrun_seconds:share5m > 0) unless label_replace(model:ttft_budget_seconds:max, "phase", "unattributed", "", ""), "basis", "overrun", "", "")
        or on (cluster, namespace, model_name, serving_role, budget, vantage)
        label_replace((avg_over_time(model:ttft_budget_certain_breaches:rate1m[5m]) > 0 and model:ttft_budget_seconds:max{vantage="gateway"})
        * on (cluster, namespace, model_name) group_left (phase)
        (model:ttft_gateway_phase_seconds:mean5m >= ignoring (phase) group_left () 0.7 * model:ttft_gateway_first_token_seconds:mean5m), "basis", "mean", "", "")
      )
