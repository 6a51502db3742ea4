# Made by `ttft generate`; changes here are lost when it runs again.
groups:
- name: ttft-gateways
  interval: 15s
  rules:
  - record: model:ttft_gateway_budget_seconds:max
    expr: |-
      topk by (cluster, namespace, model_name) (1, max by (cluster, namespace, model_name, budget) (model:ttft_budget_seconds:max{vantage="engine"})
      or on (cluster, namespace, model_name) last_over_time(model:ttft_gateway_budget_seconds:max[1h]))
      and on (cluster, namespace, model_name) (
        sum by (cluster, namespace, model_name) (label_replace((sum by (cluster, namespace, model) (litellm_llm_api_time_to_first_token_metric_count)), "model_name", "$1", "model", "(.+)"))
        or on (cluster, namespace, model_name)
        sum by (cluster, namespace, model_name) (label_replace((sum by (cluster, namespace, gen_ai_request_model) (gen_ai_server_time_to_first_token_seconds_count)), "model_name", "$1", "gen_ai_request_model", "(.+)"))
        or on (cluster, namespace, model_name)
        sum by (cluster, namespace, model_name) (label_replace((sum by (cluster, namespace, target_model_name) (llm_d_epp_request_ttft_seconds_count{streaming="true"})), "model_name", "$1", "target_model_name", "(.+)"))
        or on (cluster, namespace, model_name)
        sum by (cluster, namespace, model_name) (label_replace((sum by (cluster, namespace, model) (dynamo_frontend_time_to_first_token_seconds_count)), "model_name", "$1", "model", "(.+)"))
      )
  - record: model:ttft_gateway_allowed_breaches:ratio
    expr: |-
      (
        max by (cluster, namespace, model_name, budget) (model:ttft_budget_allowed_breaches:ratio{vantage="engine"})
        or on (cluster, namespace, model_name) last_over_time(model:ttft_gateway_allowed_breaches:ratio[1h])
      )
      and model:ttft_gateway_budget_seconds:max
  - record: model:ttft_gateway_requests:rate1m
    expr: |-
      (
        sum by (cluster, namespace, model_name) (label_replace((
          sum by (cluster, namespace, model) (
            rate(litellm_llm_api_time_to_first_token_metric_count[1m])
            or (irate(litellm_llm_api_time_to_first_token_metric_count[3m]) and litellm_llm_api_time_to_first_token_metric_count)
          )
        ), "model_name", "$1", "model", "(.+)"))
        or on (cluster, namespace, model_name)
        sum by (cluster, namespace, model_name) (label_replace((
          sum by (cluster, namespace, gen_ai_request_model) (
            rate(gen_ai_server_time_to_first_token_seconds_count[1m])
            or (irate(gen_ai_server_time_to_first_token_seconds_count[3m]) and gen_ai_server_time_to_first_token_seconds_count)
          )
        ), "model_name", "$1", "gen_ai_request_model", "(.+)"))
        or on (cluster, namespace, model_name)
        sum by (cluster, namespace, model_name) (label_replace((
          sum by (cluster, namespace, target_model_name) (
            rate(llm_d_epp_request_ttft_seconds_count{streaming="true"}[1m])
            or (irate(llm_d_epp_request_ttft_seconds_count{streaming="true"}[3m]) and llm_d_epp_request_ttft_seconds_count{streaming="true"})
          )
        ), "model_name", "$1", "target_model_name", "(.+)"))
        or on (cluster, namespace, model_name)
        sum by (cluster, namespace, model_name) (label_replace((
          sum by (cluster, namespace, model) (
            rate(dynamo_frontend_time_to_first_token_seconds_count[1m])
            or (irate(dynamo_frontend_time_to_first_token_seconds_count[3m]) and dynamo_frontend_time_to_first_token_seconds_count)
          )
        ), "model_name", "$1", "model", "(.+)"))
      )
      and on (cluster, namespace, model_name) model:ttft_gateway_budget_seconds:max
  - record: model:ttft_gateway_first_token_seconds:rate1m
    expr: |-
      (
        sum by (cluster, namespace, model_name) (label_replace((
          sum by (cluster, namespace, model) (
            rate(litellm_llm_api_time_to_first_token_metric_sum[1m])
            or (irate(litellm_llm_api_time_to_first_token_metric_sum[3m]) and litellm_llm_api_time_to_first_token_metric_sum)
          )
        ), "model_name", "$1", "model", "(.+)"))
        or on (cluster, namespace, model_name)
        sum by (cluster, namespace, model_name) (label_replace((
          sum by (cluster, namespace, gen_ai_request_model) (
            rate(gen_ai_server_time_to_first_token_seconds_sum[1m])
            or (irate(gen_ai_server_time_to_first_token_seconds_sum[3m]) and gen_ai_server_time_to_first_token_seconds_sum)
          )
        ), "model_name", "$1", "gen_ai_request_model", "(.+)"))
        or on (cluster, namespace, model_name)
        sum by (cluster, namespace, model_name) (label_replace((
          sum by (cluster, namespace, target_model_name) (
            rate(llm_d_epp_request_ttft_seconds_sum{streaming="true"}[1m])
            or (irate(llm_d_epp_request_ttft_seconds_sum{streaming="true"}[3m]) and llm_d_epp_request_ttft_seconds_sum{streaming="true"})
          )
        ), "model_name", "$1", "target_model_name", "(.+)"))
        or on (cluster, namespace, model_name)
        sum by (cluster, namespace, model_name) (label_replace((
          sum by (cluster, namespace, model) (
            rate(dynamo_frontend_time_to_first_token_seconds_sum[1m])
            or (irate(dynamo_frontend_time_to_first_token_seconds_sum[3m]) and dynamo_frontend_time_to_first_token_seconds_sum)
          )
        ), "model_name", "$1", "model", "(.+)"))
      )
      and on (cluster, namespace, model_name) model:ttft_gateway_budget_seconds:max
  - record: model:ttft_gateway_bound_seconds:info
    expr: |-
      max by (cluster, namespace, model_name, le) (label_replace(histogram_quantile(1, (
        label_replace(group by (cluster, namespace, model_name, le) (
          sum by (cluster, namespace, model_name, le) (label_replace((sum by (cluster, namespace, model, le) (litellm_llm_api_time_to_first_token_metric_bucket{le!="+Inf"})), "model_name", "$1", "model", "(.+)"))
          or on (cluster, namespace, model_name)
          sum by (cluster, namespace, model_name, le) (label_replace((sum by (cluster, namespace, gen_ai_request_model, le) (gen_ai_server_time_to_first_token_seconds_bucket{le!="+Inf"})), "model_name", "$1", "gen_ai_request_model", "(.+)"))
          or on (cluster, namespace, model_name)
          sum by (cluster, namespace, model_name, le) (label_replace((sum by (cluster, namespace, target_model_name, le) (llm_d_epp_request_ttft_seconds_bucket{streaming="true", le!="+Inf"})), "model_name", "$1", "target_model_name", "(.+)"))
          or on (cluster, namespace, model_name)
          sum by (cluster, namespace, model_name, le) (label_replace((sum by (cluster, namespace, model, le) (dynamo_frontend_time_to_first_token_seconds_bucket{le!="+Inf"})), "model_name", "$1", "model", "(.+)"))
        ), "bound", "$1", "le", "(.+)")
        or label_replace(label_replace(group by (cluster, namespace, model_name, le) (
          sum by (cluster, namespace, model_name, le) (label_replace((sum by (cluster, namespace, model, le) (litellm_llm_api_time_to_first_token_metric_bucket{le!="+Inf"})), "model_name", "$1", "model", "(.+)"))
          or on (cluster, namespace, model_name)
          sum by (cluster, namespace, model_name, le) (label_replace((sum by (cluster, namespace, gen_ai_request_model, le) (gen_ai_server_time_to_first_token_seconds_bucket{le!="+Inf"})), "model_name", "$1", "gen_ai_request_model", "(.+)"))
          or on (cluster, namespace, model_name)
          sum by (cluster, namespace, model_name, le) (label_replace((sum by (cluster, namespace, target_model_name, le) (llm_d_epp_request_ttft_seconds_bucket{streaming="true", le!="+Inf"})), "model_name", "$1", "target_model_name", "(.+)"))
          or on (cluster, namespace, model_name)
          sum by (cluster, namespace, model_name, le) (label_replace((sum by (cluster, namespace, model, le) (dynamo_frontend_time_to_first_token_seconds_bucket{le!="+Inf"})), "model_name", "$1", "model", "(.+)"))
        ), "bound", "$1", "le", "(.+)"), "le", "+Inf", "", "")
      )), "le", "$1", "bound", "(.+)"))
      >= on (cluster, namespace, model_name) group_left () model:ttft_gateway_budget_seconds:max
  - record: model:ttft_budget_seconds:max
    expr: model:ttft_gateway_budget_seconds:max
    labels:
      serving_role: both
      vantage: gateway
  - record: model:ttft_budget_allowed_breaches:ratio
    expr: model:ttft_gateway_allowed_breaches:ratio
    labels:
      serving_role: both
      vantage: gateway
  - record: model:ttft_budget_requests:rate1m
    expr: |-
      model:ttft_gateway_requests:rate1m
      * on (cluster, namespace, model_name) group_right () (model:ttft_gateway_budget_seconds:max * 0 + 1)
    labels:
      serving_role: both
      vantage: gateway
  - record: model:ttft_budget_certain_breaches:rate1m
    expr: |-
      (
        clamp_min(max by (cluster, namespace, model_name) (
          sum by (cluster, namespace, model_name, le) (label_replace((
            sum by (cluster, namespace, model, le) (
              (
                rate(litellm_llm_api_time_to_first_token_metric_count[1m])
                or (irate(litellm_llm_api_time_to_first_token_metric_count[3m]) and litellm_llm_api_time_to_first_token_metric_count)
              )
              - ignoring (le) group_right ()
              (
                (
                  rate(litellm_llm_api_time_to_first_token_metric_bucket[1m])
                  or (irate(litellm_llm_api_time_to_first_token_metric_bucket[3m]) and litellm_llm_api_time_to_first_token_metric_bucket)
                )
                and count_over_time(litellm_llm_api_time_to_first_token_metric_bucket[3m]) == ignoring (le) group_left () count_over_time(litellm_llm_api_time_to_first_token_metric_count[3m])
              )
            )
          ), "model_name", "$1", "model", "(.+)"))
          and on (cluster, namespace, model_name, le) model:ttft_gateway_bound_seconds:info
        ), 0)
        or on (cluster, namespace, model_name)
        clamp_min(max by (cluster, namespace, model_name) (
          sum by (cluster, namespace, model_name, le) (label_replace((
            sum by (cluster, namespace, gen_ai_request_model, le) (
              (
                rate(gen_ai_server_time_to_first_token_seconds_count[1m])
                or (irate(gen_ai_server_time_to_first_token_seconds_count[3m]) and gen_ai_server_time_to_first_token_seconds_count)
              )
              - ignoring (le) group_right ()
              (
                (
                  rate(gen_ai_server_time_to_first_token_seconds_bucket[1m])
                  or (irate(gen_ai_server_time_to_first_token_seconds_bucket[3m]) and gen_ai_server_time_to_first_token_seconds_bucket)
                )
                and count_over_time(gen_ai_server_time_to_first_token_seconds_bucket[3m]) == ignoring (le) group_left () count_over_time(gen_ai_server_time_to_first_token_seconds_count[3m])
              )
            )
          ), "model_name", "$1", "gen_ai_request_model", "(.+)"))
          and on (cluster, namespace, model_name, le) model:ttft_gateway_bound_seconds:info
        ), 0)
        or on (cluster, namespace, model_name)
        clamp_min(max by (cluster, namespace, model_name) (
          sum by (cluster, namespace, model_name, le) (label_replace((
            sum by (cluster, namespace, target_model_name, le) (
              (
                rate(llm_d_epp_request_ttft_seconds_count{streaming="true"}[1m])
                or (irate(llm_d_epp_request_ttft_seconds_count{streaming="true"}[3m]) and llm_d_epp_request_ttft_seconds_count{streaming="true"})
              )
              - ignoring (le) group_right ()
              (
                (
                  rate(llm_d_epp_request_ttft_seconds_bucket{streaming="true"}[1m])
                  or (irate(llm_d_epp_request_ttft_seconds_bucket{streaming="true"}[3m]) and llm_d_epp_request_ttft_seconds_bucket{streaming="true"})
                )
                and count_over_time(llm_d_epp_request_ttft_seconds_bucket{streaming="true"}[3m]) == ignoring (le) group_left () count_over_time(llm_d_epp_request_ttft_seconds_count{streaming="true"}[3m])
              )
            )
          ), "model_name", "$1", "target_model_name", "(.+)"))
          and on (cluster, namespace, model_name, le) model:ttft_gateway_bound_seconds:info
        ), 0)
        or on (cluster, namespace, model_name)
        clamp_min(max by (cluster, namespace, model_name) (
          sum by (cluster, namespace, model_name, le) (label_replace((
            sum by (cluster, namespace, model, le) (
              (
                rate(dynamo_frontend_time_to_first_token_seconds_count[1m])
                or (irate(dynamo_frontend_time_to_first_token_seconds_count[3m]) and dynamo_frontend_time_to_first_token_seconds_count)
              )
              - ignoring (le) group_right ()
              (
                (
                  rate(dynamo_frontend_time_to_first_token_seconds_bucket[1m])
                  or (irate(dynamo_frontend_time_to_first_token_seconds_bucket[3m]) and dynamo_frontend_time_to_first_token_seconds_bucket)
                )
                and count_over_time(dynamo_frontend_time_to_first_token_seconds_bucket[3m]) == ignoring (le) group_left () count_over_time(dynamo_frontend_time_to_first_token_seconds_count[3m])
              )
            )
          ), "model_name", "$1", "model", "(.+)"))
          and on (cluster, namespace, model_name, le) model:ttft_gateway_bound_seconds:info
        ), 0)
      )
      * on (cluster, namespace, model_name) group_right () (model:ttft_gateway_budget_seconds:max * 0 + 1)
    labels:
      serving_role: both
      vantage: gateway
  - record: model:ttft_budget_breaches:rate1m
    expr: model:ttft_budget_certain_breaches:rate1m{vantage="gateway"}
    labels:
      serving_role: both
      vantage: gateway
  - record: model:ttft_budget_requests:irate
    expr: model:ttft_budget_requests:rate1m{vantage="gateway"}
    labels:
      serving_role: both
      vantage: gateway
  - record: model:ttft_budget_breaches:irate
    expr: model:ttft_budget_breaches:rate1m{vantage="gateway"}
    labels:
      serving_role: both
      vantage: gateway
  - record: model:ttft_gateway_first_token_seconds:mean5m
    expr: |-
      sum_over_time(model:ttft_gateway_first_token_seconds:rate1m[5m])
      /
      (sum_over_time(model:ttft_gateway_requests:rate1m[5m]) > 0)
  - record: model:ttft_gateway_requests_per_engine_requests:ratio_rate5m
    expr: |-
      sum_over_time(model:ttft_gateway_requests:rate1m[5m])
      /
      (sum by (cluster, namespace, model_name) (sum_over_time(model:ttft_first_token_seconds_count:rate1m{serving_role="both"}[5m])) > 0)
  - record: model:ttft_gateway_no_ready_replica:info
    expr: |-
      group by (cluster, namespace, model_name) (
        (
          (model:ttft_gateway_budget_seconds:max and on (cluster, namespace, model_name) (model:ttft_replicas:count or model:ttft_gateway_requests:rate1m == 0))
          or
          (model:ttft_gateway_budget_seconds:max and on (cluster, namespace) model:ttft_replicas:count{model_name=""})
        )
        unless on (cluster, namespace, model_name) (
          (model:ttft_replicas:count{state=~"ready|stalled|unreadable"})
          or
          (last_over_time(replica:ttft_engine_unscraped:info[90s]) and on (cluster, namespace, model_name) model:ttft_gateway_requests:rate1m > 0)
        )
      )
  - record: model:ttft_gateway_phase_seconds:rate1m
    expr: |-
      (
        model:ttft_gateway_first_token_seconds:rate1m - model:ttft_gateway_requests:rate1m * sum by (cluster, namespace, model_name) (
          sum by (cluster, namespace, model_name, serving_role) (
            rate(ttft_first_token_seconds_sum[1m])
            or (irate(ttft_first_token_seconds_sum[3m]) and ttft_first_token_seconds_sum)
          )
          /
          (model:ttft_first_token_seconds_count:rate1m{serving_role="both"} > 0)
        )
      )
      * on (cluster, namespace, model_name) group_right ()
      (
        (label_replace(group by (cluster, namespace, model_name) (model:ttft_gateway_requests:rate1m and on (cluster, namespace, model_name) present_over_time(model:ttft_gateway_no_ready_replica:info[3m])), "phase", "cold_start", "", ""))
        or
        (label_replace(group by (cluster, namespace, model_name) (model:ttft_gateway_requests_per_engine_requests:ratio_rate5m >= 0.8 <= 1.25 unless on (cluster, namespace, model_name) replica:ttft_engine_unscraped:info unless on (cluster, namespace, model_name) present_over_time(model:ttft_gateway_no_ready_replica:info[3m])), "phase", "gateway", "", ""))
      )
  - record: model:ttft_gateway_phase_seconds:mean5m
    expr: |-
      (
        sum_over_time(model:ttft_gateway_phase_seconds:rate1m[5m])
        / ignoring (phase) group_left ()
        (sum_over_time(model:ttft_gateway_requests:rate1m[5m]) > 0)
      ) >= 0
  - record: model:ttft_gateway_cold_start_requests:rate1m
    expr: (sum by (cluster, namespace, model_name) (model:ttft_budget_certain_breaches:rate1m{vantage="gateway"}) and on (cluster, namespace, model_name) present_over_time(model:ttft_gateway_no_ready_replica:info[3m])) or 0 * model:ttft_gateway_requests:rate1m
  - record: model:ttft_gateway_cold_start_requests_per_requests:ratio_rate1h
    expr: |-
      sum_over_time(model:ttft_gateway_cold_start_requests:rate1m[1h])
      /
      (sum_over_time(model:ttft_gateway_requests:rate1m[1h]) > 0)
  - record: model:ttft_budget_verdict_from_counters:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role, budget, vantage, phase) (
        (model:ttft_budget_breaches:sum5m{vantage="gateway"} > 0)
        * on (cluster, namespace, model_name) group_left (phase)
        (model:ttft_gateway_phase_seconds:mean5m >= ignoring (phase) group_left () 0.7 * model:ttft_gateway_first_token_seconds:mean5m)
      )
    labels:
      basis: mean
