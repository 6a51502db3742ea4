# Made by `ttft generate`; changes here are lost when it runs again.
groups:
- name: ttft-replicas
  interval: 15s
  rules:
  # 1 for each replica, with its model and state. One whose model is not known yet has no info
  # series, so one of its states stands in: anything to the power of 0 is 1.
  - record: replica:ttft_engine_state:info
    expr: |-
      (ttft_engine_info or ignoring (model_name, serving_role, engine, state) ttft_engine_state{state="ready"} ^ 0)
      * ignoring (model_name, serving_role, engine, state) group_left (state)
      (ttft_engine_state == 1)
  # How many of a model's replicas are in each state.
  - record: model:ttft_replicas:count
    expr: count by (cluster, namespace, model_name, serving_role, state) (replica:ttft_engine_state:info)
  # Replicas that were ready when their sidecar's scrapes began to fail.
  - record: replica:ttft_engine_unscraped:info
    expr: |-
      (last_over_time(replica:ttft_engine_state:info{state="ready"}[90s]) or last_over_time(replica:ttft_engine_unscraped:info[90s]))
      and on (job, instance) up == 0
  # The value is how many replicas are seen to be stalled. Once firing, it stays for 150s after the
  # last, so that a failed scrape does not resolve it and page again.
  - alert: TTFTEngineStalled
    expr: |-
      sum by (cluster, namespace, model_name, serving_role) (model:ttft_replicas:count{state="stalled"})
      or (
        0 * sum by (cluster, namespace, model_name, serving_role) (last_over_time(model:ttft_replicas:count{state="stalled"}[150s]))
        and on (cluster, namespace, model_name, serving_role) ALERTS{alertname="TTFTEngineStalled", alertstate="firing"}
      )
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: |-
        {{ if $value }}An engine is stalled: requests are in it and no token is coming.
        {{- else }}An engine was stalled.{{ end }}
      description: |-
        {{- $pool := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") -}}
        {{- $stalled := or (query (printf `topk(5, replica:ttft_engine_state:info{state="stalled",%s})` $pool)) (query (printf `topk(5, last_over_time(replica:ttft_engine_state:info{state="stalled",%s}[150s]))` $pool)) -}}
        {{ or $labels.model_name "An unnamed model" | reReplaceAll `\pC+` " " }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: {{ if $value }}{{ printf "%.0f" $value }}
        {{- with query (printf `sum(model:ttft_replicas:count{%s})` $pool) }}{{ with first . }} of {{ value . }}{{ end }}{{ end }} replicas stalled: {{ range $index, $_ := $stalled }}{{ if $index }}, {{ end }}{{ label "target" . | reReplaceAll `\pC+` " " }} at {{ or (label "pod" .) (label "instance" .) | reReplaceAll `\pC+` " " }}{{ end }}. Requests are in the engine and no token is coming, though /health may say 200.
        {{- else }}{{ range $index, $_ := $stalled }}{{ if $index }}, {{ end }}{{ label "target" . | reReplaceAll `\pC+` " " }} at {{ or (label "pod" .) (label "instance" .) | reReplaceAll `\pC+` " " }}{{ end }} stalled. That has ended, or a scrape has failed; this alert resolves within 150s.{{ end }}
      cause: stall
      replica: |-
        {{- $pool := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") -}}
        {{- $stalled := or (query (printf `topk(5, replica:ttft_engine_state:info{state="stalled",%s})` $pool)) (query (printf `topk(5, last_over_time(replica:ttft_engine_state:info{state="stalled",%s}[150s]))` $pool)) -}}
        {{ range $index, $_ := $stalled }}{{ if $index }}, {{ end }}{{ label "instance" . | reReplaceAll `\pC+` " " }}/{{ label "target" . | reReplaceAll `\pC+` " " }}{{ end }}
      action: Stop sending traffic to the replica, save its log, then restart it.
      runbook: alerts/runbooks.md#ttftenginestalled
  # How many replicas Kubernetes sends requests to. Absent without kube-state-metrics.
  - record: model:ttft_replicas_available:sum
    expr: |-
      sum by (cluster, namespace, model_name, serving_role) (
        workload:ttft_engine:info
        * on (cluster, namespace, workload) group_left () (
          max by (cluster, namespace, workload) (label_replace(kube_deployment_status_replicas_available, "workload", "$1", "deployment", "(.+)"))
          or max by (cluster, namespace, workload) (label_replace(kube_statefulset_status_replicas_ready, "workload", "$1", "statefulset", "(.+)"))
        )
      )
  # Replicas that answer. One whose answer cannot be read may still serve, unless Kubernetes has
  # none available.
  - record: model:ttft_replicas_answering:count
    expr: |-
      count by (cluster, namespace, model_name, serving_role) (
        replica:ttft_engine_state:info{state=~"ready|stalled|sleeping"}
        or (replica:ttft_engine_state:info{state=~"unreadable"} unless on (cluster, namespace, model_name, serving_role) model:ttft_replicas_available:sum == 0)
      )
  # How many replicas Kubernetes asks for, or else how many are down or starting.
  - record: model:ttft_replicas_expected:count
    expr: |-
      model:ttft_replicas_wanted:sum > 0
      or count by (cluster, namespace, model_name, serving_role) (replica:ttft_engine_state:info{state=~"down|starting"})
  # Models that should have a replica by now: one answered lately, one has been expected for 8
  # minutes, or one is down. With the alert's 2 minutes, a start from zero gets 10.
  - record: model:ttft_replica_due:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role) (
        (
          present_over_time(model:ttft_replicas_answering:count[5m])
          or (model:ttft_replicas_expected:count offset 8m unless present_over_time(model:ttft_replicas_answering:count[8m]))
        )
        unless min_over_time(model:ttft_replicas_wanted:sum[6m]) == 0
        or model:ttft_replicas:count{state="down"}
      )
  # No outage: Kubernetes asks for no replica.
  - record: model:ttft_no_replica_excused:info
    expr: group by (cluster, namespace, model_name, serving_role) (model:ttft_replicas_wanted:sum == 0)
    labels:
      reason: scaled_to_zero
  # No outage of its own: an engine with no known model may be a new replica of any model beside it.
  - record: model:ttft_no_replica_excused:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role) (
        last_over_time(model:ttft_replicas:count{model_name=""}[150s])
        and on (cluster, namespace) (model:ttft_replicas:count{model_name!=""} or model:ttft_replicas_wanted:sum)
      )
    labels:
      reason: unnamed
  # No outage: Kubernetes has pods available, and no sidecar is in sight. The wait is because a dead
  # node's pods count as available for a minute.
  - record: model:ttft_no_replica_excused:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role) (
        model:ttft_replicas_available:sum > 0
        unless on (cluster, namespace, model_name, serving_role) present_over_time(model:ttft_replicas:count[90s])
        unless on (cluster, namespace) last_over_time(model:ttft_replicas:count{model_name=""}[150s])
      )
    labels:
      reason: unwatched
  # No outage: Kubernetes has pods available, and a ready replica's scrapes keep failing.
  - record: model:ttft_no_replica_excused:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role) (
        model:ttft_replicas_available:sum > 0
        and on (cluster, namespace, model_name, serving_role) (replica:ttft_engine_unscraped:info and replica:ttft_engine_unscraped:info offset 90s)
      )
    labels:
      reason: unscraped
  # The value is how many replicas are expected. Once firing, it stays for 150s after its series
  # vanish, but ends as soon as a replica answers.
  - alert: TTFTNoReadyReplica
    expr: |-
      (
        (model:ttft_replicas_expected:count and on (cluster, namespace, model_name, serving_role) (model:ttft_replica_due:info or ALERTS{alertname="TTFTNoReadyReplica", alertstate="firing"}))
        or (0 * last_over_time(model:ttft_replicas_expected:count[150s]) and on (cluster, namespace, model_name, serving_role) ALERTS{alertname="TTFTNoReadyReplica", alertstate="firing"})
      )
      unless on (cluster, namespace, model_name, serving_role) (model:ttft_replicas_answering:count or model:ttft_no_replica_excused:info)
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: 'Outage: no ready replica.'
      description: |-
        {{- $pool := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") -}}
        {{ or $labels.model_name "An unnamed model" | reReplaceAll `\pC+` " " }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: {{ if $value }}no replica is ready.
        {{- with query (printf `model:ttft_replicas_wanted:sum{%s}` $pool) }}{{ with first . }} Kubernetes asks for {{ value . }}.{{ end }}{{ end }}
        {{- with query (printf `model:ttft_replicas:count{state="starting",%s}` $pool) }}{{ with first . }} {{ value . | printf "%.0f" }} {{ if eq (value .) 1.0 }}is{{ else }}are{{ end }} starting.{{ end }}{{ end }}
        {{- with query (printf `model:ttft_replicas:count{state="down",%s}` $pool) }}{{ with first . }} {{ value . | printf "%.0f" }} {{ if eq (value .) 1.0 }}is{{ else }}are{{ end }} down.{{ end }}{{ end }}
        {{- else }}no replica was ready. Its pods are gone, or cannot be scraped; this alert resolves within 150s.{{ end }}
      action: Read the engine's log, or the pod's events if it is pending. If it began with a rollout, roll back.
      runbook: alerts/runbooks.md#ttftnoreadyreplica
- name: ttft-budget
  interval: 15s
  rules:
  # The budget, from the sidecars' config. In a rollout each judges by its own, and the loosest is
  # shown.
  - record: model:ttft_budget_seconds:max
    expr: |-
      max by (cluster, namespace, model_name, serving_role, budget, vantage) (
        0 * ttft_budget_requests_total
        + ignoring (target, model_name, serving_role, vantage) group_left ()
        ttft_budget_seconds
      )
  # The share of requests that the target allows over it.
  - record: model:ttft_budget_allowed_breaches:ratio
    expr: |-
      max by (cluster, namespace, model_name, serving_role, budget, vantage) (
        0 * ttft_budget_requests_total
        + ignoring (target, model_name, serving_role, vantage) group_left ()
        (1 - ttft_budget_target_ratio)
      )
  # The share that pages when it lasts: page_at, or its default for an older sidecar.
  - record: model:ttft_budget_paging_breaches:ratio
    expr: |-
      max by (cluster, namespace, model_name, serving_role, budget, vantage) (
        0 * ttft_budget_requests_total
        + ignoring (target, model_name, serving_role, vantage) group_left ()
        ttft_budget_page_ratio
      )
      or 4 * model:ttft_budget_allowed_breaches:ratio{vantage!="gateway"} < (1 + model:ttft_budget_allowed_breaches:ratio{vantage!="gateway"}) / 2
      or (1 + model:ttft_budget_allowed_breaches:ratio{vantage!="gateway"}) / 2
  - record: model:ttft_budget_requests:rate1m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role, budget, vantage) (
        rate(ttft_budget_requests_total[1m])
        or (irate(ttft_budget_requests_total[3m]) and ttft_budget_requests_total)
      )
  # Requests over budget, by the sidecars' best estimate. Alerts rest on this.
  - record: model:ttft_budget_breaches:rate1m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role, budget, vantage) (
        rate(ttft_budget_breaches_total[1m])
        or (irate(ttft_budget_breaches_total[3m]) and ttft_budget_breaches_total)
      )
  - record: model:ttft_budget_breaches:sum5m
    expr: 15 * sum_over_time(model:ttft_budget_breaches:rate1m[5m:15s])
  - record: model:ttft_budget_breaches_per_requests:ratio_rate1m
    expr: |-
      model:ttft_budget_breaches:rate1m
      /
      (model:ttft_budget_requests:rate1m > 0)
  # The alert quotes this one, and a sum of rates would lag. A gateway has only those.
  - record: model:ttft_budget_breaches_per_requests:ratio_rate5m
    expr: |-
      (
        sum by (cluster, namespace, model_name, serving_role, budget, vantage) (rate(ttft_budget_breaches_total[5m]))
        /
        (sum by (cluster, namespace, model_name, serving_role, budget, vantage) (rate(ttft_budget_requests_total[5m])) > 0)
      )
      or
      (
        sum_over_time(model:ttft_budget_breaches:rate1m[5m])
        /
        (sum_over_time(model:ttft_budget_requests:rate1m[5m]) > 0)
      )
  - record: model:ttft_budget_breaches_per_requests:ratio_rate10m
    expr: |-
      sum_over_time(model:ttft_budget_breaches:rate1m[10m])
      /
      (sum_over_time(model:ttft_budget_requests:rate1m[10m]) > 0)
  - record: model:ttft_budget_breaches_per_requests:ratio_rate30m
    expr: |-
      sum_over_time(model:ttft_budget_breaches:rate1m[30m])
      /
      (sum_over_time(model:ttft_budget_requests:rate1m[30m]) > 0)
  # The fewest and the most requests that can have been over budget.
  - record: model:ttft_budget_certain_breaches:rate1m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role, budget, vantage) (
        rate(ttft_budget_certain_breaches_total[1m])
        or (irate(ttft_budget_certain_breaches_total[3m]) and ttft_budget_certain_breaches_total)
      )
  - record: model:ttft_budget_possible_breaches:rate1m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role, budget, vantage) (
        rate(ttft_budget_possible_breaches_total[1m])
        or (irate(ttft_budget_possible_breaches_total[3m]) and ttft_budget_possible_breaches_total)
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
  - record: model:ttft_budget_possible_breaches_per_requests:ratio_rate1h
    expr: |-
      sum_over_time(model:ttft_budget_possible_breaches:rate1m[1h])
      /
      (sum_over_time(model:ttft_budget_requests:rate1m[1h]) > 0)
- name: ttft-peers
  interval: 15s
  rules:
  # One that was starting or down got less traffic for that reason, so it is no peer.
  - record: replica:ttft_budget_requests:rate5m
    expr: |-
      rate(ttft_budget_requests_total{vantage="engine"}[5m]) and ttft_budget_requests_total{vantage="engine"}
      unless on (job, instance, target) present_over_time(replica:ttft_engine_state:info{state!~"ready|stalled"}[5m])
  - record: replica:ttft_budget_breaches:rate5m
    expr: |-
      rate(ttft_budget_breaches_total{vantage="engine"}[5m]) and ttft_budget_breaches_total{vantage="engine"}
      and replica:ttft_budget_requests:rate5m
  # Replicas that miss the budget at least as often as their pool.
  - record: replica:ttft_budget_breaches_per_requests:above_pool5m
    expr: |-
      (replica:ttft_budget_breaches:rate5m > 0) / replica:ttft_budget_requests:rate5m
      >= on (cluster, namespace, model_name, serving_role, budget, vantage) group_left ()
      (
        sum by (cluster, namespace, model_name, serving_role, budget, vantage) (replica:ttft_budget_breaches:rate5m)
        / sum by (cluster, namespace, model_name, serving_role, budget, vantage) (replica:ttft_budget_requests:rate5m)
      )
  - record: model:ttft_worse_replicas_breaches_per_requests:ratio_rate5m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role, budget, vantage) (replica:ttft_budget_breaches:rate5m and replica:ttft_budget_breaches_per_requests:above_pool5m)
      / sum by (cluster, namespace, model_name, serving_role, budget, vantage) (replica:ttft_budget_requests:rate5m and replica:ttft_budget_breaches_per_requests:above_pool5m)
  - record: model:ttft_other_replicas_breaches_per_requests:ratio_rate5m
    expr: |-
      (
        sum by (cluster, namespace, model_name, serving_role, budget, vantage) (replica:ttft_budget_breaches:rate5m unless replica:ttft_budget_breaches_per_requests:above_pool5m)
        / sum by (cluster, namespace, model_name, serving_role, budget, vantage) (replica:ttft_budget_requests:rate5m unless replica:ttft_budget_breaches_per_requests:above_pool5m)
      ) >= 0
  # They are to blame if there are others, and those miss it a fifth as often or less.
  - record: replica:ttft_budget_breaches_per_requests:blamed5m
    expr: |-
      replica:ttft_budget_breaches_per_requests:above_pool5m
      and on (cluster, namespace, model_name, serving_role, budget, vantage) 300 * sum by (cluster, namespace, model_name, serving_role, budget, vantage) (replica:ttft_budget_breaches:rate5m and replica:ttft_budget_breaches_per_requests:above_pool5m) >= 8
      and on (cluster, namespace, model_name, serving_role, budget, vantage) (replica:ttft_budget_requests:rate5m unless replica:ttft_budget_breaches_per_requests:above_pool5m)
      unless on (cluster, namespace, model_name, serving_role, budget, vantage) model:ttft_other_replicas_breaches_per_requests:ratio_rate5m > 0.2 * model:ttft_worse_replicas_breaches_per_requests:ratio_rate5m
  # Those that it served, those by which its queue grew, and those that gave up.
  - record: replica:ttft_work:mean2m
    expr: |-
      (rate(ttft_first_token_seconds_count[2m]) + deriv(ttft_requests_waiting[2m]) or rate(ttft_first_token_seconds_count[2m]))
      + (sum without (outcome) (rate(ttft_requests_total{outcome="abandoned"}[2m])) or 0 * rate(ttft_first_token_seconds_count[2m]))
    labels:
      measure: arrivals
  - record: replica:ttft_work:mean2m
    expr: rate(ttft_output_tokens_total[2m])
    labels:
      measure: output_tokens
  - record: replica:ttft_work:mean2m
    expr: sum without (source) (rate(ttft_prompt_tokens_total{source="computed"}[2m]))
    labels:
      measure: computed_tokens
  - record: replica:ttft_work:mean2m
    expr: |-
      rate(ttft_inter_token_seconds_sum[2m])
      / (rate(ttft_inter_token_seconds_count[2m]) > 0)
    labels:
      measure: step
  # The replicas that are to blame, against the others.
  - record: model:ttft_work:blamed_per_peers
    expr: |-
      avg by (cluster, namespace, model_name, serving_role, measure) (replica:ttft_work:mean2m and ignoring (budget, vantage, measure) replica:ttft_budget_breaches_per_requests:blamed5m)
      / avg by (cluster, namespace, model_name, serving_role, measure) (
        replica:ttft_work:mean2m and ignoring (budget, vantage, measure) replica:ttft_budget_requests:rate5m
        unless ignoring (budget, vantage, measure) replica:ttft_budget_breaches_per_requests:blamed5m
      )
  # No replica can see these causes by itself. Those to blame get far more requests, and could serve
  # an even share.
  - record: model:ttft_fleet_cause:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role) (
        model:ttft_work:blamed_per_peers{measure="arrivals"} >= 1.5
        and on (cluster, namespace, model_name, serving_role) avg by (cluster, namespace, model_name, serving_role) (replica:ttft_work:mean2m{measure="arrivals"} and ignoring (budget, vantage, measure) replica:ttft_budget_requests:rate5m)
        <= 0.85 * avg by (cluster, namespace, model_name, serving_role) ((rate(ttft_first_token_seconds_count[1m]) or rate(ttft_first_token_seconds_count[2m])) and ignoring (budget, vantage, measure) replica:ttft_budget_breaches_per_requests:blamed5m)
      )
    labels:
      cause: uneven_routing
      advice: Some replicas get far more requests than others that have room. Look for sticky sessions, long-lived connections or prefix affinity, and route by load; more replicas will not help.
  # Their steps take longer, for no more work.
  - record: model:ttft_fleet_cause:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role) (
        model:ttft_work:blamed_per_peers{measure="step"} >= 1.5
        unless on (cluster, namespace, model_name, serving_role) model:ttft_work:blamed_per_peers{measure=~".*_tokens"} > 1.15
        unless on (cluster, namespace, model_name, serving_role) model:ttft_work:blamed_per_peers{measure="arrivals"} >= 1.5
      )
    labels:
      cause: slow_replica
      advice: A replica is slower than its peers under like traffic. Replace it or move it to another node, then look at its GPU, its CPU limit, its version and its flags.
  # A sixth fewer replicas serve than before, and one is starting.
  - record: model:ttft_fleet_cause:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role) (
        avg_over_time(model:ttft_replicas:count{state="ready"}[30m] offset 5m)
        >= 1.2 * avg_over_time(model:ttft_replicas:count{state="ready"}[2m])
        and on (cluster, namespace, model_name, serving_role) present_over_time(model:ttft_replicas:count{state="starting"}[2m])
      )
    labels:
      cause: cold_start
      advice: A replica is still starting, and the others carry its load. Start the new one before the old one stops, keep a spare, and shorten the start's longest step.
- name: ttft-capacity
  interval: 15s
  rules:
  # Requests that arrive, served or not. Where an engine does not count them: first tokens, the
  # growth of the queue, and clients that gave up.
  - record: model:ttft_arrivals:rate2m
    expr: |-
      clamp_min(sum by (cluster, namespace, model_name, serving_role) (
        rate(ttft_arrivals_total[2m])
        or (irate(ttft_arrivals_total[3m]) and ttft_arrivals_total)
        or ignoring (engine, state, measure) replica:ttft_work:mean2m{measure="arrivals"}
      ), 0)
  # Ready replicas. One whose scrape fails counts for as long as its requests do.
  - record: model:ttft_replicas_serving:count
    expr: |-
      count by (cluster, namespace, model_name, serving_role) (
        replica:ttft_engine_state:info{state="ready"}
        or (replica:ttft_engine_unscraped:info and ignoring (engine, state, measure) replica:ttft_work:mean2m{measure="arrivals"})
      )
  # What one of them serves within budget: the mean of those that have had an estimate in the last 5
  # minutes.
  - record: model:ttft_capacity_requests_per_second:avg
    expr: |-
      avg by (cluster, namespace, model_name, serving_role) (
        avg_over_time(ttft_capacity_requests_per_second[5m]) > 0
        and ignoring (engine, state, measure) (
          replica:ttft_engine_state:info{state="ready"}
          or (replica:ttft_engine_unscraped:info and ignoring (engine, state, measure) replica:ttft_work:mean2m{measure="arrivals"})
        )
      )
  - record: model:ttft_capacity_requests_per_second:sum
    expr: model:ttft_capacity_requests_per_second:avg * model:ttft_replicas_serving:count
  - record: model:ttft_headroom:ratio
    expr: 1 - model:ttft_arrivals:rate2m / model:ttft_capacity_requests_per_second:sum
  # What most replicas run out of first, and their advice.
  - record: model:ttft_capacity_limit:info
    expr: topk by (cluster, namespace, model_name, serving_role) (1, count by (cluster, namespace, model_name, serving_role, limit, advice) (ttft_capacity_info))
  # Replicas are sized for the worst of 10 minutes, so their number rises at once and falls slowly.
  - record: model:ttft_arrivals:max10m
    expr: max_over_time(model:ttft_arrivals:rate2m[10m])
  # The last estimate stands for 30 minutes, which spans a rollout, and lets an autoscaler scale
  # down when the load is too low to give a new one.
  - record: model:ttft_capacity_requests_per_second:min10m
    expr: |-
      min_over_time(model:ttft_capacity_requests_per_second:avg[10m])
      or last_over_time(model:ttft_capacity_requests_per_second:avg[30m])
  # Enough to leave 15% headroom. Absent while no replica is ready, since nothing then counts the
  # requests that arrive.
  - record: model:ttft_replicas_needed:sum
    expr: |-
      clamp_min(ceil(model:ttft_arrivals:max10m
        / (0.85 * model:ttft_capacity_requests_per_second:min10m)), 1)
      and model:ttft_replicas_serving:count
- name: ttft-verdicts
  interval: 15s
  rules:
  - record: model:ttft_budget_tail_requests:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role, budget, vantage) (rate(ttft_budget_tail_requests_total[5m]))
  # The time that requests over budget lost to each phase.
  - record: model:ttft_budget_overrun_seconds:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role, budget, vantage, phase) (rate(ttft_budget_overrun_seconds_total[5m]))
  - record: model:ttft_budget_overrun_seconds:share5m
    expr: |-
      model:ttft_budget_overrun_seconds:rate5m
      / ignoring (phase) group_left ()
      (sum without (phase) (model:ttft_budget_overrun_seconds:rate5m) > 0)
  # What the sidecars say of the last 5 minutes, each weighted by the time lost.
  - record: model:ttft_verdict_seconds:sum
    expr: sum by (cluster, namespace, model_name, serving_role, budget, vantage, phase, cause, advice, basis, doubt) (ttft_verdict_seconds)
  # The phase that lost the most.
  - record: model:ttft_verdict_phase_seconds:max
    expr: topk by (cluster, namespace, model_name, serving_role, budget, vantage) (1, sum by (cluster, namespace, model_name, serving_role, budget, vantage, phase) (model:ttft_verdict_seconds:sum))
  # Of the sidecars that found that phase guilty, the verdict whose cause lost the most.
  - record: model:ttft_verdict_seconds:max
    expr: |-
      topk by (cluster, namespace, model_name, serving_role, budget, vantage) (1, (
        model:ttft_verdict_seconds:sum{advice!=""}
        and on (cluster, namespace, model_name, serving_role, budget, vantage, phase, cause) topk by (cluster, namespace, model_name, serving_role, budget, vantage) (1, (
          sum by (cluster, namespace, model_name, serving_role, budget, vantage, phase, cause) (model:ttft_verdict_seconds:sum{advice!=""})
          and on (cluster, namespace, model_name, serving_role, budget, vantage, phase) model:ttft_verdict_phase_seconds:max
        ))
        or on (cluster, namespace, model_name, serving_role, budget, vantage) model:ttft_verdict_seconds:sum and on (cluster, namespace, model_name, serving_role, budget, vantage, phase) model:ttft_verdict_phase_seconds:max
      ))
  # What used up the capacity comes before the limit that was met, unless traffic also rose by half.
  - record: model:ttft_budget_verdict_of_fleet:info
    expr: |-
      model:ttft_verdict_seconds:max{vantage="engine", phase="queue", cause=~"|slots_full|kv_cache_full|state_pool_full|long_steps"}
      * on (cluster, namespace, model_name, serving_role) group_left (cause, advice)
      (last_over_time(model:ttft_fleet_cause:info[3m])
      and on (cluster, namespace, model_name, serving_role) count by (cluster, namespace, model_name, serving_role) (last_over_time(model:ttft_fleet_cause:info[3m])) == 1)
      unless on (cluster, namespace, model_name, serving_role) (
        avg_over_time(model:ttft_first_token_seconds_count:rate1m[2m])
        >= 1.5 * (avg_over_time(model:ttft_first_token_seconds_count:rate1m[30m] offset 5m) > 0)
      )
  # An older sidecar gives no verdict, nor does one whose budget holds. The phase is then the one
  # with the largest overrun.
  - record: model:ttft_budget_verdict_from_counters:info
    expr: group by (cluster, namespace, model_name, serving_role, budget, vantage, phase) (topk by (cluster, namespace, model_name, serving_role, budget, vantage) (1, model:ttft_budget_overrun_seconds:rate5m > 0))
    labels:
      basis: overrun
  # But requests are split only when they finish, so until most have, a long queue is it.
  - record: model:ttft_budget_verdict_from_counters:info
    expr: |-
      present_over_time((model:ttft_budget_long_queue:ratio > model:ttft_budget_paging_breaches:ratio or model:ttft_budget_long_queue:ratio and model:ttft_budget_misses_per_requests:ratio_irate > model:ttft_budget_paging_breaches:ratio)[150s:15s])
      unless (
        2 * model:ttft_budget_tail_requests:rate5m > sum by (cluster, namespace, model_name, serving_role, budget, vantage) (rate(ttft_budget_breaches_total[5m]))
        and model:ttft_budget_breaches_per_requests:ratio_rate5m > model:ttft_budget_allowed_breaches:ratio and model:ttft_budget_requests:rate1m > 0
      )
    labels:
      phase: queue
      basis: backlog
  # The first that there is of: that verdict with the fleet's cause, that verdict, the last one
  # before a failed scrape, and one from counters.
  - record: model:ttft_budget_verdict:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role, budget, vantage, phase, cause, advice, basis, doubt) (
        model:ttft_budget_verdict_of_fleet:info
        or on (cluster, namespace, model_name, serving_role, budget, vantage) model:ttft_verdict_seconds:max
        or on (cluster, namespace, model_name, serving_role, budget, vantage) topk by (cluster, namespace, model_name, serving_role, budget, vantage) (1, last_over_time(model:ttft_verdict_seconds:max[150s]))
        or on (cluster, namespace, model_name, serving_role, budget, vantage) model:ttft_budget_verdict_from_counters:info{basis="backlog"}
        or on (cluster, namespace, model_name, serving_role, budget, vantage) model:ttft_budget_verdict_from_counters:info
      )
  - record: model:ttft_budget_guilty_phase:info
    expr: group by (cluster, namespace, model_name, serving_role, budget, vantage, phase, basis) (model:ttft_budget_verdict:info{phase!="unattributed"})
  # With no verdict on the queue, only a full KV cache is named.
  - record: model:ttft_queue_cause:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role, cause) (
        model:ttft_budget_verdict:info{vantage="engine", phase="queue", cause!=""}
        or label_replace(avg_over_time(ttft_requests_waiting[2m]) >= 1 and avg_over_time(ttft_kv_cache_usage_ratio[2m]) >= 0.85, "cause", "kv_cache_full", "", "")
        unless on (cluster, namespace, model_name, serving_role) model:ttft_verdict_seconds:max{vantage="engine", phase="queue"}
      )
- name: ttft-paging
  interval: 15s
  rules:
  - record: model:ttft_first_token_seconds_count:rate1m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role) (
        rate(ttft_first_token_seconds_count[1m])
        or (irate(ttft_first_token_seconds_count[3m]) and ttft_first_token_seconds_count)
      )
  - record: model:ttft_first_token_seconds_count:irate
    expr: |-
      sum by (cluster, namespace, model_name, serving_role) (
        rate(ttft_first_token_seconds_count[20s])
        or (irate(ttft_first_token_seconds_count[3m]) and ttft_first_token_seconds_count)
      )
  # Requests that wait for this pool. Those that wait for another pool's KV are left out, and so is
  # a stalled replica, which has its own alert.
  - record: model:ttft_backlog_requests:sum
    expr: |-
      sum by (cluster, namespace, model_name, serving_role) (
        (clamp_min(ttft_requests_waiting - ttft_requests_deferred, 0) or 1 * ttft_requests_waiting)
        unless ignoring (engine, state, sign) replica:ttft_engine_state:info{state="stalled"}
      )
  # Time spent in that queue for each first token (Little's law). A minute with no first token
  # counts as one.
  - record: model:ttft_queue_wait_seconds:mean1m
    expr: |-
      clamp_min(sum by (cluster, namespace, model_name, serving_role) (
        ((
          rate(ttft_waiting_seconds_total[1m])
          or (irate(ttft_waiting_seconds_total[3m]) and ttft_waiting_seconds_total)
        ) or label_replace(-(
          rate(ttft_deferred_seconds_total[1m])
          or (irate(ttft_deferred_seconds_total[3m]) and ttft_deferred_seconds_total)
        ), "sign", "minus", "", ""))
        unless ignoring (engine, state, sign) replica:ttft_engine_state:info{state="stalled"}
      ), 0)
      / clamp_min(model:ttft_first_token_seconds_count:rate1m, 1 / 60)
  - record: model:ttft_backlog_requests:growth30s
    expr: clamp_min(model:ttft_backlog_requests:sum - model:ttft_backlog_requests:sum offset 30s, 0) / 30
  # The share of new requests that add to the queue rather than get a token; all of them when none
  # gets one. A few that wait long, at low priority, stay a small share.
  - record: model:ttft_unserved_per_requests:ratio
    expr: |-
      model:ttft_backlog_requests:growth30s / (model:ttft_backlog_requests:growth30s + (model:ttft_first_token_seconds_count:irate > 0))
      or model:ttft_first_token_seconds_count:irate == bool 0
    labels:
      fate: waiting
  # Only where the sidecar does not count clients that give up, as an older one does not: 5 or more
  # are waiting, the queue is not growing by a quarter in 30 s, and over half of the time spent in
  # it is in nobody's TTFT.
  - record: model:ttft_unserved_per_requests:ratio
    expr: |-
      1 - sum by (cluster, namespace, model_name, serving_role) (rate(ttft_first_token_seconds_sum[2m])) / (model:ttft_backlog_requests:sum >= 5) > 0.5
      unless sum by (cluster, namespace, model_name, serving_role) (rate(ttft_phase_seconds_total{phase="queue"}[10m]))
        > sum by (cluster, namespace, model_name, serving_role) (rate(ttft_waiting_seconds_total[10m])) / 2
      unless model:ttft_backlog_requests:sum > 1.25 * model:ttft_backlog_requests:sum offset 30s
      unless on (cluster, namespace, model_name, serving_role) ttft_requests_total{outcome="abandoned"}
    labels:
      fate: gone
  # That share, for each budget that the wait alone exceeds. A budget that no request has used for
  # an hour is left out, unless it is the model's loosest.
  - record: model:ttft_budget_long_queue:ratio
    expr: |-
      max by (cluster, namespace, model_name, serving_role) (model:ttft_unserved_per_requests:ratio)
      * on (cluster, namespace, model_name, serving_role) group_right ()
      ((model:ttft_budget_seconds:max{vantage="engine"} < bool on (cluster, namespace, model_name, serving_role) group_left () model:ttft_queue_wait_seconds:mean1m) == 1)
      and on (cluster, namespace, model_name, serving_role) model:ttft_backlog_requests:sum >= 2
      and (
        sum_over_time(model:ttft_budget_requests:rate1m[1h]) > 0
        or model:ttft_budget_seconds:max{vantage="engine"} == on (cluster, namespace, model_name, serving_role) group_left () max by (cluster, namespace, model_name, serving_role) (model:ttft_budget_seconds:max{vantage="engine"})
      )
  # Requests and breaches a second, over the last two scrapes.
  - record: model:ttft_budget_requests:irate
    expr: |-
      sum by (cluster, namespace, model_name, serving_role, budget, vantage) (
        rate(ttft_budget_requests_total[20s])
        or (irate(ttft_budget_requests_total[3m]) and ttft_budget_requests_total)
      )
  - record: model:ttft_budget_breaches:irate
    expr: |-
      sum by (cluster, namespace, model_name, serving_role, budget, vantage) (
        rate(ttft_budget_breaches_total[20s])
        or (irate(ttft_budget_breaches_total[3m]) and ttft_budget_breaches_total)
      )
  - record: model:ttft_budget_breaches_per_requests:ratio_irate
    expr: |-
      model:ttft_budget_breaches:irate
      /
      (model:ttft_budget_requests:irate > 0)
  # The share that is missing the budget now: of those served, or of those left waiting if that is
  # larger.
  - record: model:ttft_budget_misses_per_requests:ratio_irate
    expr: |-
      model:ttft_budget_long_queue:ratio > model:ttft_budget_breaches_per_requests:ratio_irate
      or model:ttft_budget_breaches_per_requests:ratio_irate
      or model:ttft_budget_long_queue:ratio
  # Over a third of requests, and over page_at, have missed the budget for 90 s of the last 2
  # minutes. It takes 10 requests, 3 probes or a long queue. Counts come from rates, so 9.5 stands
  # for 10.
  - record: model:ttft_budget_paging:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role, budget, vantage) (
        15 * count_over_time(((model:ttft_budget_misses_per_requests:ratio_irate > model:ttft_budget_paging_breaches:ratio) > 1 / 3)[2m:15s]) >= 90
        and (
          model:ttft_budget_breaches:sum5m >= 9.5
          or model:ttft_budget_breaches:sum5m{vantage="client"} >= 2.5
          or model:ttft_budget_long_queue:ratio
        )
      )
    labels:
      reason: sudden
  # The share is over page_at now, over 5 minutes and over 10, and has been over it for 4 of the
  # last 20 minutes.
  - record: model:ttft_budget_paging:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role, budget, vantage) (
        model:ttft_budget_misses_per_requests:ratio_irate > model:ttft_budget_paging_breaches:ratio
        and (
          (model:ttft_budget_breaches_per_requests:ratio_rate5m > model:ttft_budget_paging_breaches:ratio
            and model:ttft_budget_breaches_per_requests:ratio_rate10m > model:ttft_budget_paging_breaches:ratio)
          or model:ttft_budget_long_queue:ratio > model:ttft_budget_paging_breaches:ratio
        )
        and 15 * count_over_time((model:ttft_budget_misses_per_requests:ratio_irate > model:ttft_budget_paging_breaches:ratio)[20m:15s]) >= 240
      )
    labels:
      reason: lasting
  # Nearly every probe of the last 200 s was slow, and 3 or more were.
  - record: model:ttft_budget_paging:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role, budget, vantage) (
        sum by (cluster, namespace, model_name, serving_role, budget, vantage) (increase(ttft_budget_breaches_total{vantage="client"}[200s])) >= 2.5
        and (sum by (cluster, namespace, model_name, serving_role, budget, vantage) (increase(ttft_budget_breaches_total{vantage="client"}[200s]))
          / sum by (cluster, namespace, model_name, serving_role, budget, vantage) (increase(ttft_budget_requests_total{vantage="client"}[200s]))
          > model:ttft_budget_paging_breaches:ratio) > 0.8
      )
    labels:
      reason: probes
  # An alert that is firing goes on while the share is over three quarters of page_at, so that one
  # incident is one page.
  - record: model:ttft_budget_paging:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role, budget, vantage) (
        model:ttft_budget_breaches_per_requests:ratio_rate1m > 0.75 * model:ttft_budget_paging_breaches:ratio
        and model:ttft_budget_breaches_per_requests:ratio_rate5m > 0.75 * model:ttft_budget_paging_breaches:ratio
        and on (cluster, namespace, model_name, serving_role, budget, vantage) ALERTS{alertname="TTFTBudgetBurn", alertstate="firing"}
      )
    labels:
      reason: not_over
  # Fires for any of the reasons above, and for 5 minutes more, which also spans a failed scrape. It
  # is not held beside an alert that inhibits it, or it would outlast that one and page again. The
  # value is the breaches of the last 5 minutes.
  - alert: TTFTBudgetBurn
    expr: |-
      model:ttft_budget_breaches:sum5m
      and on (cluster, namespace, model_name, serving_role, budget, vantage) (
        model:ttft_budget_paging:info
        or (
          present_over_time(model:ttft_budget_paging:info[5m])
          and on (cluster, namespace, model_name, serving_role, budget, vantage) ALERTS{alertname="TTFTBudgetBurn", alertstate="firing"}
          unless on (cluster, namespace, model_name) ALERTS{alertname=~"TTFTEngineStalled|TTFTNoReadyReplica", alertstate="firing"}
          unless on (cluster, namespace, model_name, serving_role, budget, vantage) (ALERTS{alertname="TTFTBudgetBurn", alertstate="firing", vantage!="engine"} and on (model_name) ALERTS{alertname="TTFTBudgetBurn", alertstate="firing", vantage="engine"})
        )
      )
    for: 0s
    labels:
      severity: critical
    annotations:
      summary: |-
        {{- $judged := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q,budget=%q,vantage=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") (index $labels "budget") (index $labels "vantage") -}}
        TTFT {{ if (query (printf `last_over_time(model:ttft_budget_breaches_per_requests:ratio_rate1m{%[1]s}[75s]) > model:ttft_budget_allowed_breaches:ratio or model:ttft_budget_long_queue:ratio{%[1]s} > model:ttft_budget_paging_breaches:ratio` $judged)) }}over budget{{ else }}was over budget{{ end }}
        {{- with query (printf `model:ttft_budget_verdict:info{phase!="unattributed",%s}` $judged) }}{{ with first . }}: {{ label "phase" . }}{{ with label "cause" . }} ({{ if eq . "slots_full" }}all slots taken
        {{- else if eq . "kv_cache_full" }}KV cache full
        {{- else if eq . "state_pool_full" }}state pool full
        {{- else if eq . "long_steps" }}GPU overloaded
        {{- else if eq . "decode_starves_prefill" }}longer answers
        {{- else if eq . "uneven_routing" }}uneven routing
        {{- else if eq . "lost_cache_hits" }}fewer prefix cache hits
        {{- else if eq . "longer_prompts" }}longer prompts
        {{- else if eq . "gpu_throttled" }}GPU throttled
        {{- else if eq . "kv_transfer" }}slow KV transfer
        {{- else if eq . "cold_start" }}a replica starting
        {{- else if eq . "stall" }}engine stalled
        {{- else if eq . "api_server" }}API server overloaded
        {{- else if eq . "slow_replica" }}a slow replica
        {{- else }}{{ . }}{{ end }}){{ end }}{{ if match "phase" (label "doubt" .) }}, probably{{ end }}{{ end }}{{ end }}.
      description: |-
        {{- $pool := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") -}}
        {{- $judged := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q,budget=%q,vantage=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") (index $labels "budget") (index $labels "vantage") -}}
        {{- $blamed := query (printf `replica:ttft_budget_breaches_per_requests:blamed5m{%s}` $judged) -}}
        {{ or $labels.model_name "An unnamed model" | reReplaceAll `\pC+` " " }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}:
        {{- with query (printf `model:ttft_budget_breaches_per_requests:ratio_rate5m{%s} > 0` $judged) }}{{ with first . }} About {{ value . | printf "%.2g" | humanizePercentage }} of {{ if eq $labels.vantage "client" }}probes
        {{- else if eq $labels.vantage "gateway" }}requests at the gateway
        {{- else }}requests{{ end }} missed the
        {{- with query (printf `last_over_time(model:ttft_budget_seconds:max{%s}[1m])` $judged) }}{{ with first . }} {{ value . | humanizeDuration }}{{ end }}{{ end }} TTFT budget in the last 5 minutes
        {{- with query (printf `last_over_time(model:ttft_budget_breaches_per_requests:ratio_rate1m{%s}[1m])` $judged) }}{{ with first . }}, and {{ value . | printf "%.2g" | humanizePercentage }} in the last minute{{ end }}{{ end }}
        {{- with query (printf `last_over_time(model:ttft_budget_allowed_breaches:ratio{%s}[1m])` $judged) }}{{ with first . }}; the target allows {{ value . | printf "%.2g" | humanizePercentage }}{{ end }}{{ end }}.{{ end }}{{ end }}
        {{- with query (printf `model:ttft_backlog_requests:sum{%s} and ignoring (budget, vantage) model:ttft_budget_long_queue:ratio` $pool) }}{{ with first . }} The wait in the queue was longer than the budget, with {{ value . | printf "%.0f" }} requests waiting.{{ end }}{{ end }}
        {{- if not (query (printf `last_over_time(model:ttft_budget_breaches_per_requests:ratio_rate1m{%[1]s}[75s]) > model:ttft_budget_allowed_breaches:ratio or model:ttft_budget_long_queue:ratio{%[1]s} > model:ttft_budget_paging_breaches:ratio` $judged)) }} It has ended, or the sidecars cannot be scraped; this alert resolves within 5 minutes.{{ end }}
        {{- if $blamed }} The slow requests are mostly on {{ range $index, $_ := query (printf `sort_desc(topk(5, replica:ttft_budget_breaches_per_requests:blamed5m{%s}))` $judged) }}{{ if $index }}, {{ end }}{{ label "target" . | reReplaceAll `\pC+` " " }} at {{ or (label "pod" .) (label "instance" .) | reReplaceAll `\pC+` " " }}{{ end }}.{{ end }}
        {{- with query (printf `model:ttft_budget_verdict:info{%s}` $judged) }}{{ with first . }}{{ $phase := label "phase" . }}
        {{- if eq $phase "unattributed" }} No phase is named, because these metrics do not split TTFT into phases.
        {{- else }}{{ $share := "The most time" }}
        {{- if eq (label "basis" .) "overrun" }}{{- with query (printf `model:ttft_budget_overrun_seconds:share5m{phase=%q,%s}` $phase $judged) }}{{ with first . }}{{ $share = printf "%s of the time over budget" (value . | printf "%.2g" | humanizePercentage) }}{{ end }}{{ end }}{{ end }} {{ $share }} was spent {{ if eq $phase "network" }}on the network
        {{- else if eq $phase "gateway" }}in the gateway
        {{- else if eq $phase "cold_start" }}waiting for a cold start
        {{- else if eq $phase "overhead" }}in the engine's overhead
        {{- else if eq $phase "queue" }}in the queue
        {{- else if eq $phase "kv_transfer" }}in KV transfer
        {{- else if eq $phase "prefill" }}in prefill
        {{- else if eq $phase "delivery" }}in delivery to the client
        {{- else }}in {{ $phase }}{{ end }}.{{ end }}
        {{- if and $blamed (not (label "cause" .)) }} Send the slow replica's traffic to the others if they have room, then look at its GPU, its log and the prompts that it gets.
        {{- else if label "advice" . }} {{ label "advice" . | reReplaceAll `\pC+` " " }}
        {{- else if and (eq $phase "queue") (eq $labels.serving_role "decode") }} On this decode pool, queue includes the wait for KV from the prefill pool, and the engine does not tell the two apart. Look at the prefill pool and the link before adding replicas.
        {{- else if ne $phase "unattributed" }} {{ if eq $phase "network" }}Reaching the service is slow: DNS, connecting or TLS. Reuse connections, or serve from nearer the clients. Nothing in the engine will help.
        {{- else if eq $phase "gateway" }}The time goes before the engine sees the request. Look at the gateway's auth, rate limits, retries and its own queue. A faster GPU does not fix a gateway.
        {{- else if eq $phase "cold_start" }}Requests wait for a replica to load its model. Keep one warm or scale up earlier, and shorten the start's longest step. Tuning the scheduler will not help.
        {{- else if eq $phase "overhead" }}Overhead is time in the engine that is neither queue nor prefill. When it is large, it is mostly hidden queueing behind other requests' steps. What else it holds, such as the API server's work, depends on the engine's version and the route.
        {{- else if eq $phase "queue" }}Requests arrive faster than the engine starts them. Add replicas or shed load.
        {{- else if eq $phase "kv_transfer" }}Requests wait for their KV from the prefill pool or an external cache. Check that source and the link to it. More slots or replicas here will not help.
        {{- else if eq $phase "prefill" }}Computing the prompt is slow. Shorten prompts, put their shared part first so that the prefix cache hits, or add compute.
        {{- else if eq $phase "delivery" }}The first token was ready, but something held it on its way to the client. Turn off buffering and compression of event streams in each proxy. The engine is not at fault.
        {{- else }}{{ end }}{{ end }}
        {{- if and (eq $phase "queue") (not $blamed) }}
        {{- with query (printf `model:ttft_replicas_needed:sum{%s} > model:ttft_replicas_serving:count` $pool) }}{{ with first . }}
        {{- with query (printf `model:ttft_arrivals:max10m{%s}` $pool) }}{{ with first . }} {{ if ge (value .) 10.0 }}{{ value . | printf "%.0f" }}{{ else }}{{ value . | printf "%.2g" }}{{ end }}{{ end }}{{ end }} requests a second are offered and a replica serves about
        {{- with query (printf `model:ttft_capacity_requests_per_second:min10m{%s}` $pool) }}{{ with first . }} {{ if ge (value .) 10.0 }}{{ value . | printf "%.0f" }}{{ else }}{{ value . | printf "%.2g" }}{{ end }}{{ end }}{{ end }} within budget: run {{ value . | printf "%.0f" }} replicas.
        {{- with query (printf `model:ttft_replicas_serving:count{%s}` $pool) }}{{ with first . }} {{ value . | printf "%.0f" }} {{ if eq (value .) 1.0 }}is{{ else }}are{{ end }} ready now.{{ end }}{{ end }} This estimate leaves 15% headroom at the peak of the last 10 minutes.{{ end }}{{ end }}{{ end }}
        {{- with label "doubt" . }} The histogram buckets of the engine are too coarse to be sure of the {{ reReplaceAll "," " or the " . | reReplaceAll "budget" "share" }}; `ttft check` gives the flag that settles it.{{ end }}{{ end }}
        {{- else }} No phase is named, because these metrics do not split TTFT into phases.{{ end }}
      phase: |-
        {{- $judged := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q,budget=%q,vantage=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") (index $labels "budget") (index $labels "vantage") -}}
        {{- with query (printf `model:ttft_budget_verdict:info{phase!="unattributed",%s}` $judged) }}{{ with first . }}{{ label "phase" . }}{{ end }}{{ end }}
      cause: |-
        {{- $judged := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q,budget=%q,vantage=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") (index $labels "budget") (index $labels "vantage") -}}
        {{- with query (printf `model:ttft_budget_verdict:info{phase!="unattributed",%s}` $judged) }}{{ with first . }}{{ label "cause" . }}{{ end }}{{ end }}
      replica: |-
        {{- $judged := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q,budget=%q,vantage=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") (index $labels "budget") (index $labels "vantage") -}}
        {{ range $index, $_ := query (printf `sort_desc(topk(5, replica:ttft_budget_breaches_per_requests:blamed5m{%s}))` $judged) }}{{ if $index }}, {{ end }}{{ label "instance" . | reReplaceAll `\pC+` " " }}/{{ label "target" . | reReplaceAll `\pC+` " " }}{{ end }}
      window: 5m
      action: Follow the advice in the alert. If it has none, run `ttft explain` on a sidecar, or `ttft probe` if only clients see it. If it began with a rollout, roll back.
      runbook: alerts/runbooks.md#ttftbudgetburn
- name: ttft-split
  interval: 60s
  rules:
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
