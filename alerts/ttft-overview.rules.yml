# Made by `ttft generate`; changes here are lost when it runs again.
groups:
- name: ttft-counts
  interval: 300s
  rules:
  - record: model:ttft_budget_requests:increase5m
    expr: 15 * sum_over_time(model:ttft_budget_requests:rate1m[5m])
  - record: model:ttft_budget_breaches:increase5m
    expr: 15 * sum_over_time(model:ttft_budget_breaches:rate1m[5m])
  - record: model:ttft_budget_certain_breaches:increase5m
    expr: 15 * sum_over_time(model:ttft_budget_certain_breaches:rate1m[5m])
- name: ttft-error-budget
  interval: 60s
  rules:
  - record: model:ttft_budget_certain_breaches_per_requests:ratio_rate2h
    expr: |-
      sum_over_time(model:ttft_budget_certain_breaches:increase5m[2h])
      /
      (sum_over_time(model:ttft_budget_requests:increase5m[2h]) > 0)
  - record: model:ttft_budget_certain_breaches_per_requests:ratio_rate1d
    expr: |-
      sum_over_time(model:ttft_budget_certain_breaches:increase5m[1d])
      /
      (sum_over_time(model:ttft_budget_requests:increase5m[1d]) > 0)
  - record: model:ttft_budget_certain_breaches_per_requests:ratio_rate3d
    expr: |-
      sum_over_time(model:ttft_budget_certain_breaches:increase5m[3d])
      /
      (sum_over_time(model:ttft_budget_requests:increase5m[3d]) > 0)
  - record: model:ttft_error_budget_remaining:ratio
    expr: |-
      1 - (
        (
          sum_over_time(model:ttft_budget_breaches:increase5m[28d])
          /
          (sum_over_time(model:ttft_budget_requests:increase5m[28d]) > 0)
        )
        or
        (
          sum_over_time(model:ttft_budget_breaches:rate1m[5m])
          /
          (sum_over_time(model:ttft_budget_requests:rate1m[5m]) > 0)
        )
      ) / last_over_time(model:ttft_budget_allowed_breaches:ratio[1d])
- name: ttft-overview
  interval: 60s
  rules:
  - record: model:ttft_tail_requests:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role, over) (rate(ttft_tail_requests_total[5m]))
  - record: model:ttft_tail_phase_seconds:mean5m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role, over, phase) (rate(ttft_tail_phase_seconds_total[5m]))
      / ignoring (phase) group_left ()
      (model:ttft_tail_requests:rate5m > 0)
  - record: model:ttft_budget_tail_phase_seconds:mean5m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role, budget, vantage, phase) (rate(ttft_budget_tail_phase_seconds_total[5m]))
      / ignoring (phase) group_left ()
      (model:ttft_budget_tail_requests:rate5m > 0)
  - record: model:ttft_first_token_seconds:mean5m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role) (rate(ttft_first_token_seconds_sum[5m]))
      /
      (sum by (cluster, namespace, model_name, serving_role) (rate(ttft_first_token_seconds_count[5m])) > 0)
  - record: model:ttft_prompt_tokens:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role, source) (rate(ttft_prompt_tokens_total[5m]))
  - record: model:ttft_cached_tokens_per_prompt_tokens:ratio_rate5m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role) (model:ttft_prompt_tokens:rate5m{source!="computed"})
      /
      (sum by (cluster, namespace, model_name, serving_role) (model:ttft_prompt_tokens:rate5m) > 0)
  - record: model:ttft_output_tokens:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role) (rate(ttft_output_tokens_total[5m]))
  - record: model:ttft_inter_token_seconds:mean5m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role) (rate(ttft_inter_token_seconds_sum[5m]))
      /
      (sum by (cluster, namespace, model_name, serving_role) (rate(ttft_inter_token_seconds_count[5m])) > 0)
  - record: model:ttft_requests:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role, outcome) (rate(ttft_requests_total[5m]))
- name: ttft-quantiles
  interval: 60s
  rules:
  - record: model:ttft_first_token_seconds_bucket:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role, le) (rate(ttft_first_token_seconds_bucket[5m]))
  - record: model:ttft_first_token_seconds:quantile5m
    expr: histogram_quantile(0.5, model:ttft_first_token_seconds_bucket:rate5m) >= 0
    labels:
      quantile: '0.5'
  - record: model:ttft_first_token_seconds:quantile5m
    expr: histogram_quantile(0.95, model:ttft_first_token_seconds_bucket:rate5m) >= 0
    labels:
      quantile: '0.95'
  - record: model:ttft_first_token_seconds:quantile5m
    expr: histogram_quantile(0.99, model:ttft_first_token_seconds_bucket:rate5m) >= 0
    labels:
      quantile: '0.99'
