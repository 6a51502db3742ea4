# Made by `ttft generate`; changes here are lost when it runs again.
groups:
- name: ttft-counts
  interval: 300s
  rules:
  # One sample for each five minutes, so that weeks of them are quick to add up.
  - record: model:ttft_budget_requests:increase5m
    expr: 15 * sum_over_time(model:ttft_budget_requests:rate1m[5m:15s])
  - record: model:ttft_budget_breaches:increase5m
    expr: 15 * sum_over_time(model:ttft_budget_breaches:rate1m[5m:15s])
  - record: model:ttft_budget_certain_breaches:increase5m
    expr: 15 * sum_over_time(model:ttft_budget_certain_breaches:rate1m[5m:15s])
- name: ttft-error-budget
  interval: 60s
  rules:
  - record: model:ttft_budget_breaches_per_requests:ratio_rate6h
    expr: |-
      sum_over_time(model:ttft_budget_breaches:increase5m[6h])
      /
      (sum_over_time(model:ttft_budget_requests:increase5m[6h]) > 0)
  - record: model:ttft_budget_breaches_per_requests:ratio_rate2h
    expr: |-
      sum_over_time(model:ttft_budget_breaches:increase5m[2h])
      /
      (sum_over_time(model:ttft_budget_requests:increase5m[2h]) > 0)
  - record: model:ttft_budget_breaches_per_requests:ratio_rate1d
    expr: |-
      sum_over_time(model:ttft_budget_breaches:increase5m[1d])
      /
      (sum_over_time(model:ttft_budget_requests:increase5m[1d]) > 0)
  - record: model:ttft_budget_breaches_per_requests:ratio_rate3d
    expr: |-
      sum_over_time(model:ttft_budget_breaches:increase5m[3d])
      /
      (sum_over_time(model:ttft_budget_requests:increase5m[3d]) > 0)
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
  # The share, where it has been 3 times the allowed for a day, or over it for three. It takes an
  # hour of history.
  - record: model:ttft_budget_slow_burn:ratio
    expr: |-
      (
        (
          model:ttft_budget_breaches_per_requests:ratio_rate1d > 3 * model:ttft_budget_allowed_breaches:ratio
          and model:ttft_budget_breaches_per_requests:ratio_rate2h > 3 * model:ttft_budget_allowed_breaches:ratio
          and sum_over_time(model:ttft_budget_breaches:increase5m[1d]) >= 9.5
        )
        or
        (
          model:ttft_budget_breaches_per_requests:ratio_rate3d > 1 * model:ttft_budget_allowed_breaches:ratio
          and model:ttft_budget_breaches_per_requests:ratio_rate6h > 1 * model:ttft_budget_allowed_breaches:ratio
          and sum_over_time(model:ttft_budget_breaches:increase5m[3d]) >= 9.5
        )
      )
      and present_over_time(model:ttft_budget_requests:increase5m[1d] offset 1h)
  # Over the period, or over five minutes until the first count is recorded. A model that has scaled
  # to zero for the night keeps its figure.
  - record: model:ttft_error_budget_remaining:ratio
    expr: |-
      1 - (
        (
          sum_over_time(model:ttft_budget_breaches:increase5m[28d])
          /
          (sum_over_time(model:ttft_budget_requests:increase5m[28d]) > 0)
        )
        or
        (model:ttft_budget_breaches_per_requests:ratio_rate5m)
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
  # Per token, not per step: under speculative decoding a step gives several.
  - record: model:ttft_per_token_seconds:mean5m
    expr: |-
      (
        sum by (cluster, namespace, model_name, serving_role) (rate(ttft_inter_token_seconds_sum[5m]))
        /
        ((model:ttft_output_tokens:rate5m - sum by (cluster, namespace, model_name, serving_role) (rate(ttft_first_token_seconds_count[5m]))) > 0)
      ) < model:ttft_inter_token_seconds:mean5m
      or model:ttft_inter_token_seconds:mean5m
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
