# Made by `ttft generate`; changes here are lost when it runs again.
groups:
- name: ttft-budget
  interval: 15s
  rules:
  - record: replica:ttft_engine_state:info
    expr: |-
      (ttft_engine_info or ignoring (model_name, serving_role, engine, state) ttft_engine_state{state="ready"} ^ 0)
      * ignoring (model_name, serving_role, engine, state) group_left (state)
      (ttft_engine_state == 1)
  - record: model:ttft_replicas:count
    expr: count by (cluster, namespace, model_name, serving_role, state) (replica:ttft_engine_state:info)
  - record: replica:ttft_engine_unscraped:info
    expr: |-
      (last_over_time(replica:ttft_engine_state:info{state="ready"}[90s]) or last_over_time(replica:ttft_engine_unscraped:info[90s]))
      and on (job, instance) up == 0
  - record: model:ttft_first_token_seconds_count:rate1m
    expr: |-
      sum by (cluster, namespace, model_name, serving_role) (
        rate(ttft_first_token_seconds_count[1m])
        or (irate(ttft_first_token_seconds_count[3m]) and ttft_first_token_seconds_count)
      )
  - record: replica:ttft_backlog_requests:max
    expr: |-
      (clamp_min(ttft_requests_waiting - ttft_requests_deferred, 0) or 1 * ttft_requests_waiting)
      unless ignoring (engine, state, sign) replica:ttft_engine_state:info{state="stalled"}
  - record: model:ttft_backlog_requests:sum
    expr: sum by (cluster, namespace, model_name, serving_role) (replica:ttft_backlog_requests:max)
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
  - record: model:ttft_budget_tail_requests:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role, budget, vantage) (rate(ttft_budget_tail_requests_total[5m]))
  - record: model:ttft_budget_overrun_seconds:rate5m
    expr: sum by (cluster, namespace, model_name, serving_role, budget, vantage, phase) (rate(ttft_budget_overrun_seconds_total[5m]))
  - record: model:ttft_budget_overrun_seconds:share5m
    expr: |-
      model:ttft_budget_overrun_seconds:rate5m
      / ignoring (phase) group_left ()
      (sum without (phase) (model:ttft_budget_overrun_seconds:rate5m) > 0)
  - record: model:ttft_budget_long_queue:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role, budget, vantage) (
        model:ttft_budget_seconds:max{vantage="engine"} < on (cluster, namespace, model_name, serving_role) group_left () model:ttft_queue_wait_seconds:mean1m
        and on (cluster, namespace, model_name, serving_role) model:ttft_backlog_requests:sum >= 2
        and (
          sum_over_time(model:ttft_budget_requests:rate1m[1h]) > 0
          or model:ttft_budget_seconds:max == on (cluster, namespace, model_name, serving_role, vantage) group_left () max by (cluster, namespace, model_name, serving_role, vantage) (model:ttft_budget_seconds:max)
        )
      )
  - record: model:ttft_budget_guilty_phase:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role, budget, vantage, phase, basis) (
        label_replace(label_replace((
          model:ttft_budget_seconds:max{vantage="engine"} < on (cluster, namespace, model_name, serving_role) group_left () model:ttft_queue_wait_seconds:mean1m
          and on (cluster, namespace, model_name, serving_role) model:ttft_backlog_requests:sum >= 1
          and (
            sum_over_time(model:ttft_budget_requests:rate1m[1h]) > 0
            or model:ttft_budget_seconds:max == on (cluster, namespace, model_name, serving_role, vantage) group_left () max by (cluster, namespace, model_name, serving_role, vantage) (model:ttft_budget_seconds:max)
          )
          unless (2 * model:ttft_budget_tail_requests:rate5m > sum by (cluster, namespace, model_name, serving_role, budget, vantage) (rate(ttft_budget_certain_breaches_total[5m])) and model:ttft_budget_requests:rate1m > 0 and model:ttft_budget_certain_breaches_per_requests:ratio_rate5m > model:ttft_budget_allowed_breaches:ratio)
        ), "phase", "queue", "", ""), "basis", "backlog", "", "")
        or on (cluster, namespace, model_name, serving_role, budget, vantage)
        label_replace(topk by (cluster, namespace, model_name, serving_role, budget, vantage) (1, model:ttft_budget_overrun_seconds:share5m > 0) and on (cluster, namespace, model_name, serving_role, budget, vantage) (
          model:ttft_budget_seconds:max unless (
            last_over_time(model:ttft_budget_long_queue:info[150s])
            unless (2 * model:ttft_budget_tail_requests:rate5m > sum by (cluster, namespace, model_name, serving_role, budget, vantage) (rate(ttft_budget_certain_breaches_total[5m])) and model:ttft_budget_requests:rate1m > 0 and model:ttft_budget_certain_breaches_per_requests:ratio_rate5m > model:ttft_budget_allowed_breaches:ratio)
          )
        ) unless label_replace(model:ttft_budget_seconds:max, "phase", "unattributed", "", ""), "basis", "overrun", "", "")
        or on (cluster, namespace, model_name, serving_role, budget, vantage)
        label_replace((avg_over_time(model:ttft_budget_certain_breaches:rate1m[5m]) > 0 and model:ttft_budget_seconds:max{vantage="gateway"})
        * on (cluster, namespace, model_name) group_left (phase)
        (model:ttft_gateway_phase_seconds:mean5m >= ignoring (phase) group_left () 0.7 * model:ttft_gateway_first_token_seconds:mean5m), "basis", "mean", "", "")
      )
  - alert: TTFTBudgetBurn
    expr: |-
      (
        (
          (model:ttft_budget_certain_breaches_per_requests:ratio_rate1m or model:ttft_budget_certain_breaches_per_requests:ratio_rate5m{vantage="client"}) > (1 + model:ttft_budget_allowed_breaches:ratio) / 2
          and (
            15 * sum_over_time(model:ttft_budget_certain_breaches:rate1m[5m]) >= 9.5
            or 15 * sum_over_time(model:ttft_budget_certain_breaches:rate1m{vantage="client"}[5m]) >= 2.5
          )
        )
        or
        (
          (model:ttft_budget_certain_breaches_per_requests:ratio_rate5m > 14.4 * model:ttft_budget_allowed_breaches:ratio or model:ttft_budget_certain_breaches_per_requests:ratio_rate5m > (1 + model:ttft_budget_allowed_breaches:ratio) / 2)
          and (model:ttft_budget_certain_breaches_per_requests:ratio_rate1h > 14.4 * model:ttft_budget_allowed_breaches:ratio or model:ttft_budget_certain_breaches_per_requests:ratio_rate1h > (1 + model:ttft_budget_allowed_breaches:ratio) / 2)
          and 15 * sum_over_time(model:ttft_budget_certain_breaches:rate1m[1h]) >= 9.5
        )
        or
        (
          (model:ttft_budget_certain_breaches_per_requests:ratio_rate30m > 6 * model:ttft_budget_allowed_breaches:ratio or model:ttft_budget_certain_breaches_per_requests:ratio_rate30m > (1 + model:ttft_budget_allowed_breaches:ratio) / 2)
          and (model:ttft_budget_certain_breaches_per_requests:ratio_rate6h > 6 * model:ttft_budget_allowed_breaches:ratio or model:ttft_budget_certain_breaches_per_requests:ratio_rate6h > (1 + model:ttft_budget_allowed_breaches:ratio) / 2)
          and 15 * sum_over_time(model:ttft_budget_certain_breaches:rate1m[6h]) >= 9.5
        )
        or
        (
          (
            (model:ttft_budget_certain_breaches_per_requests:ratio_rate5m > 6 * model:ttft_budget_allowed_breaches:ratio or model:ttft_budget_certain_breaches_per_requests:ratio_rate5m > (1 + model:ttft_budget_allowed_breaches:ratio) / 2)
            or ((model:ttft_budget_certain_breaches_per_requests:ratio_rate5m > 3 * model:ttft_budget_allowed_breaches:ratio or model:ttft_budget_certain_breaches_per_requests:ratio_rate5m > (1 + model:ttft_budget_allowed_breaches:ratio) / 2) and model:ttft_budget_seconds:max{vantage="engine"})
          )
          and on (cluster, namespace, model_name, serving_role, budget, vantage) ALERTS{alertname="TTFTBudgetBurn", alertstate="firing"}
        )
        or
        (
          0 * (
            model:ttft_budget_seconds:max{vantage="engine"} < on (cluster, namespace, model_name, serving_role) group_left () model:ttft_queue_wait_seconds:mean1m
            and on (cluster, namespace, model_name, serving_role) model:ttft_backlog_requests:sum >= 2
            and (
              sum_over_time(model:ttft_budget_requests:rate1m[1h]) > 0
              or model:ttft_budget_seconds:max == on (cluster, namespace, model_name, serving_role, vantage) group_left () max by (cluster, namespace, model_name, serving_role, vantage) (model:ttft_budget_seconds:max)
            )
          )
        )
        or
        (
          -group by (cluster, namespace, model_name, serving_role, budget, vantage) (
            (last_over_time(model:ttft_budget_seconds:max[150s]) unless model:ttft_budget_seconds:max)
            or
            (last_over_time(model:ttft_budget_long_queue:info[150s]))
          )
          and on (cluster, namespace, model_name, serving_role, budget, vantage) ALERTS{alertname="TTFTBudgetBurn", alertstate="firing"}
        )
      ) + time() % 1000 / 1e12
    for: 90s
    labels:
      severity: critical
    annotations:
      summary: Too many requests are over the TTFT budget.
      description: |-
        {{- if lt $value -0.5 }}{{ or $labels.model_name "An unnamed model" }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: it has just recovered, or a scrape has failed. The alert is held for 150s.{{ else }}{{- $pool := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") -}}
        {{- $judged := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q,budget=%q,vantage=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") (index $labels "budget") (index $labels "vantage") -}}
        {{- $phase := "" }}{{ $basis := "" }}{{ $cause := "" }}
        {{- with query (printf `model:ttft_budget_guilty_phase:info{%s}` $judged) }}{{ with first . }}{{ $phase = label "phase" . }}{{ $basis = label "basis" . }}{{ end }}{{ end }}
        {{- if and (eq $phase "queue") (eq $labels.vantage "engine") }}
        {{- with query (printf `model:ttft_queue_cause:info{%s}` $pool) }}{{ with first . }}{{ $cause = label "cause" . }}{{ end }}{{ end }}{{ end -}}
        {{ or $labels.model_name "An unnamed model" }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: {{ if gt $value 1e-6 }}at least {{ $value | printf "%.2g" | humanizePercentage }} of {{ if eq $labels.vantage "client" }}probes
        {{- else if eq $labels.vantage "gateway" }}requests at the gateway
        {{- else }}requests{{ end }} are over the
        {{- else }}requests are queueing
        {{- with query (printf `model:ttft_queue_wait_seconds:mean1m{%s}` $pool) }}{{ with first . }}, for about {{ value . | humanizeDuration }}{{ end }}{{ end }}, beyond the{{ end }}
        {{- with query (printf `model:ttft_budget_seconds:max{%s}` $judged) }}{{ with first . }} {{ value . | humanizeDuration }}{{ end }}{{ end }} TTFT budget.
        {{- if $phase }}{{ if eq $basis "overrun" }}
        {{- with query (printf `model:ttft_budget_overrun_seconds:share5m{phase=%q,%s}` $phase $judged) }}{{ with first . }} {{ value . | printf "%.2g" | humanizePercentage }} of{{ end }}{{ end }} the overrun is {{ $phase }}
        {{- else if eq $basis "backlog" }} The wait in the queue alone breaks it, so the phase is queue
        {{- else if eq $basis "mean" }} Most of the mean TTFT is {{ $phase }}
        {{- else }}{{ end }}{{ if eq $cause "kv_cache_full" }}; the KV cache is full. Add replicas or KV memory, or shorten contexts; more slots will not help.
        {{- else if eq $cause "long_steps" }}; long prompts fill the engine's steps. Send them elsewhere, shorten them, or add replicas.
        {{- else if eq $cause "slots_full" }}; every slot is taken and the KV cache has room. Raise the engine's limit on running requests, or add replicas.
        {{- else }}
        {{- if and (eq $phase "queue") (eq $labels.serving_role "decode") }}. On this decode pool, queue includes the wait for KV from the prefill pool, and the engine does not tell the two apart. Look at the prefill pool and the link before adding replicas.
        {{- else }}{{ if eq $phase "network" }}. Reaching the service is slow: DNS, connecting or TLS. Reuse connections, or serve from nearer the clients. Nothing in the engine will help.
        {{- else if eq $phase "gateway" }}. The time goes before the engine sees the request. Look at the gateway's auth, rate limits, retries and its own queue. A faster GPU does not fix a gateway.
        {{- else if eq $phase "cold_start" }}. Requests wait for a replica to load its model. Keep one warm or scale up earlier, and shorten the start's longest step. Tuning the scheduler will not help.
        {{- else if eq $phase "overhead" }}. The time went outside the engine's named phases. When large, that is mostly hidden queueing behind other requests' steps. What else it holds, such as the API server's work, depends on the engine's version and the route.
        {{- else if eq $phase "queue" }}. Requests arrive faster than the engine starts them. Add replicas or shed load.
        {{- else if eq $phase "kv_transfer" }}. Requests wait for their KV from the prefill pool or an external cache. Check that source and the link to it. More slots or replicas here will not help.
        {{- else if eq $phase "prefill" }}. Computing the prompt is slow. Shorten prompts, put their shared part first so that the prefix cache hits, or add compute.
        {{- else if eq $phase "delivery" }}. The first token was ready, but something held it on its way to the client. Turn off buffering and compression of event streams in each proxy. The engine is not at fault.
        {{- else }}{{ end }}{{ end }}{{ end }}
        {{- else }} No phase is named: what is seen from here does not split this time.{{ end }}{{ end }}
      phase: |-
        {{- if lt $value -0.5 }}{{ else }}{{- $pool := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") -}}
        {{- $judged := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q,budget=%q,vantage=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") (index $labels "budget") (index $labels "vantage") -}}
        {{- $phase := "" }}{{ $basis := "" }}{{ $cause := "" }}
        {{- with query (printf `model:ttft_budget_guilty_phase:info{%s}` $judged) }}{{ with first . }}{{ $phase = label "phase" . }}{{ $basis = label "basis" . }}{{ end }}{{ end }}
        {{- if and (eq $phase "queue") (eq $labels.vantage "engine") }}
        {{- with query (printf `model:ttft_queue_cause:info{%s}` $pool) }}{{ with first . }}{{ $cause = label "cause" . }}{{ end }}{{ end }}{{ end -}}
        {{ $phase }}{{ end }}
      cause: |-
        {{- if lt $value -0.5 }}{{ else }}{{- $pool := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") -}}
        {{- $judged := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q,budget=%q,vantage=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") (index $labels "budget") (index $labels "vantage") -}}
        {{- $phase := "" }}{{ $basis := "" }}{{ $cause := "" }}
        {{- with query (printf `model:ttft_budget_guilty_phase:info{%s}` $judged) }}{{ with first . }}{{ $phase = label "phase" . }}{{ $basis = label "basis" . }}{{ end }}{{ end }}
        {{- if and (eq $phase "queue") (eq $labels.vantage "engine") }}
        {{- with query (printf `model:ttft_queue_cause:info{%s}` $pool) }}{{ with first . }}{{ $cause = label "cause" . }}{{ end }}{{ end }}{{ end -}}
        {{ $cause }}{{ end }}
      action: Act on the phase that is named. If none is, run `ttft explain` on a sidecar, or `ttft probe` if only clients see it. If it began with a rollout, roll back.
      runbook: alerts/runbooks.md#ttftbudgetburn
  - alert: TTFTEngineStalled
    expr: |-
      (
        (sum by (cluster, namespace, model_name, serving_role) (model:ttft_replicas:count{state="stalled"}))
        or
        (
          -group by (cluster, namespace, model_name, serving_role) (last_over_time(model:ttft_replicas:count{state="stalled"}[150s]))
          and on (cluster, namespace, model_name, serving_role) ALERTS{alertname="TTFTEngineStalled", alertstate="firing"}
        )
      ) + time() % 1000 / 1e12
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: Requests are in an engine and no token is coming.
      description: |-
        {{- if lt $value -0.5 }}{{ or $labels.model_name "An unnamed model" }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: it has just recovered, or a scrape has failed. The alert is held for 150s.{{ else }}{{- $pool := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") -}}
        {{ or $labels.model_name "An unnamed model" }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: {{ printf "%.0f" $value }}{{- with query (printf `sum(model:ttft_replicas:count{%s})` $pool) }}{{ with first . }} of {{ value . }}{{ end }}{{ end }} replicas stalled{{- with query (printf `topk(1, replica:ttft_engine_state:info{state="stalled",%s})` $pool) }}{{ with first . }}{{ if gt $value 1.5 }}, among them{{ else }}:{{ end }} {{ label "target" . }} at {{ or (label "pod" .) (label "instance" .) }}{{ end }}{{ end }}. Requests are in the engine and no token is coming, though /health may say 200.{{ end }}
      action: Take the replica out of the route, save its log, then restart it.
      runbook: alerts/runbooks.md#ttftenginestalled
  - alert: TTFTNoReadyReplica
    expr: |-
      (
        group by (cluster, namespace, model_name, serving_role) (
          (model:ttft_replicas:count{state=~"down"})
          or
          (
            (model:ttft_replicas:count{state=~"starting"} or model:ttft_replicas_wanted:sum > 0)
            and on (cluster, namespace, model_name, serving_role) (
              (sum_over_time(model:ttft_first_token_seconds_count:rate1m[5m]) > 0 unless min_over_time(model:ttft_replicas_wanted:sum[6m]) == 0)
              or
              (
                (model:ttft_replicas:count{state=~"starting"} offset 8m or model:ttft_replicas_wanted:sum offset 8m > 0)
                unless on (cluster, namespace, model_name, serving_role) present_over_time(model:ttft_replicas:count{state=~"ready|stalled|sleeping|unreadable"}[8m])
              )
              or
              (ALERTS{alertname="TTFTNoReadyReplica", alertstate="firing"})
            )
          )
          or
          (
            -group by (cluster, namespace, model_name, serving_role) (last_over_time(model:ttft_replicas:count{state=~"down|starting"}[150s]) or last_over_time(model:ttft_replicas_wanted:sum[150s]) > 0)
            and on (cluster, namespace, model_name, serving_role) ALERTS{alertname="TTFTNoReadyReplica", alertstate="firing"}
          )
        )
        unless on (cluster, namespace, model_name, serving_role) (
          (model:ttft_replicas:count{state=~"ready|stalled|sleeping|unreadable"})
          or
          (model:ttft_replicas_wanted:sum == 0)
          or
          (last_over_time(model:ttft_replicas:count{model_name=""}[150s]) and on (cluster, namespace) (model:ttft_replicas:count{model_name!=""} or model:ttft_replicas_wanted:sum))
          or
          (
            sum by (cluster, namespace, model_name, serving_role) (
              workload:ttft_engine:info
              * on (cluster, namespace, workload) group_left ()
              (
                (max by (cluster, namespace, workload) (label_replace(kube_deployment_status_replicas_available, "workload", "$1", "deployment", "(.+)")))
                or
                (max by (cluster, namespace, workload) (label_replace(kube_statefulset_status_replicas_ready, "workload", "$1", "statefulset", "(.+)")))
              )
            ) > 0
            unless on (cluster, namespace, model_name, serving_role) present_over_time(model:ttft_replicas:count[90s])
            unless on (cluster, namespace) last_over_time(model:ttft_replicas:count{model_name=""}[150s])
          )
          or
          (
            sum by (cluster, namespace, model_name, serving_role) (
              workload:ttft_engine:info
              * on (cluster, namespace, workload) group_left ()
              (
                (max by (cluster, namespace, workload) (label_replace(kube_deployment_status_replicas_available, "workload", "$1", "deployment", "(.+)")))
                or
                (max by (cluster, namespace, workload) (label_replace(kube_statefulset_status_replicas_ready, "workload", "$1", "statefulset", "(.+)")))
              )
            ) > 0
            and on (cluster, namespace, model_name, serving_role) (replica:ttft_engine_unscraped:info and replica:ttft_engine_unscraped:info offset 90s)
          )
        )
      ) + time() % 1000 / 1e12
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: A model has no ready replica while one is wanted.
      description: |-
        {{- $pool := printf "cluster=%q,namespace=%q,model_name=%q,serving_role=%q" (index $labels "cluster") (index $labels "namespace") (index $labels "model_name") (index $labels "serving_role") -}}
        {{ or $labels.model_name "An unnamed model" }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: no replica is ready.{{- with query (printf `model:ttft_replicas_wanted:sum{%s}` $pool) }}{{ with first . }} Wanted: {{ value . }}.{{ end }}{{ end }}{{- with query (printf `model:ttft_replicas:count{state="starting",%s}` $pool) }}{{ with first . }} Starting: {{ value . }}.{{ end }}{{ end }}{{- with query (printf `model:ttft_replicas:count{state="down",%s}` $pool) }}{{ with first . }} Down: {{ value . }}.{{ end }}{{ end }}
      action: Read the engine's log, or the pod's events if it is pending. If it began with a rollout, roll back.
      runbook: alerts/runbooks.md#ttftnoreadyreplica
- name: ttft-causes
  interval: 30s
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
          (ttft_requests_running > 0) + clamp_min(ttft_requests_running / 9, 1) >= max_over_time(ttft_requests_running[5m])
          unless on (cluster, namespace, model_name, serving_role) min by (cluster, namespace, model_name, serving_role) (ttft_requests_running and replica:ttft_backlog_requests:max == 0) < max by (cluster, namespace, model_name, serving_role) (ttft_requests_running) / 2
        )), "sign", "slots_full", "", "")
      )
  - record: model:ttft_queue_cause:info
    expr: |-
      group by (cluster, namespace, model_name, serving_role, cause) (
        label_replace((
          (sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="kv_full"}[5m]) / ignoring (sign) (sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="kv_known"}[5m]) > 0) >= 0.7)
          or
          ((model:ttft_preemptions:rate5m > 0) >= 0.05 * avg_over_time(model:ttft_first_token_seconds_count:rate1m[5m]) unless sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="kv_roomy"}[5m]) / ignoring (sign) (sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="kv_known"}[5m]) > 0) >= 0.7)
        ), "cause", "kv_cache_full", "", "")
        or on (cluster, namespace, model_name, serving_role)
        label_replace((
          model:ttft_phase_seconds:mean5m{phase="overhead"} >= 0.2
          <= ignoring (phase) 4 * model:ttft_phase_seconds:mean5m{phase="prefill"}
          and on (cluster, namespace, model_name, serving_role) sum by (cluster, namespace, model_name, serving_role) (rate(ttft_prompt_tokens_total{source="computed"}[5m])) >= 512 * model:ttft_attributed_requests:rate5m
          and on (cluster, namespace, model_name, serving_role) sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="kv_known"}[5m]) > 0
          unless on (cluster, namespace, model_name, serving_role) ((model:ttft_preemptions:rate5m > 0) >= 0.05 * avg_over_time(model:ttft_first_token_seconds_count:rate1m[5m]) or present_over_time(model:ttft_replicas:count{state="stalled"}[5m]))
        ), "cause", "long_steps", "", "")
        or on (cluster, namespace, model_name, serving_role)
        label_replace((
          sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="slots_full"}[5m]) / ignoring (sign) (sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="kv_known"}[5m]) > 0) >= 0.7
          and sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="kv_roomy"}[5m]) / ignoring (sign) (sum_over_time(model:ttft_backlog_requests_by_sign:sum{sign="kv_known"}[5m]) > 0) >= 0.7
          and on (cluster, namespace, model_name, serving_role) ttft_requests_running
          unless on (cluster, namespace, model_name, serving_role) ((model:ttft_preemptions:rate5m > 0) >= 0.05 * avg_over_time(model:ttft_first_token_seconds_count:rate1m[5m]) or present_over_time(model:ttft_replicas:count{state="stalled"}[5m]))
          unless on (cluster, namespace, model_name, serving_role) (
            model:ttft_phase_seconds:rate5m{phase="prefill"} >= on (cluster, namespace, model_name, serving_role) 0.7 * count by (cluster, namespace, model_name, serving_role) (ttft_requests_running)
            and on (cluster, namespace, model_name, serving_role) max by (cluster, namespace, model_name, serving_role) (max_over_time(ttft_requests_running[5m])) < 8
          )
        ), "cause", "slots_full", "", "")
      )
