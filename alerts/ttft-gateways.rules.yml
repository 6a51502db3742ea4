# Made by `ttft generate`; changes here are lost when it runs again.
groups:
- name: ttft-gateway-joins
  interval: 15s
  rules:
  # The models that litellm serves.
  - record: model:ttft_gateway_histogram:info
    expr: group by (cluster, namespace, model_name) (label_replace(group by (cluster, namespace, model) (present_over_time(litellm_llm_api_time_to_first_token_metric_count[5m])), "model_name", "$1", "model", "(.+)"))
    labels:
      gateway: litellm
  # The models that envoy-ai-gateway serves, unless a gateway above does.
  - record: model:ttft_gateway_histogram:info
    expr: |-
      group by (cluster, namespace, model_name) (label_replace(group by (cluster, namespace, gen_ai_request_model) (present_over_time(gen_ai_server_time_to_first_token_seconds_count[5m])), "model_name", "$1", "gen_ai_request_model", "(.+)"))
      unless on (cluster, namespace, model_name) model:ttft_gateway_histogram:info{gateway=~"litellm"}
    labels:
      gateway: envoy-ai-gateway
  # The models that llm-d serves, unless a gateway above does.
  - record: model:ttft_gateway_histogram:info
    expr: |-
      group by (cluster, namespace, model_name) (label_replace(group by (cluster, namespace, target_model_name) (present_over_time(llm_d_epp_request_ttft_seconds_count{streaming="true"}[5m])), "model_name", "$1", "target_model_name", "(.+)"))
      unless on (cluster, namespace, model_name) model:ttft_gateway_histogram:info{gateway=~"litellm|envoy-ai-gateway"}
    labels:
      gateway: llm-d
  # The models that dynamo serves, unless a gateway above does.
  - record: model:ttft_gateway_histogram:info
    expr: |-
      group by (cluster, namespace, model_name) (label_replace(group by (cluster, namespace, model) (present_over_time(dynamo_frontend_time_to_first_token_seconds_count[5m])), "model_name", "$1", "model", "(.+)"))
      unless on (cluster, namespace, model_name) model:ttft_gateway_histogram:info{gateway=~"litellm|envoy-ai-gateway|llm-d"}
    labels:
      gateway: dynamo
  # A gateway does not know a prompt's size, so it is held to the model's loosest budget. That is
  # remembered, since the sidecars go when a service scales to zero.
  - record: model:ttft_budget_seconds:max
    expr: |-
      topk by (cluster, namespace, model_name) (1, max by (cluster, namespace, model_name, budget) (
        model:ttft_budget_seconds:max{vantage="engine"}
        or on (cluster, namespace, model_name) last_over_time(model:ttft_budget_seconds:max{vantage="gateway"}[1h])
      ))
      and on (cluster, namespace, model_name) model:ttft_gateway_histogram:info
    labels:
      serving_role: both
      vantage: gateway
  # The share that this budget's target allows over it.
  - record: model:ttft_budget_allowed_breaches:ratio
    expr: |-
      max by (cluster, namespace, model_name, budget) (
        model:ttft_budget_allowed_breaches:ratio{vantage="engine"}
        or on (cluster, namespace, model_name) last_over_time(model:ttft_budget_allowed_breaches:ratio{vantage="gateway"}[1h])
      )
      and on (cluster, namespace, model_name, budget) model:ttft_budget_seconds:max{vantage="gateway"}
    labels:
      serving_role: both
      vantage: gateway
  # This budget's page_at.
  - record: model:ttft_budget_paging_breaches:ratio
    expr: |-
      max by (cluster, namespace, model_name, budget) (
        model:ttft_budget_paging_breaches:ratio{vantage="engine"}
        or on (cluster, namespace, model_name) last_over_time(model:ttft_budget_paging_breaches:ratio{vantage="gateway"}[1h])
      )
      and on (cluster, namespace, model_name, budget) model:ttft_budget_seconds:max{vantage="gateway"}
    labels:
      serving_role: both
      vantage: gateway
  # The models that have both a gateway and a budget. Only these are judged.
  - record: model:ttft_gateway_joined:info
    expr: |-
      group by (cluster, namespace, model_name, budget) (model:ttft_budget_seconds:max{vantage="gateway"})
      * on (cluster, namespace, model_name) group_left (gateway) model:ttft_gateway_histogram:info
  # How far each bucket's bound is above the budget; negative below it. PromQL cannot read the label
  # le as a number, but the top quantile of a lone bucket is its bound.
  - record: model:ttft_gateway_bound_over_budget_seconds:max
    expr: |-
      max without (bound) (label_replace(histogram_quantile(1, (
        label_replace(group without (gateway) (last_over_time(model:ttft_gateway_requests_beyond_bound:rate1m{le!="+Inf"}[5m])), "bound", "$1", "le", "(.+)")
        or label_replace(label_replace(group without (gateway) (last_over_time(model:ttft_gateway_requests_beyond_bound:rate1m{le!="+Inf"}[5m])), "bound", "$1", "le", "(.+)"), "le", "+Inf", "", "")
      )), "le", "$1", "bound", "(.+)"))
      - ignoring (le) group_left () model:ttft_budget_seconds:max{vantage="gateway"}
- name: ttft-gateway-breaches
  interval: 15s
  rules:
  # Requests a second at litellm, over the last minute.
  - record: model:ttft_gateway_histogram_count:rate1m
    expr: |-
      sum without (model) (
        label_replace(sum by (cluster, namespace, model) (
          rate(litellm_llm_api_time_to_first_token_metric_count[1m])
          or (irate(litellm_llm_api_time_to_first_token_metric_count[3m]) and litellm_llm_api_time_to_first_token_metric_count)
        ), "model_name", "$1", "model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="litellm"}
      )
    labels:
      gateway: litellm
      serving_role: both
      vantage: gateway
  # The sum of their TTFTs.
  - record: model:ttft_gateway_histogram_sum:rate1m
    expr: |-
      sum without (model) (
        label_replace(sum by (cluster, namespace, model) (
          rate(litellm_llm_api_time_to_first_token_metric_sum[1m])
          or (irate(litellm_llm_api_time_to_first_token_metric_sum[3m]) and litellm_llm_api_time_to_first_token_metric_sum)
        ), "model_name", "$1", "model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="litellm"}
      )
    labels:
      gateway: litellm
      serving_role: both
      vantage: gateway
  # Those slower than each bucket's bound. A bucket that lacks samples is left out, as when
  # Prometheus 3 renames le="1" to "1.0".
  - record: model:ttft_gateway_requests_beyond_bound:rate1m
    expr: |-
      sum without (model) (
        label_replace(sum by (cluster, namespace, model, le) (
          (
            rate(litellm_llm_api_time_to_first_token_metric_count[1m])
            or (irate(litellm_llm_api_time_to_first_token_metric_count[3m]) and litellm_llm_api_time_to_first_token_metric_count)
          )
          - ignoring (le) group_right ()
          (
            rate(litellm_llm_api_time_to_first_token_metric_bucket[1m])
            or (irate(litellm_llm_api_time_to_first_token_metric_bucket[3m]) and litellm_llm_api_time_to_first_token_metric_bucket)
          )
          and count_over_time(litellm_llm_api_time_to_first_token_metric_bucket[3m])
          == ignoring (le) group_left () count_over_time(litellm_llm_api_time_to_first_token_metric_count[3m])
        ), "model_name", "$1", "model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="litellm"}
      )
    labels:
      gateway: litellm
      serving_role: both
      vantage: gateway
  # Requests a second at envoy-ai-gateway, over the last minute.
  - record: model:ttft_gateway_histogram_count:rate1m
    expr: |-
      sum without (gen_ai_request_model) (
        label_replace(sum by (cluster, namespace, gen_ai_request_model) (
          rate(gen_ai_server_time_to_first_token_seconds_count[1m])
          or (irate(gen_ai_server_time_to_first_token_seconds_count[3m]) and gen_ai_server_time_to_first_token_seconds_count)
        ), "model_name", "$1", "gen_ai_request_model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="envoy-ai-gateway"}
      )
    labels:
      gateway: envoy-ai-gateway
      serving_role: both
      vantage: gateway
  # The sum of their TTFTs.
  - record: model:ttft_gateway_histogram_sum:rate1m
    expr: |-
      sum without (gen_ai_request_model) (
        label_replace(sum by (cluster, namespace, gen_ai_request_model) (
          rate(gen_ai_server_time_to_first_token_seconds_sum[1m])
          or (irate(gen_ai_server_time_to_first_token_seconds_sum[3m]) and gen_ai_server_time_to_first_token_seconds_sum)
        ), "model_name", "$1", "gen_ai_request_model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="envoy-ai-gateway"}
      )
    labels:
      gateway: envoy-ai-gateway
      serving_role: both
      vantage: gateway
  # Those slower than each bucket's bound. A bucket that lacks samples is left out, as when
  # Prometheus 3 renames le="1" to "1.0".
  - record: model:ttft_gateway_requests_beyond_bound:rate1m
    expr: |-
      sum without (gen_ai_request_model) (
        label_replace(sum by (cluster, namespace, gen_ai_request_model, le) (
          (
            rate(gen_ai_server_time_to_first_token_seconds_count[1m])
            or (irate(gen_ai_server_time_to_first_token_seconds_count[3m]) and gen_ai_server_time_to_first_token_seconds_count)
          )
          - ignoring (le) group_right ()
          (
            rate(gen_ai_server_time_to_first_token_seconds_bucket[1m])
            or (irate(gen_ai_server_time_to_first_token_seconds_bucket[3m]) and gen_ai_server_time_to_first_token_seconds_bucket)
          )
          and count_over_time(gen_ai_server_time_to_first_token_seconds_bucket[3m])
          == ignoring (le) group_left () count_over_time(gen_ai_server_time_to_first_token_seconds_count[3m])
        ), "model_name", "$1", "gen_ai_request_model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="envoy-ai-gateway"}
      )
    labels:
      gateway: envoy-ai-gateway
      serving_role: both
      vantage: gateway
  # Requests a second at llm-d, over the last minute.
  - record: model:ttft_gateway_histogram_count:rate1m
    expr: |-
      sum without (target_model_name) (
        label_replace(sum by (cluster, namespace, target_model_name) (
          rate(llm_d_epp_request_ttft_seconds_count{streaming="true"}[1m])
          or (irate(llm_d_epp_request_ttft_seconds_count{streaming="true"}[3m]) and llm_d_epp_request_ttft_seconds_count{streaming="true"})
        ), "model_name", "$1", "target_model_name", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="llm-d"}
      )
    labels:
      gateway: llm-d
      serving_role: both
      vantage: gateway
  # The sum of their TTFTs.
  - record: model:ttft_gateway_histogram_sum:rate1m
    expr: |-
      sum without (target_model_name) (
        label_replace(sum by (cluster, namespace, target_model_name) (
          rate(llm_d_epp_request_ttft_seconds_sum{streaming="true"}[1m])
          or (irate(llm_d_epp_request_ttft_seconds_sum{streaming="true"}[3m]) and llm_d_epp_request_ttft_seconds_sum{streaming="true"})
        ), "model_name", "$1", "target_model_name", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="llm-d"}
      )
    labels:
      gateway: llm-d
      serving_role: both
      vantage: gateway
  # Those slower than each bucket's bound. A bucket that lacks samples is left out, as when
  # Prometheus 3 renames le="1" to "1.0".
  - record: model:ttft_gateway_requests_beyond_bound:rate1m
    expr: |-
      sum without (target_model_name) (
        label_replace(sum by (cluster, namespace, target_model_name, le) (
          (
            rate(llm_d_epp_request_ttft_seconds_count{streaming="true"}[1m])
            or (irate(llm_d_epp_request_ttft_seconds_count{streaming="true"}[3m]) and llm_d_epp_request_ttft_seconds_count{streaming="true"})
          )
          - ignoring (le) group_right ()
          (
            rate(llm_d_epp_request_ttft_seconds_bucket{streaming="true"}[1m])
            or (irate(llm_d_epp_request_ttft_seconds_bucket{streaming="true"}[3m]) and llm_d_epp_request_ttft_seconds_bucket{streaming="true"})
          )
          and count_over_time(llm_d_epp_request_ttft_seconds_bucket{streaming="true"}[3m])
          == ignoring (le) group_left () count_over_time(llm_d_epp_request_ttft_seconds_count{streaming="true"}[3m])
        ), "model_name", "$1", "target_model_name", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="llm-d"}
      )
    labels:
      gateway: llm-d
      serving_role: both
      vantage: gateway
  # Requests a second at dynamo, over the last minute.
  - record: model:ttft_gateway_histogram_count:rate1m
    expr: |-
      sum without (model) (
        label_replace(sum by (cluster, namespace, model) (
          rate(dynamo_frontend_time_to_first_token_seconds_count[1m])
          or (irate(dynamo_frontend_time_to_first_token_seconds_count[3m]) and dynamo_frontend_time_to_first_token_seconds_count)
        ), "model_name", "$1", "model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="dynamo"}
      )
    labels:
      gateway: dynamo
      serving_role: both
      vantage: gateway
  # The sum of their TTFTs.
  - record: model:ttft_gateway_histogram_sum:rate1m
    expr: |-
      sum without (model) (
        label_replace(sum by (cluster, namespace, model) (
          rate(dynamo_frontend_time_to_first_token_seconds_sum[1m])
          or (irate(dynamo_frontend_time_to_first_token_seconds_sum[3m]) and dynamo_frontend_time_to_first_token_seconds_sum)
        ), "model_name", "$1", "model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="dynamo"}
      )
    labels:
      gateway: dynamo
      serving_role: both
      vantage: gateway
  # Those slower than each bucket's bound. A bucket that lacks samples is left out, as when
  # Prometheus 3 renames le="1" to "1.0".
  - record: model:ttft_gateway_requests_beyond_bound:rate1m
    expr: |-
      sum without (model) (
        label_replace(sum by (cluster, namespace, model, le) (
          (
            rate(dynamo_frontend_time_to_first_token_seconds_count[1m])
            or (irate(dynamo_frontend_time_to_first_token_seconds_count[3m]) and dynamo_frontend_time_to_first_token_seconds_count)
          )
          - ignoring (le) group_right ()
          (
            rate(dynamo_frontend_time_to_first_token_seconds_bucket[1m])
            or (irate(dynamo_frontend_time_to_first_token_seconds_bucket[3m]) and dynamo_frontend_time_to_first_token_seconds_bucket)
          )
          and count_over_time(dynamo_frontend_time_to_first_token_seconds_bucket[3m])
          == ignoring (le) group_left () count_over_time(dynamo_frontend_time_to_first_token_seconds_count[3m])
        ), "model_name", "$1", "model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="dynamo"}
      )
    labels:
      gateway: dynamo
      serving_role: both
      vantage: gateway
  # The fewest that were over budget: those beyond the first bound at or above it.
  - record: model:ttft_budget_certain_breaches:rate1m
    expr: clamp_min(max without (gateway, le) (model:ttft_gateway_requests_beyond_bound:rate1m and ignoring (gateway) model:ttft_gateway_bound_over_budget_seconds:max >= 0), 0)
    labels:
      serving_role: both
      vantage: gateway
  # Requests are judged only while that is known, or they would pass for good ones.
  - record: model:ttft_budget_requests:rate1m
    expr: |-
      max without (gateway) (model:ttft_gateway_histogram_count:rate1m)
      and model:ttft_budget_certain_breaches:rate1m{vantage="gateway"}
    labels:
      serving_role: both
      vantage: gateway
  # The most: those beyond the last bound at or below it.
  - record: model:ttft_gateway_possible_breaches:rate1m
    expr: |-
      clamp_min(min without (gateway, le) (model:ttft_gateway_requests_beyond_bound:rate1m and ignoring (gateway) model:ttft_gateway_bound_over_budget_seconds:max <= 0), 0)
      or max without (gateway) (model:ttft_gateway_histogram_count:rate1m)
  # The least time that was spent over budget: the sum, less the budget for each request, plus what
  # the requests under a lower bound cannot have used of theirs.
  - record: model:ttft_gateway_overrun_seconds:rate1m
    expr: |-
      max without (gateway) (model:ttft_gateway_histogram_sum:rate1m)
      - max without (gateway) (model:ttft_gateway_histogram_count:rate1m) * model:ttft_budget_seconds:max{vantage="gateway"}
      + max without (le) (
        (
          max without (gateway) (model:ttft_gateway_histogram_count:rate1m)
          - ignoring (le) group_right () max without (gateway) (model:ttft_gateway_requests_beyond_bound:rate1m)
        ) * clamp_min(-model:ttft_gateway_bound_over_budget_seconds:max, 0)
      )
  # An estimate from that time. What the certain breaches cannot have spent was spent in the
  # budget's own bucket, by requests that each take a third of the way to its top. It is never over
  # 3 times the truth, so it cannot page a service that keeps a target of 80% or more at the default
  # page_at.
  - record: model:ttft_gateway_estimated_breaches:rate1m
    expr: |-
      model:ttft_budget_certain_breaches:rate1m{vantage="gateway"} + 3 * (
        model:ttft_gateway_overrun_seconds:rate1m
        - model:ttft_budget_certain_breaches:rate1m{vantage="gateway"} * min without (le) (model:ttft_gateway_bound_over_budget_seconds:max >= 0 and ignoring (gateway) model:ttft_gateway_requests_beyond_bound:rate1m <= 0)
      )
      / min without (le) (model:ttft_gateway_bound_over_budget_seconds:max > 0)
    labels:
      basis: sum
  # A second estimate: what was over budget at the engines was over it here too.
  - record: model:ttft_gateway_estimated_breaches:rate1m
    expr: |-
      max by (cluster, namespace, model_name, budget) (model:ttft_budget_breaches:rate1m{vantage="engine", serving_role="both"})
      and on (cluster, namespace, model_name, budget) model:ttft_budget_certain_breaches:rate1m{vantage="gateway"}
      and on (cluster, namespace, model_name) model:ttft_gateway_same_requests:info
    labels:
      basis: engines
      serving_role: both
      vantage: gateway
  # The best estimate, which alerts rest on: the larger of the two, kept between the fewest and the
  # most.
  - record: model:ttft_budget_breaches:rate1m
    expr: |-
      max without (basis) (model:ttft_gateway_estimated_breaches:rate1m or model:ttft_budget_certain_breaches:rate1m{vantage="gateway"}) < model:ttft_gateway_possible_breaches:rate1m
      or model:ttft_gateway_possible_breaches:rate1m and model:ttft_budget_certain_breaches:rate1m{vantage="gateway"}
    labels:
      serving_role: both
      vantage: gateway
- name: ttft-gateway-breaches-now
  interval: 15s
  rules:
  # Requests a second at litellm, over the last two scrapes.
  - record: model:ttft_gateway_histogram_count:irate
    expr: |-
      sum without (model) (
        label_replace(sum by (cluster, namespace, model) (
          rate(litellm_llm_api_time_to_first_token_metric_count[20s])
          or (irate(litellm_llm_api_time_to_first_token_metric_count[3m]) and litellm_llm_api_time_to_first_token_metric_count)
        ), "model_name", "$1", "model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="litellm"}
      )
    labels:
      gateway: litellm
      serving_role: both
      vantage: gateway
  # The sum of their TTFTs.
  - record: model:ttft_gateway_histogram_sum:irate
    expr: |-
      sum without (model) (
        label_replace(sum by (cluster, namespace, model) (
          rate(litellm_llm_api_time_to_first_token_metric_sum[20s])
          or (irate(litellm_llm_api_time_to_first_token_metric_sum[3m]) and litellm_llm_api_time_to_first_token_metric_sum)
        ), "model_name", "$1", "model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="litellm"}
      )
    labels:
      gateway: litellm
      serving_role: both
      vantage: gateway
  # Those slower than each bucket's bound. A bucket that lacks samples is left out, as when
  # Prometheus 3 renames le="1" to "1.0".
  - record: model:ttft_gateway_requests_beyond_bound:irate
    expr: |-
      sum without (model) (
        label_replace(sum by (cluster, namespace, model, le) (
          (
            rate(litellm_llm_api_time_to_first_token_metric_count[20s])
            or (irate(litellm_llm_api_time_to_first_token_metric_count[3m]) and litellm_llm_api_time_to_first_token_metric_count)
          )
          - ignoring (le) group_right ()
          (
            rate(litellm_llm_api_time_to_first_token_metric_bucket[20s])
            or (irate(litellm_llm_api_time_to_first_token_metric_bucket[3m]) and litellm_llm_api_time_to_first_token_metric_bucket)
          )
          and count_over_time(litellm_llm_api_time_to_first_token_metric_bucket[3m])
          == ignoring (le) group_left () count_over_time(litellm_llm_api_time_to_first_token_metric_count[3m])
        ), "model_name", "$1", "model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="litellm"}
      )
    labels:
      gateway: litellm
      serving_role: both
      vantage: gateway
  # Requests a second at envoy-ai-gateway, over the last two scrapes.
  - record: model:ttft_gateway_histogram_count:irate
    expr: |-
      sum without (gen_ai_request_model) (
        label_replace(sum by (cluster, namespace, gen_ai_request_model) (
          rate(gen_ai_server_time_to_first_token_seconds_count[20s])
          or (irate(gen_ai_server_time_to_first_token_seconds_count[3m]) and gen_ai_server_time_to_first_token_seconds_count)
        ), "model_name", "$1", "gen_ai_request_model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="envoy-ai-gateway"}
      )
    labels:
      gateway: envoy-ai-gateway
      serving_role: both
      vantage: gateway
  # The sum of their TTFTs.
  - record: model:ttft_gateway_histogram_sum:irate
    expr: |-
      sum without (gen_ai_request_model) (
        label_replace(sum by (cluster, namespace, gen_ai_request_model) (
          rate(gen_ai_server_time_to_first_token_seconds_sum[20s])
          or (irate(gen_ai_server_time_to_first_token_seconds_sum[3m]) and gen_ai_server_time_to_first_token_seconds_sum)
        ), "model_name", "$1", "gen_ai_request_model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="envoy-ai-gateway"}
      )
    labels:
      gateway: envoy-ai-gateway
      serving_role: both
      vantage: gateway
  # Those slower than each bucket's bound. A bucket that lacks samples is left out, as when
  # Prometheus 3 renames le="1" to "1.0".
  - record: model:ttft_gateway_requests_beyond_bound:irate
    expr: |-
      sum without (gen_ai_request_model) (
        label_replace(sum by (cluster, namespace, gen_ai_request_model, le) (
          (
            rate(gen_ai_server_time_to_first_token_seconds_count[20s])
            or (irate(gen_ai_server_time_to_first_token_seconds_count[3m]) and gen_ai_server_time_to_first_token_seconds_count)
          )
          - ignoring (le) group_right ()
          (
            rate(gen_ai_server_time_to_first_token_seconds_bucket[20s])
            or (irate(gen_ai_server_time_to_first_token_seconds_bucket[3m]) and gen_ai_server_time_to_first_token_seconds_bucket)
          )
          and count_over_time(gen_ai_server_time_to_first_token_seconds_bucket[3m])
          == ignoring (le) group_left () count_over_time(gen_ai_server_time_to_first_token_seconds_count[3m])
        ), "model_name", "$1", "gen_ai_request_model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="envoy-ai-gateway"}
      )
    labels:
      gateway: envoy-ai-gateway
      serving_role: both
      vantage: gateway
  # Requests a second at llm-d, over the last two scrapes.
  - record: model:ttft_gateway_histogram_count:irate
    expr: |-
      sum without (target_model_name) (
        label_replace(sum by (cluster, namespace, target_model_name) (
          rate(llm_d_epp_request_ttft_seconds_count{streaming="true"}[20s])
          or (irate(llm_d_epp_request_ttft_seconds_count{streaming="true"}[3m]) and llm_d_epp_request_ttft_seconds_count{streaming="true"})
        ), "model_name", "$1", "target_model_name", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="llm-d"}
      )
    labels:
      gateway: llm-d
      serving_role: both
      vantage: gateway
  # The sum of their TTFTs.
  - record: model:ttft_gateway_histogram_sum:irate
    expr: |-
      sum without (target_model_name) (
        label_replace(sum by (cluster, namespace, target_model_name) (
          rate(llm_d_epp_request_ttft_seconds_sum{streaming="true"}[20s])
          or (irate(llm_d_epp_request_ttft_seconds_sum{streaming="true"}[3m]) and llm_d_epp_request_ttft_seconds_sum{streaming="true"})
        ), "model_name", "$1", "target_model_name", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="llm-d"}
      )
    labels:
      gateway: llm-d
      serving_role: both
      vantage: gateway
  # Those slower than each bucket's bound. A bucket that lacks samples is left out, as when
  # Prometheus 3 renames le="1" to "1.0".
  - record: model:ttft_gateway_requests_beyond_bound:irate
    expr: |-
      sum without (target_model_name) (
        label_replace(sum by (cluster, namespace, target_model_name, le) (
          (
            rate(llm_d_epp_request_ttft_seconds_count{streaming="true"}[20s])
            or (irate(llm_d_epp_request_ttft_seconds_count{streaming="true"}[3m]) and llm_d_epp_request_ttft_seconds_count{streaming="true"})
          )
          - ignoring (le) group_right ()
          (
            rate(llm_d_epp_request_ttft_seconds_bucket{streaming="true"}[20s])
            or (irate(llm_d_epp_request_ttft_seconds_bucket{streaming="true"}[3m]) and llm_d_epp_request_ttft_seconds_bucket{streaming="true"})
          )
          and count_over_time(llm_d_epp_request_ttft_seconds_bucket{streaming="true"}[3m])
          == ignoring (le) group_left () count_over_time(llm_d_epp_request_ttft_seconds_count{streaming="true"}[3m])
        ), "model_name", "$1", "target_model_name", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="llm-d"}
      )
    labels:
      gateway: llm-d
      serving_role: both
      vantage: gateway
  # Requests a second at dynamo, over the last two scrapes.
  - record: model:ttft_gateway_histogram_count:irate
    expr: |-
      sum without (model) (
        label_replace(sum by (cluster, namespace, model) (
          rate(dynamo_frontend_time_to_first_token_seconds_count[20s])
          or (irate(dynamo_frontend_time_to_first_token_seconds_count[3m]) and dynamo_frontend_time_to_first_token_seconds_count)
        ), "model_name", "$1", "model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="dynamo"}
      )
    labels:
      gateway: dynamo
      serving_role: both
      vantage: gateway
  # The sum of their TTFTs.
  - record: model:ttft_gateway_histogram_sum:irate
    expr: |-
      sum without (model) (
        label_replace(sum by (cluster, namespace, model) (
          rate(dynamo_frontend_time_to_first_token_seconds_sum[20s])
          or (irate(dynamo_frontend_time_to_first_token_seconds_sum[3m]) and dynamo_frontend_time_to_first_token_seconds_sum)
        ), "model_name", "$1", "model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="dynamo"}
      )
    labels:
      gateway: dynamo
      serving_role: both
      vantage: gateway
  # Those slower than each bucket's bound. A bucket that lacks samples is left out, as when
  # Prometheus 3 renames le="1" to "1.0".
  - record: model:ttft_gateway_requests_beyond_bound:irate
    expr: |-
      sum without (model) (
        label_replace(sum by (cluster, namespace, model, le) (
          (
            rate(dynamo_frontend_time_to_first_token_seconds_count[20s])
            or (irate(dynamo_frontend_time_to_first_token_seconds_count[3m]) and dynamo_frontend_time_to_first_token_seconds_count)
          )
          - ignoring (le) group_right ()
          (
            rate(dynamo_frontend_time_to_first_token_seconds_bucket[20s])
            or (irate(dynamo_frontend_time_to_first_token_seconds_bucket[3m]) and dynamo_frontend_time_to_first_token_seconds_bucket)
          )
          and count_over_time(dynamo_frontend_time_to_first_token_seconds_bucket[3m])
          == ignoring (le) group_left () count_over_time(dynamo_frontend_time_to_first_token_seconds_count[3m])
        ), "model_name", "$1", "model", "(.+)")
        * on (cluster, namespace, model_name) group_left (budget) model:ttft_gateway_joined:info{gateway="dynamo"}
      )
    labels:
      gateway: dynamo
      serving_role: both
      vantage: gateway
  # The fewest that were over budget: those beyond the first bound at or above it.
  - record: model:ttft_gateway_certain_breaches:irate
    expr: clamp_min(max without (gateway, le) (model:ttft_gateway_requests_beyond_bound:irate and ignoring (gateway) model:ttft_gateway_bound_over_budget_seconds:max >= 0), 0)
    labels:
      serving_role: both
      vantage: gateway
  # Requests are judged only while that is known, or they would pass for good ones.
  - record: model:ttft_budget_requests:irate
    expr: |-
      max without (gateway) (model:ttft_gateway_histogram_count:irate)
      and model:ttft_gateway_certain_breaches:irate{vantage="gateway"}
    labels:
      serving_role: both
      vantage: gateway
  # The most: those beyond the last bound at or below it.
  - record: model:ttft_gateway_possible_breaches:irate
    expr: |-
      clamp_min(min without (gateway, le) (model:ttft_gateway_requests_beyond_bound:irate and ignoring (gateway) model:ttft_gateway_bound_over_budget_seconds:max <= 0), 0)
      or max without (gateway) (model:ttft_gateway_histogram_count:irate)
  # The least time that was spent over budget: the sum, less the budget for each request, plus what
  # the requests under a lower bound cannot have used of theirs.
  - record: model:ttft_gateway_overrun_seconds:irate
    expr: |-
      max without (gateway) (model:ttft_gateway_histogram_sum:irate)
      - max without (gateway) (model:ttft_gateway_histogram_count:irate) * model:ttft_budget_seconds:max{vantage="gateway"}
      + max without (le) (
        (
          max without (gateway) (model:ttft_gateway_histogram_count:irate)
          - ignoring (le) group_right () max without (gateway) (model:ttft_gateway_requests_beyond_bound:irate)
        ) * clamp_min(-model:ttft_gateway_bound_over_budget_seconds:max, 0)
      )
  # An estimate from that time. What the certain breaches cannot have spent was spent in the
  # budget's own bucket, by requests that each take a third of the way to its top. It is never over
  # 3 times the truth, so it cannot page a service that keeps a target of 80% or more at the default
  # page_at.
  - record: model:ttft_gateway_estimated_breaches:irate
    expr: |-
      model:ttft_gateway_certain_breaches:irate{vantage="gateway"} + 3 * (
        model:ttft_gateway_overrun_seconds:irate
        - model:ttft_gateway_certain_breaches:irate{vantage="gateway"} * min without (le) (model:ttft_gateway_bound_over_budget_seconds:max >= 0 and ignoring (gateway) model:ttft_gateway_requests_beyond_bound:irate <= 0)
      )
      / min without (le) (model:ttft_gateway_bound_over_budget_seconds:max > 0)
    labels:
      basis: sum
  # A second estimate: what was over budget at the engines was over it here too.
  - record: model:ttft_gateway_estimated_breaches:irate
    expr: |-
      max by (cluster, namespace, model_name, budget) (model:ttft_budget_breaches:irate{vantage="engine", serving_role="both"})
      and on (cluster, namespace, model_name, budget) model:ttft_gateway_certain_breaches:irate{vantage="gateway"}
      and on (cluster, namespace, model_name) model:ttft_gateway_same_requests:info
    labels:
      basis: engines
      serving_role: both
      vantage: gateway
  # The best estimate, which alerts rest on: the larger of the two, kept between the fewest and the
  # most.
  - record: model:ttft_budget_breaches:irate
    expr: |-
      max without (basis) (model:ttft_gateway_estimated_breaches:irate or model:ttft_gateway_certain_breaches:irate{vantage="gateway"}) < model:ttft_gateway_possible_breaches:irate
      or model:ttft_gateway_possible_breaches:irate and model:ttft_gateway_certain_breaches:irate{vantage="gateway"}
    labels:
      serving_role: both
      vantage: gateway
- name: ttft-gateway-phases
  interval: 15s
  rules:
  # Requests at the gateway.
  - record: model:ttft_gateway_requests:rate1m
    expr: max by (cluster, namespace, model_name) (model:ttft_gateway_histogram_count:rate1m)
  # The sum of their TTFTs.
  - record: model:ttft_gateway_first_token_seconds:rate1m
    expr: max by (cluster, namespace, model_name) (model:ttft_gateway_histogram_sum:rate1m)
  # Their mean TTFT.
  - record: model:ttft_gateway_first_token_seconds:mean5m
    expr: |-
      sum_over_time(model:ttft_gateway_first_token_seconds:rate1m[5m])
      /
      (sum_over_time(model:ttft_gateway_requests:rate1m[5m]) > 0)
  # Requests at the engines behind it, at the same moments. Separate prefill and decode pools are
  # left out, since each request is in both.
  - record: model:ttft_gateway_engine_requests:rate1m
    expr: |-
      sum by (cluster, namespace, model_name) (
        rate(ttft_first_token_seconds_count{serving_role="both"}[1m])
        or (irate(ttft_first_token_seconds_count{serving_role="both"}[3m]) and ttft_first_token_seconds_count{serving_role="both"})
      )
      and model:ttft_gateway_requests:rate1m
  # Their mean TTFT.
  - record: model:ttft_gateway_engine_first_token_seconds:mean1m
    expr: |-
      sum by (cluster, namespace, model_name) (
        rate(ttft_first_token_seconds_sum{serving_role="both"}[1m])
        or (irate(ttft_first_token_seconds_sum{serving_role="both"}[3m]) and ttft_first_token_seconds_sum{serving_role="both"})
      )
      /
      (model:ttft_gateway_engine_requests:rate1m > 0)
  # Direct traffic, retries and replies that are not streamed move this away from 1.
  - record: model:ttft_gateway_requests_per_engine_requests:ratio_rate5m
    expr: |-
      sum_over_time(model:ttft_gateway_requests:rate1m[5m])
      /
      (sum_over_time(model:ttft_gateway_engine_requests:rate1m[5m]) > 0)
  # Both sides count much the same requests, and every replica is scraped. The time in one that is
  # not would be taken for the gateway's.
  - record: model:ttft_gateway_same_requests:info
    expr: |-
      group by (cluster, namespace, model_name) (model:ttft_gateway_requests_per_engine_requests:ratio_rate5m >= 0.8 <= 1.25)
      unless on (cluster, namespace, model_name) replica:ttft_engine_unscraped:info
  # No replica is ready. A failed scrape also hides one, so it takes a sign: a replica that is not
  # ready, one that has not yet named its model, or a minute with no first token.
  - record: model:ttft_gateway_no_ready_replica:info
    expr: |-
      group by (cluster, namespace, model_name) (
        (
          (model:ttft_gateway_joined:info and on (cluster, namespace, model_name) (model:ttft_replicas:count or model:ttft_gateway_requests:rate1m == 0))
          or
          (model:ttft_gateway_joined:info and on (cluster, namespace) model:ttft_replicas:count{model_name=""})
        )
        unless on (cluster, namespace, model_name) (
          (model:ttft_replicas:count{state=~"ready|stalled|unreadable"})
          or
          (last_over_time(replica:ttft_engine_unscraped:info[90s]) and on (cluster, namespace, model_name) model:ttft_gateway_requests:rate1m > 0)
        )
      )
  # The time that the gateway saw and the engines did not is a cold start if no replica was ready
  # within the last 3 minutes.
  - record: model:ttft_gateway_phase_seconds:rate1m
    expr: |-
      model:ttft_gateway_first_token_seconds:rate1m
      - model:ttft_gateway_requests:rate1m * model:ttft_gateway_engine_first_token_seconds:mean1m
      and present_over_time(model:ttft_gateway_no_ready_replica:info[3m])
    labels:
      phase: cold_start
  # Otherwise it is the gateway's own.
  - record: model:ttft_gateway_phase_seconds:rate1m
    expr: |-
      model:ttft_gateway_first_token_seconds:rate1m
      - model:ttft_gateway_requests:rate1m * model:ttft_gateway_engine_first_token_seconds:mean1m
      and model:ttft_gateway_same_requests:info
      unless present_over_time(model:ttft_gateway_no_ready_replica:info[3m])
    labels:
      phase: gateway
  # An estimate for each request. The two sides count at different moments, so one minute's
  # difference can be negative; if that of five is, it is unknown.
  - record: model:ttft_gateway_phase_seconds:mean5m
    expr: |-
      (
        sum_over_time(model:ttft_gateway_phase_seconds:rate1m[5m])
        / ignoring (phase) group_left ()
        (sum_over_time(model:ttft_gateway_requests:rate1m[5m]) > 0)
      ) >= 0
  # A gateway does not split its slow requests, so only a phase that is most of the mean is named.
  - record: model:ttft_budget_verdict_from_counters:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role, budget, vantage, phase) (
        (model:ttft_budget_breaches:sum5m{vantage="gateway"} > 0)
        * on (cluster, namespace, model_name) group_left (phase)
        (model:ttft_gateway_phase_seconds:mean5m >= ignoring (phase) group_left () 0.7 * model:ttft_gateway_first_token_seconds:mean5m)
      )
    labels:
      basis: mean
  # An estimate of the requests that met a cold start: those over budget at such times.
  - record: model:ttft_gateway_cold_start_requests:rate1m
    expr: |-
      sum by (cluster, namespace, model_name) (model:ttft_budget_certain_breaches:rate1m{vantage="gateway"}) and present_over_time(model:ttft_gateway_no_ready_replica:info[3m])
      or 0 * model:ttft_gateway_requests:rate1m
  # Their share of the last hour's requests.
  - record: model:ttft_gateway_cold_start_requests_per_requests:ratio_rate1h
    expr: |-
      sum_over_time(model:ttft_gateway_cold_start_requests:rate1m[1h])
      /
      (sum_over_time(model:ttft_gateway_requests:rate1m[1h]) > 0)
