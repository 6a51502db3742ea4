# Made by `ttft generate`; changes here are lost when it runs again.
groups:
- name: ttft-budget
  rules:
  - record: model:ttft_budget_allowed_breaches:ratio
    expr: |-
      max by (cluster, namespace, model_name, serving_role, budget, vantage) (
        0 * ttft_budget_requests_total
        + ignoring (target, model_name, serving_role, vantage) group_left ()
        (1 - ttft_budget_target_ratio)
      )
  - record: model:ttft_budget_seconds:max
    expr: |-
      max by (cluster, namespace, model_name, serving_role, budget, vantage) (
        0 * ttft_budget_requests_total
        + ignoring (target, model_name, serving_role, vantage) group_left ()
        ttft_budget_seconds
      )
  - record: model:ttft_budget_certain_breaches_per_requests:ratio_rate5m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role, budget, vantage) (rate(ttft_budget_certain_breaches_total[5m]))
      /
      (sum by (cluster, namespace, model_name, serving_role, budget, vantage) (rate(ttft_budget_requests_total[5m])) > 0)
  - record: model:ttft_budget_certain_breaches_per_requests:ratio_rate1h
    expr: |-
      sum by (cluster, namespace, model_name, serving_role, budget, vantage) (rate(ttft_budget_certain_breaches_total[1h]))
      /
      (sum by (cluster, namespace, model_name, serving_role, budget, vantage) (rate(ttft_budget_requests_total[1h])) > 0)
  - record: model:ttft_budget_certain_breaches_per_requests:ratio_rate30m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role, budget, vantage) (rate(ttft_budget_certain_breaches_total[30m]))
      /
      (sum by (cluster, namespace, model_name, serving_role, budget, vantage) (rate(ttft_budget_requests_total[30m])) > 0)
  - record: model:ttft_budget_certain_breaches_per_requests:ratio_rate6h
    expr: |-
      sum by (cluster, namespace, model_name, serving_role, budget, vantage) (rate(ttft_budget_certain_breaches_total[6h]))
      /
      (sum by (cluster, namespace, model_name, serving_role, budget, vantage) (rate(ttft_budget_requests_total[6h])) > 0)
  - record: model:ttft_budget_overrun_seconds:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role, budget, vantage, phase) (rate(ttft_budget_overrun_seconds_total[5m]))
  - alert: TTFTBudgetBurn
    expr: |-
      (
        (
          model:ttft_budget_certain_breaches_per_requests:ratio_rate5m > 14.4 * model:ttft_budget_allowed_breaches:ratio
          or model:ttft_budget_certain_breaches_per_requests:ratio_rate5m > (1 + model:ttft_budget_allowed_breaches:ratio) / 2
        )
        and (
          model:ttft_budget_certain_breaches_per_requests:ratio_rate1h > 14.4 * model:ttft_budget_allowed_breaches:ratio
          or model:ttft_budget_certain_breaches_per_requests:ratio_rate1h > (1 + model:ttft_budget_allowed_breaches:ratio) / 2
        )
        and sum by (cluster, namespace, model_name, serving_role, budget, vantage) (increase(ttft_budget_certain_breaches_total[1h])) >= 10
      )
      or
      (
        (
          model:ttft_budget_certain_breaches_per_requests:ratio_rate30m > 6 * model:ttft_budget_allowed_breaches:ratio
          or model:ttft_budget_certain_breaches_per_requests:ratio_rate30m > (1 + model:ttft_budget_allowed_breaches:ratio) / 2
        )
        and (
          model:ttft_budget_certain_breaches_per_requests:ratio_rate6h > 6 * model:ttft_budget_allowed_breaches:ratio
          or model:ttft_budget_certain_breaches_per_requests:ratio_rate6h > (1 + model:ttft_budget_allowed_breaches:ratio) / 2
        )
        and sum by (cluster, namespace, model_name, serving_role, budget, vantage) (increase(ttft_budget_certain_breaches_total[6h])) >= 10
      )
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: Too many requests are over the TTFT budget.
      description: |-
        {{- $of := printf "{cluster=%q,namespace=%q,model_name=%q,serving_role=%q,budget=%q,vantage=%q}" $labels.cluster $labels.namespace $labels.model_name $labels.serving_role $labels.budget $labels.vantage -}}
        {{- $overrun := printf "model:ttft_budget_overrun_seconds:rate5m%s" $of -}}
        {{- $whole := printf "ignoring (phase) group_left () sum without (phase) (%s)" $overrun -}}
        {{ $labels.model_name }}: at least {{ $value | humanizePercentage }} of requests are over the
        {{- with query (printf "model:ttft_budget_seconds:max%s" $of) }} {{ . | first | value | humanizeDuration }}
        {{- end }} TTFT budget.
        {{- with query (printf "topk(1, %s > 0) / %s" $overrun $whole) }}
        {{- $phase := . | first | label "phase" }}
        {{- if eq $phase "unattributed" }} The engine does not say where the time goes.
        {{- else }} {{ . | first | value | humanizePercentage }} of the overrun is {{ $phase }}.{{ end }}
        {{- if eq $phase "queue" }} Requests arrive faster than the engine starts them. Add replicas or shed load.{{ end }}
        {{- if eq $phase "prefill" }} Computing the prompt is slow. Shorten prompts, put their shared part first so that the prefix cache hits, or add compute.{{ end }}
        {{- if eq $phase "overhead" }} The time went outside the engine's named phases. When large, that is mostly hidden queueing behind other requests' steps; when small, the API server and tokenising.{{ end }}
        {{- else }} No slow request has finished in 5 minutes, so no phase is named.{{ end }}
