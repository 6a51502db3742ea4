# Made by `ttft generate`; changes here are lost when it runs again.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ttft-exporter
  labels:
    app.kubernetes.io/name: ttft-exporter
spec:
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
  - name: ttft-service-warnings
    interval: 60s
    rules:
    - record: model:ttft_budget_phase_seconds:max
      expr: |-
        max by (cluster, namespace, model_name, serving_role, budget, vantage, phase) (
          0 * ttft_budget_overrun_seconds_total
          + ignoring (target, model_name, serving_role, vantage) group_left ()
          ttft_budget_phase_seconds
        )
    # A mean covers prompts of every size, so each of a model's budgets must have one.
    - record: model:ttft_phase_limit_seconds:max
      expr: |-
        max by (cluster, namespace, model_name, vantage, phase) (
          max by (cluster, namespace, model_name, serving_role, vantage, phase) (model:ttft_budget_phase_seconds:max)
          and (
            count by (cluster, namespace, model_name, serving_role, vantage, phase) (model:ttft_budget_phase_seconds:max)
            == ignoring (phase) group_left () count by (cluster, namespace, model_name, serving_role, vantage) (model:ttft_budget_seconds:max)
          )
        )
    - record: model:ttft_phase_limit_seconds:max
      expr: |-
        max by (cluster, namespace, model_name) (
          0 * ttft_budget_requests_total
          + ignoring (target, model_name, serving_role, vantage) group_left ()
          max without (phase) (ttft_budget_phase_seconds{phase="gateway"})
        )
      labels:
        vantage: gateway
        phase: gateway
    - record: model:ttft_probe_phase_seconds:mean5m
      expr: |-
        sum by (cluster, namespace, model_name, phase) (rate(ttft_probe_phase_seconds_total{phase=~"network|gateway|cold_start|delivery"}[5m]))
        / ignoring (phase) group_left ()
        (sum by (cluster, namespace, model_name) (rate(ttft_probe_first_token_seconds_count[5m])) > 0)
      labels:
        vantage: client
    - record: replica:ttft_first_token_seconds_sum:rate5m
      expr: rate(ttft_first_token_seconds_sum[5m])
    - record: replica:ttft_first_token_seconds_count:rate5m
      expr: rate(ttft_first_token_seconds_count[5m])
    # For each replica, the mean TTFT of the rest of its pool.
    - record: replica:ttft_peers_first_token_seconds:mean5m
      expr: |-
        (sum by (cluster, namespace, model_name, serving_role) (replica:ttft_first_token_seconds_sum:rate5m)
        - on (cluster, namespace, model_name, serving_role) group_right () replica:ttft_first_token_seconds_sum:rate5m)
        /
        ((sum by (cluster, namespace, model_name, serving_role) (replica:ttft_first_token_seconds_count:rate5m)
        - on (cluster, namespace, model_name, serving_role) group_right () replica:ttft_first_token_seconds_count:rate5m) >= 10 / 300)
    # The share is over half of page_at, or has long been over the target and still is.
    - alert: TTFTBudgetSlowBurn
      expr: |-
        (
          model:ttft_budget_breaches_per_requests:ratio_rate30m > model:ttft_budget_paging_breaches:ratio / 2 > model:ttft_budget_allowed_breaches:ratio
          and model:ttft_budget_breaches_per_requests:ratio_rate5m > model:ttft_budget_paging_breaches:ratio / 2
          and 15 * sum_over_time(model:ttft_budget_breaches:rate1m[30m:15s]) >= 9.5
        )
        or
        (model:ttft_budget_slow_burn:ratio and model:ttft_budget_breaches_per_requests:ratio_rate5m > model:ttft_budget_allowed_breaches:ratio)
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: More requests miss the TTFT budget than the target allows, though too few to page.
        description: '{{ or $labels.model_name "An unnamed model" | reReplaceAll `\pC+` " " }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: about {{ $value | printf "%.2g" | humanizePercentage }} of requests missed the {{ or $labels.budget "" | reReplaceAll `\pC+` " " }} TTFT budget over half an hour or longer, as seen from the {{ $labels.vantage }}.'
        action: Find the hours and the phase that spent the budget, then plan capacity for them.
        runbook: alerts/runbooks.md#ttftbudgetslowburn
    # The bounds lie on both sides of the target, or leave the guilty phase open.
    - alert: TTFTBudgetInDoubt
      expr: |-
        (
          model:ttft_budget_possible_breaches_per_requests:ratio_rate1h > model:ttft_budget_allowed_breaches:ratio
          unless model:ttft_budget_certain_breaches_per_requests:ratio_rate1h > model:ttft_budget_allowed_breaches:ratio
          unless 15 * sum_over_time(model:ttft_budget_possible_breaches:rate1m[30m:15s]) < 10
        )
        or
        (
          model:ttft_budget_possible_breaches_per_requests:ratio_rate1h
          and on (cluster, namespace, model_name, serving_role, budget, vantage) model:ttft_budget_verdict:info{doubt=~".*phase"}
        )
      for: 30m
      labels:
        severity: warning
      annotations:
        summary: The engine's histogram buckets are too coarse to judge the TTFT budget.
        description: |-
          {{- $pool := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") -}}
          {{- $judged := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q,budget=%q,vantage=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") (index $labels "budget") (index $labels "vantage") -}}
          {{ or $labels.model_name "An unnamed model" | reReplaceAll `\pC+` " " }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: in the last hour between
          {{- with query (printf `model:ttft_budget_certain_breaches_per_requests:ratio_rate1h{%s}` $judged) }}{{ with first . }} {{ value . | printf "%.2g" | humanizePercentage }}{{ end }}{{ end }} and {{ $value | printf "%.2g" | humanizePercentage }} of requests missed the {{ or $labels.budget "" | reReplaceAll `\pC+` " " }} TTFT budget. Alerts use an estimate, and may be wrong about that share or about the phase.
          {{- with query (printf `ttft_bucket_advice_info{%s}` $pool) }} {{ first . | label "advice" | reReplaceAll `\pC+` " " }}
          {{- else }} `ttft check` gives the flag that settles it.{{ end }}
        action: Restart the engine with the flag that this alert and `ttft check` give, or turn on spans.
        runbook: alerts/runbooks.md#ttftbudgetindoubt
    - alert: TTFTPhaseOverBudget
      expr: |-
        (
          (label_replace(model:ttft_phase_seconds:mean5m and on (cluster, namespace, model_name, serving_role) 300 * model:ttft_attributed_requests:rate5m >= 10, "vantage", "engine", "", ""))
          or
          (model:ttft_probe_phase_seconds:mean5m)
          or
          (label_replace(model:ttft_gateway_phase_seconds:mean5m{phase="gateway"}, "vantage", "gateway", "", ""))
        )
        > on (cluster, namespace, model_name, vantage, phase) group_left ()
        model:ttft_phase_limit_seconds:max
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: A phase of TTFT is over its own budget on average.
        description: '{{ or $labels.model_name "An unnamed model" | reReplaceAll `\pC+` " " }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: the {{ $labels.phase }} phase takes {{ $value | humanizeDuration }} on average, which is over its budget.'
        action: Follow the phase's row under TTFTBudgetBurn, or move budget between the phases.
        runbook: alerts/runbooks.md#ttftphaseoverbudget
    - alert: TTFTCacheHitRatioFalling
      expr: |-
        model:ttft_cached_tokens_per_prompt_tokens:ratio_rate5m < (
          sum by (cluster, namespace, model_name, serving_role) (sum_over_time(model:ttft_prompt_tokens:rate5m{source!="computed"}[1d]))
          /
          (sum by (cluster, namespace, model_name, serving_role) (sum_over_time(model:ttft_prompt_tokens:rate5m[1d])) > 0) >= 0.2
        ) / 2
        and 300 * model:ttft_attributed_requests:rate5m >= 10
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: The prefix cache's hit ratio has fallen to less than half of its usual level.
        description: '{{ or $labels.model_name "An unnamed model" | reReplaceAll `\pC+` " " }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: {{ $value | printf "%.2g" | humanizePercentage }} of prompt tokens come from a cache, which is less than half of the last day''s average.'
        action: Look for a change that put a time, an id or a user's name at the start of the prompt, and for routing that no longer follows prefixes.
        runbook: alerts/runbooks.md#ttftcachehitratiofalling
    - alert: TTFTKVCachePressure
      expr: |-
        group by (cluster, namespace, model_name, serving_role) (
          ((model:ttft_preemptions:rate5m > 0) >= 0.05 * avg_over_time(model:ttft_first_token_seconds_count:rate1m[5m]))
          or
          (avg_over_time(model:ttft_backlog_requests:sum[5m]) >= 1 and on (cluster, namespace, model_name, serving_role) model:ttft_queue_cause:info{cause="kv_cache_full"})
        )
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: The KV cache is too small for the load.
        description: '{{ or $labels.model_name "An unnamed model" | reReplaceAll `\pC+` " " }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: requests are being preempted, or are waiting while the KV cache is full.'
        action: Add replicas or KV memory, or cap the context and output lengths.
        runbook: alerts/runbooks.md#ttftkvcachepressure
    # Three times a few milliseconds hurts nobody, so it takes a quarter of the budget.
    - alert: TTFTReplicaSlow
      expr: |-
        replica:ttft_first_token_seconds_sum:rate5m / replica:ttft_first_token_seconds_count:rate5m
        > on (cluster, namespace, model_name, serving_role) group_left () min by (cluster, namespace, model_name, serving_role) (model:ttft_budget_seconds:max{vantage="engine"}) / 4
        > 3 * replica:ttft_peers_first_token_seconds:mean5m
        and 300 * replica:ttft_first_token_seconds_count:rate5m >= 10
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: One replica is much slower to the first token than the others.
        description: '{{ or $labels.model_name "An unnamed model" | reReplaceAll `\pC+` " " }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: {{ or $labels.target "" | reReplaceAll `\pC+` " " }} at {{ or $labels.pod $labels.instance "" | reReplaceAll `\pC+` " " }} has a mean TTFT of {{ $value | humanizeDuration }}, more than 3 times that of the other replicas.'
        action: If it gets more load than its peers, fix the routing. If not, check its GPU and node, and replace it.
        runbook: alerts/runbooks.md#ttftreplicaslow
    - alert: TTFTDecodeSlow
      expr: |-
        model:ttft_per_token_seconds:mean5m > max by (cluster, namespace, model_name, serving_role) (
          0 * ttft_budget_requests_total
          + ignoring (target, model_name, serving_role, vantage) group_left ()
          ttft_budget_per_token_seconds
        )
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: Tokens after the first come more slowly than their budget allows.
        description: '{{ or $labels.model_name "An unnamed model" | reReplaceAll `\pC+` " " }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: the mean time for each token is {{ $value | humanizeDuration }}, which is over its budget.'
        action: Add replicas, or lower the limit on running requests.
        runbook: alerts/runbooks.md#ttftdecodeslow
    - alert: TTFTRequestsFailing
      expr: |-
        (
          model:ttft_requests:rate5m{outcome=~"error|rejected|timeout"}
          / ignoring (outcome) group_left ()
          (sum by (cluster, namespace, model_name, serving_role) (model:ttft_requests:rate5m) > 0) > 0.05
          and 300 * model:ttft_requests:rate5m{outcome=~"error|rejected|timeout"} >= 10
        )
        or
        (
          model:ttft_requests:rate5m{outcome=~"aborted"}
          / ignoring (outcome) group_left ()
          (sum by (cluster, namespace, model_name, serving_role) (model:ttft_requests:rate5m) > 0) > 0.25
          and 300 * model:ttft_requests:rate5m{outcome=~"aborted"} >= 10
        )
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: Requests end in errors, are rejected, or are aborted by their clients.
        description: |-
          {{ or $labels.model_name "An unnamed model" | reReplaceAll `\pC+` " " }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: {{ $value | printf "%.2g" | humanizePercentage }} of requests {{ if eq $labels.outcome "error" }}end in an error
          {{- else if eq $labels.outcome "rejected" }}are rejected
          {{- else if eq $labels.outcome "timeout" }}time out
          {{- else if eq $labels.outcome "aborted" }}are aborted by their clients after the first token
          {{- else }}fail{{ end }}.
        action: For errors and rejections, read the engine's log. For aborts, compare the time that an answer takes with the clients' timeout.
        runbook: alerts/runbooks.md#ttftrequestsfailing
    - alert: TTFTProbeFailing
      expr: |-
        sum without (outcome) (increase(ttft_probe_requests_total{outcome!="ok"}[15m]))
        /
        (sum without (outcome) (increase(ttft_probe_requests_total[15m])) > 0) > 0.5
        and sum without (outcome) (increase(ttft_probe_requests_total{outcome!="ok"}[15m])) >= 2.5
      for: 2m
      labels:
        severity: warning
      annotations:
        summary: Most probes get no first token.
        description: '{{ or $labels.model_name "An unnamed model" | reReplaceAll `\pC+` " " }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: {{ $value | printf "%.2g" | humanizePercentage }} of the probe {{ or $labels.target "" | reReplaceAll `\pC+` " " }}''s requests failed in 15 minutes{{ with or $labels.probe_location $labels.location }}, from {{ . | reReplaceAll `\pC+` " " }}{{ end }}.'
        action: Run `ttft probe` by hand, with `--direct` to tell the gateway from the engine.
        runbook: alerts/runbooks.md#ttftprobefailing
    # Headroom is under 15%, and has been for 5 of the last 10 minutes. It then fires until there are
    # as many replicas as are needed, which is the value. The page takes its place.
    - alert: TTFTHeadroomLow
      expr: |-
        model:ttft_replicas_needed:sum > model:ttft_replicas_serving:count
        and on (cluster, namespace, model_name, serving_role) (
          model:ttft_headroom:ratio < 0.15
          and 15 * count_over_time((model:ttft_headroom:ratio < 0.15)[10m:15s]) >= 300
          or ALERTS{alertname="TTFTHeadroomLow", alertstate="firing"}
        )
        unless on (cluster, namespace, model_name, serving_role) ALERTS{alertname="TTFTBudgetBurn", alertstate="firing", vantage="engine"}
      for: 0s
      labels:
        severity: warning
      annotations:
        summary: The load is close to the most that the replicas can serve within the TTFT budget.
        description: |-
          {{- $pool := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") -}}
          {{ or $labels.model_name "An unnamed model" | reReplaceAll `\pC+` " " }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}:
          {{- with query (printf `model:ttft_replicas_needed:sum{%s} > model:ttft_replicas_serving:count` $pool) }}{{ with first . }}
          {{- with query (printf `model:ttft_arrivals:max10m{%s}` $pool) }}{{ with first . }} {{ if ge (value .) 10.0 }}{{ value . | printf "%.0f" }}{{ else }}{{ value . | printf "%.2g" }}{{ end }}{{ end }}{{ end }} requests a second are offered and a replica serves about
          {{- with query (printf `model:ttft_capacity_requests_per_second:min10m{%s}` $pool) }}{{ with first . }} {{ if ge (value .) 10.0 }}{{ value . | printf "%.0f" }}{{ else }}{{ value . | printf "%.2g" }}{{ end }}{{ end }}{{ end }} within budget: run {{ value . | printf "%.0f" }} replicas.
          {{- with query (printf `model:ttft_replicas_serving:count{%s}` $pool) }}{{ with first . }} {{ value . | printf "%.0f" }} {{ if eq (value .) 1.0 }}is{{ else }}are{{ end }} ready now.{{ end }}{{ end }} This estimate leaves 15% headroom at the peak of the last 10 minutes.{{ end }}{{ end }}
          {{- with query (printf `last_over_time(model:ttft_capacity_limit:info{%s}[1m])` $pool) }}{{ with first . }} A replica runs out of {{ if eq (label "limit" .) "slots" }}slots
          {{- else if eq (label "limit" .) "kv_cache" }}KV cache
          {{- else if eq (label "limit" .) "compute" }}GPU compute
          {{- else }}capacity{{ end }} first.{{ if label "advice" . }} {{ label "advice" . | reReplaceAll `\pC+` " " }}{{ end }}{{ end }}{{ end }}
        action: Run the number of replicas that the alert gives, or raise the limit that it names.
        runbook: alerts/runbooks.md#ttftheadroomlow
  - name: ttft-platform-warnings
    interval: 60s
    rules:
    - alert: TTFTColdStartSlow
      expr: time() - ttft_engine_starting_timestamp_seconds > 600
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: An engine has been starting for over ten minutes.
        description: '{{ or $labels.target "" | reReplaceAll `\pC+` " " }} at {{ or $labels.pod $labels.instance "" | reReplaceAll `\pC+` " " }} has been starting for {{ $value | humanizeDuration }}.'
        action: Find the step that it is in. Cache the weights for a download, and keep the compile cache for a compilation.
        runbook: alerts/runbooks.md#ttftcoldstartslow
    - alert: TTFTEngineCrashLooping
      expr: round(increase(ttft_cold_starts_total[30m]) + increase(ttft_failed_starts_total[30m]) or increase(ttft_cold_starts_total[30m]) or increase(ttft_failed_starts_total[30m])) >= 3
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: An engine keeps restarting.
        description: '{{ or $labels.target "" | reReplaceAll `\pC+` " " }} at {{ or $labels.pod $labels.instance "" | reReplaceAll `\pC+` " " }} has started {{ $value }} times in 30 minutes.'
        action: Read the end of the previous log. The usual causes are too little GPU or host memory, a bad flag and a missing model.
        runbook: alerts/runbooks.md#ttftenginecrashlooping
    - alert: TTFTPodWaitingForGPU
      expr: |-
        group by (cluster, namespace, pod) (kube_pod_status_unschedulable == 1)
        and on (cluster, namespace, pod) kube_pod_container_resource_requests{resource=~".*(gpu|_mig_).*"} > 0
        and on (cluster, namespace, pod) (
          (
            topk by (cluster, namespace, pod) (1, group by (cluster, namespace, pod, workload) (
              label_replace(kube_pod_owner{owner_kind="ReplicaSet"}, "workload", "$1", "owner_name", "(.+)-[^-]+")
              or label_replace(kube_pod_owner{owner_kind="StatefulSet"}, "workload", "$1", "owner_name", "(.+)")
            ))
            and on (cluster, namespace, workload) workload:ttft_engine:info
          )
          or
          (group by (cluster, namespace, pod) (kube_pod_container_resource_requests{container=~"ttft.*"} or kube_pod_init_container_resource_requests{container=~"ttft.*"}))
        )
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: An engine's pod asks for a GPU and fits on no node.
        description: '{{ or $labels.pod $labels.instance "" | reReplaceAll `\pC+` " " }} asks for a GPU and has not been scheduled for 10 minutes.'
        action: 'Free or add a GPU node, and check the autoscaler and its quota. For a rollout, set `maxSurge: 0`.'
        runbook: alerts/runbooks.md#ttftpodwaitingforgpu
    - alert: TTFTGPUThrottled
      expr: |-
        rate(ttft_gpu_slowed_seconds_total[10m])
        /
        (rate(ttft_gpu_watched_seconds_total[10m]) > 0) >= 0.5
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: Throttling slows an engine's GPU for most of its busy time.
        description: '{{ or $labels.model_name "An unnamed model" | reReplaceAll `\pC+` " " }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: a GPU of {{ or $labels.target "" | reReplaceAll `\pC+` " " }} at {{ or $labels.pod $labels.instance "" | reReplaceAll `\pC+` " " }} is throttled for about {{ $value | printf "%.2g" | humanizePercentage }} of its busy time.'
        action: Move the replica to another node, then check this one's cooling and power limit.
        runbook: alerts/runbooks.md#ttftgputhrottled
    - alert: TTFTGPUErrors
      expr: |-
        (label_replace(sum without (kind) (increase(ttft_gpu_ecc_errors_total{target!="", kind="uncorrected"}[1h])) > 0, "problem", "ecc", "", ""))
        or
        (label_replace(sum without (fault) (increase(ttft_gpu_xid_errors_total{target!="", fault="gpu"}[1h])) > 0, "problem", "xid", "", ""))
      for: 0s
      labels:
        severity: warning
      annotations:
        summary: An engine's GPU has reported a hardware error.
        description: '{{ $labels.gpu }} of {{ or $labels.target "" | reReplaceAll `\pC+` " " }} at {{ or $labels.pod $labels.instance "" | reReplaceAll `\pC+` " " }} had {{ if eq $labels.problem "ecc" }}an uncorrected ECC error{{ else }}an XID error{{ end }} in the last hour. The sidecar''s log says what each XID calls for.'
        action: 'Do what the log says. Most XIDs, such as 48, 95 and 119, call for a reset: stop the engine and the sidecar, then run `nvidia-smi --gpu-reset`. Drain the node for 79, or if an XID comes back after a reset. An ECC error with XID 94 was contained, so restart only the application that met it. Reset after any other ECC error.'
        runbook: alerts/runbooks.md#ttftgpuerrors
    - alert: TTFTSidecarBlind
      expr: group without (state, engine) (replica:ttft_engine_state:info{state=~"unreadable|down"})
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: A sidecar cannot read its engine.
        description: '{{ or $labels.model_name "An unnamed model" | reReplaceAll `\pC+` " " }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: {{ or $labels.target "" | reReplaceAll `\pC+` " " }} at {{ or $labels.pod $labels.instance "" | reReplaceAll `\pC+` " " }} is down or gives no usable metrics, so its TTFT is not known.'
        action: Read the cause on the sidecar's status page, then fix the engine or its address.
        runbook: alerts/runbooks.md#ttftsidecarblind
    - alert: TTFTSourceDown
      expr: |-
        (
          ttft_exporter_source_up == 0
          unless (ttft_exporter_source_up{source="dns"} and on (cluster, namespace) model:ttft_replicas_wanted:sum == 0)
        )
        or
        (
          label_replace((
            ttft_gpu_nvml_up == 0
            and on (job, instance) (max_over_time(ttft_gpu_nvml_up[30m]) == 1 or ALERTS{alertname="TTFTSourceDown", alertstate="firing", source="nvml"})
          ), "source", "nvml", "", "")
        )
        or
        (label_replace(ttft_gpu_up{target!=""} == 0 unless on (job, instance) ttft_gpu_nvml_up == 0, "source", "gpu", "", ""))
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: One of a sidecar's optional sources has stopped.
        description: The sidecar at {{ or $labels.pod $labels.instance "" | reReplaceAll `\pC+` " " }} cannot read {{ or $labels.gpu $labels.source }}.
        action: Fix the path or the permission that the log names. If NVML works on the host, recreate the pod.
        runbook: alerts/runbooks.md#ttftsourcedown
    - alert: TTFTSidecarMisconfigured
      expr: ttft_exporter_config_last_reload_successful == 0
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: A sidecar has refused its config file.
        description: The sidecar at {{ or $labels.pod $labels.instance "" | reReplaceAll `\pC+` " " }} runs on its last good config or on the defaults.
        action: Fix the file; the sidecar reads it again.
        runbook: alerts/runbooks.md#ttftsidecarmisconfigured
    - alert: TTFTSidecarDown
      expr: |-
        (up == 0 or (up and changes(up[10m]) >= 6))
        and on (job, instance) (present_over_time(ttft_exporter_build_info[15m]) or ALERTS{alertname="TTFTSidecarDown", alertstate="firing"})
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: A sidecar cannot be scraped.
        description: The sidecar at {{ or $labels.pod $labels.instance "" | reReplaceAll `\pC+` " " }} cannot be scraped, or its scrapes keep failing, so its engine can fail without an alert.
        action: Check that the engine is serving, then read the sidecar's log and last state.
        runbook: alerts/runbooks.md#ttftsidecardown
    - alert: TTFTMetricsAbsent
      expr: |-
        absent(ttft_exporter_build_info)
        unless on () sum(model:ttft_replicas_wanted:sum) == 0
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: No sidecar is being scraped.
        description: Prometheus has no metrics from any sidecar, so no TTFT alert can fire.
        action: Check that the scrape config or PodMonitor is picked up, and that `monitoring.selector` matches its labels.
        runbook: alerts/runbooks.md#ttftmetricsabsent
  - name: ttft-kubernetes
    interval: 60s
    rules:
    # 1 for each pod with a sidecar. One of its models stands for it.
    - record: replica:ttft_sidecar_pod:info
      expr: topk by (cluster, namespace, pod) (1, group by (cluster, namespace, pod, model_name, serving_role) (replica:ttft_engine_state:info{pod!=""}))
    # A pod's start: the wait for a node.
    - record: replica:ttft_pod_start_step_seconds:max
      expr: |-
        (
          max by (cluster, namespace, pod) (kube_pod_status_scheduled_time)
          - max by (cluster, namespace, pod) (kube_pod_created) >= 0
        )
        * on (cluster, namespace, pod) group_left (model_name, serving_role) replica:ttft_sidecar_pod:info
      labels:
        step: scheduling
    # Then its init containers.
    - record: replica:ttft_pod_start_step_seconds:max
      expr: |-
        (
          max by (cluster, namespace, pod) (kube_pod_status_initialized_time)
          - max by (cluster, namespace, pod) (kube_pod_status_scheduled_time) >= 0
        )
        * on (cluster, namespace, pod) group_left (model_name, serving_role) replica:ttft_sidecar_pod:info
      labels:
        step: init
    # Then the time until its last container ran. A restart moves that moment, so this step and the
    # next are only known of a first start.
    - record: replica:ttft_pod_start_step_seconds:max
      expr: |-
        (
          max by (cluster, namespace, pod) (kube_pod_container_state_started)
          - max by (cluster, namespace, pod) (kube_pod_status_initialized_time) >= 0
          unless max by (cluster, namespace, pod) (kube_pod_container_status_restarts_total) > 0
        )
        * on (cluster, namespace, pod) group_left (model_name, serving_role) replica:ttft_sidecar_pod:info
      labels:
        step: image_pull
    # Then the time until the engine answered. A native sidecar's own figure would hold the image's
    # pull too.
    - record: replica:ttft_pod_start_step_seconds:max
      expr: |-
        (
          max by (cluster, namespace, pod) (ttft_engine_ready_timestamp_seconds)
          - max by (cluster, namespace, pod) (kube_pod_container_state_started) >= 0
          unless max by (cluster, namespace, pod) (kube_pod_container_status_restarts_total) > 0
        )
        * on (cluster, namespace, pod) group_left (model_name, serving_role) replica:ttft_sidecar_pod:info
      labels:
        step: engine
    # Each pod's address, in namespaces that have a watcher. A pod that has ended still shows its
    # address, though another may have it now.
    - record: replica:ttft_pod_address:info
      expr: |-
        group by (cluster, namespace, pod_ip, pod) (kube_pod_info{pod_ip!=""})
        and on (cluster, namespace) replica:ttft_engine_state:info{pod=""}
        unless on (cluster, namespace, pod) kube_pod_status_phase{phase=~"Failed|Succeeded"} == 1
    # The pod at each address where the watcher reads an engine. An address that several pods share,
    # as on the host's network, names none.
    - record: replica:ttft_watched_pod:info
      expr: |-
        group by (cluster, namespace, pod, model_name, serving_role) (
          label_replace(
            replica:ttft_engine_state:info{pod="", state=~"ready|stalled|sleeping"},
            "pod_ip", "$1", "target", `(?:.*/)?\[?([0-9a-f.:]+)\]?:[0-9]+(?:/.*)?`
          )
          * on (cluster, namespace, pod_ip) group_left (pod)
          (replica:ttft_pod_address:info and on (cluster, namespace, pod_ip) count by (cluster, namespace, pod_ip) (replica:ttft_pod_address:info) == 1)
        )
    # The Deployments and StatefulSets whose pods serve each model now. A ReplicaSet's name is its
    # Deployment's and a hash.
    - record: workload:ttft_engine_now:info
      expr: |-
        group by (cluster, namespace, workload, model_name, serving_role) (
          (replica:ttft_engine_state:info{pod!="", model_name!=""} or replica:ttft_watched_pod:info)
          * on (cluster, namespace, pod) group_left (workload)
          topk by (cluster, namespace, pod) (1, group by (cluster, namespace, pod, workload) (
            label_replace(kube_pod_owner{owner_kind="ReplicaSet"}, "workload", "$1", "owner_name", "(.+)-[^-]+")
            or label_replace(kube_pod_owner{owner_kind="StatefulSet"}, "workload", "$1", "owner_name", "(.+)")
          ))
        )
    # The same, remembered while a workload has no pod, for as long as it exists. The hour spans a gap
    # in Prometheus or in kube-state-metrics.
    - record: workload:ttft_engine:info
      expr: |-
        workload:ttft_engine_now:info
        or on (cluster, namespace, workload) (
          (workload:ttft_engine:info or on (cluster, namespace, workload) last_over_time(workload:ttft_engine:info[1h]))
          and on (cluster, namespace, workload) (
            max by (cluster, namespace, workload) (label_replace(kube_deployment_spec_replicas, "workload", "$1", "deployment", "(.+)"))
            or max by (cluster, namespace, workload) (label_replace(kube_statefulset_replicas, "workload", "$1", "statefulset", "(.+)"))
          )
        )
    # How many replicas a model's workloads ask for.
    - record: model:ttft_replicas_wanted:sum
      expr: |-
        sum by (cluster, namespace, model_name, serving_role) (
          workload:ttft_engine:info
          * on (cluster, namespace, workload) group_left () (
            max by (cluster, namespace, workload) (label_replace(kube_deployment_spec_replicas, "workload", "$1", "deployment", "(.+)"))
            or max by (cluster, namespace, workload) (label_replace(kube_statefulset_replicas, "workload", "$1", "statefulset", "(.+)"))
          )
        )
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
