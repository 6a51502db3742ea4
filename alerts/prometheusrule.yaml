# Made by `ttft generate`; changes here are lost when it runs again.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ttft-exporter
  labels:
    app.kubernetes.io/name: ttft-exporter
spec:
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
  - name: ttft-service-warnings
    interval: 60s
    rules:
    - alert: TTFTBudgetSlowBurn
      expr: |-
        (
          (model:ttft_budget_certain_breaches_per_requests:ratio_rate1d > 3 * model:ttft_budget_allowed_breaches:ratio or model:ttft_budget_certain_breaches_per_requests:ratio_rate1d > (1 + model:ttft_budget_allowed_breaches:ratio) / 2)
          and (model:ttft_budget_certain_breaches_per_requests:ratio_rate2h > 3 * model:ttft_budget_allowed_breaches:ratio or model:ttft_budget_certain_breaches_per_requests:ratio_rate2h > (1 + model:ttft_budget_allowed_breaches:ratio) / 2)
          and sum_over_time(model:ttft_budget_certain_breaches:increase5m[1d]) >= 9.5
        )
        or
        (
          (model:ttft_budget_certain_breaches_per_requests:ratio_rate3d > 1 * model:ttft_budget_allowed_breaches:ratio or model:ttft_budget_certain_breaches_per_requests:ratio_rate3d > (1 + model:ttft_budget_allowed_breaches:ratio) / 2)
          and (model:ttft_budget_certain_breaches_per_requests:ratio_rate6h > 1 * model:ttft_budget_allowed_breaches:ratio or model:ttft_budget_certain_breaches_per_requests:ratio_rate6h > (1 + model:ttft_budget_allowed_breaches:ratio) / 2)
          and sum_over_time(model:ttft_budget_certain_breaches:increase5m[3d]) >= 9.5
        )
      for: 1h
      labels:
        severity: warning
      annotations:
        summary: The TTFT error budget is being spent faster than it lasts.
        description: '{{ or $labels.model_name "An unnamed model" }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: at least {{ $value | printf "%.2g" | humanizePercentage }} of requests have been over the {{ $labels.budget }} TTFT budget for hours, as seen from the {{ $labels.vantage }}.'
        action: Find the hours and the phase that spent the budget, then plan capacity for them.
        runbook: alerts/runbooks.md#ttftbudgetslowburn
    - alert: TTFTPhaseOverBudget
      expr: |-
        (
          (
            (label_replace(model:ttft_phase_seconds:mean5m and on (cluster, namespace, model_name, serving_role) 300 * model:ttft_attributed_requests:rate5m >= 10, "vantage", "engine", "", ""))
            or
            (
              label_replace((
                sum by (cluster, namespace, model_name, phase) (rate(ttft_probe_phase_seconds_total{phase=~"network|gateway|cold_start|delivery"}[5m]))
                / ignoring (phase) group_left ()
                (sum by (cluster, namespace, model_name) (rate(ttft_probe_first_token_seconds_count[5m])) > 0)
              ), "vantage", "client", "", "")
            )
          )
          > on (cluster, namespace, model_name, vantage, phase) group_left ()
          max by (cluster, namespace, model_name, vantage, phase) (
            max by (cluster, namespace, model_name, serving_role, vantage, phase) (
              max by (cluster, namespace, model_name, serving_role, budget, vantage, phase) (
                0 * ttft_budget_overrun_seconds_total
                + ignoring (target, model_name, serving_role, vantage) group_left ()
                ttft_budget_phase_seconds
              )
            )
            and (
              count by (cluster, namespace, model_name, serving_role, vantage, phase) (
                max by (cluster, namespace, model_name, serving_role, budget, vantage, phase) (
                  0 * ttft_budget_overrun_seconds_total
                  + ignoring (target, model_name, serving_role, vantage) group_left ()
                  ttft_budget_phase_seconds
                )
              )
              == ignoring (phase) group_left () count by (cluster, namespace, model_name, serving_role, vantage) (model:ttft_budget_seconds:max)
            )
          )
        )
        or
        (
          label_replace((
            model:ttft_gateway_phase_seconds:mean5m{phase="gateway"}
            > on (cluster, namespace, model_name) group_left ()
            max by (cluster, namespace, model_name) (
              0 * ttft_budget_requests_total
              + ignoring (target, model_name, serving_role, vantage) group_left ()
              max without (phase) (ttft_budget_phase_seconds{phase="gateway"})
            )
          ), "vantage", "gateway", "", "")
        )
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: A phase of TTFT is over its own budget on average.
        description: '{{ or $labels.model_name "An unnamed model" }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: {{ $labels.phase }} takes {{ $value | humanizeDuration }} on average, which is over its budget.'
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
        summary: The prefix cache's hit ratio is under half its usual.
        description: '{{ or $labels.model_name "An unnamed model" }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: {{ $value | printf "%.2g" | humanizePercentage }} of prompt tokens come from a cache, under half the last day''s share.'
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
        description: '{{ or $labels.model_name "An unnamed model" }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: requests are being preempted, or are waiting while the KV cache is full.'
        action: Add replicas or KV memory, or cap the context and output lengths.
        runbook: alerts/runbooks.md#ttftkvcachepressure
    - alert: TTFTReplicaSlow
      expr: |-
        rate(ttft_first_token_seconds_sum[5m]) / rate(ttft_first_token_seconds_count[5m])
        > 3 * (sum by (cluster, namespace, model_name, serving_role) (rate(ttft_first_token_seconds_sum[5m])) - on (cluster, namespace, model_name, serving_role) group_right () rate(ttft_first_token_seconds_sum[5m])) / (sum by (cluster, namespace, model_name, serving_role) (rate(ttft_first_token_seconds_count[5m])) - on (cluster, namespace, model_name, serving_role) group_right () rate(ttft_first_token_seconds_count[5m]))
        and rate(ttft_first_token_seconds_sum[5m]) / rate(ttft_first_token_seconds_count[5m]) > on (cluster, namespace, model_name, serving_role) group_left () min by (cluster, namespace, model_name, serving_role) (model:ttft_budget_seconds:max{vantage="engine"}) / 4
        and 300 * rate(ttft_first_token_seconds_count[5m]) >= 10
        and 300 * (sum by (cluster, namespace, model_name, serving_role) (rate(ttft_first_token_seconds_count[5m])) - on (cluster, namespace, model_name, serving_role) group_right () rate(ttft_first_token_seconds_count[5m])) >= 10
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: One replica is much slower to the first token than its peers.
        description: '{{ or $labels.model_name "An unnamed model" }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: {{ $labels.target }} at {{ or $labels.pod $labels.instance }} has a mean TTFT of {{ $value | humanizeDuration }}, over 3 times its peers''.'
        action: If it gets more load than its peers, fix the routing. If not, check its GPU and node, and replace it.
        runbook: alerts/runbooks.md#ttftreplicaslow
    - alert: TTFTDecodeSlow
      expr: |-
        model:ttft_inter_token_seconds:mean5m > max by (cluster, namespace, model_name, serving_role) (
          0 * ttft_budget_requests_total
          + ignoring (target, model_name, serving_role, vantage) group_left ()
          ttft_budget_per_token_seconds
        )
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: Tokens after the first come more slowly than their budget allows.
        description: '{{ or $labels.model_name "An unnamed model" }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: the mean time between tokens is {{ $value | humanizeDuration }}, which is over its budget.'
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
        summary: Requests end in errors, are rejected, or are given up by their clients.
        description: '{{ or $labels.model_name "An unnamed model" }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: {{ $value | printf "%.2g" | humanizePercentage }} of requests end as {{ $labels.outcome }}. TTFT does not count those that had no first token.'
        action: For errors and rejections, read the engine's log. For aborts, compare the queue with the clients' timeout.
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
        description: '{{ or $labels.model_name "An unnamed model" }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: {{ $value | printf "%.2g" | humanizePercentage }} of the probe {{ $labels.target }}''s requests failed in 15 minutes{{ with $labels.location }}, from {{ . }}{{ end }}.'
        action: Run `ttft probe` by hand, with `--direct` to tell the gateway from the engine.
        runbook: alerts/runbooks.md#ttftprobefailing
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
        description: '{{ $labels.target }} at {{ or $labels.pod $labels.instance }} has been starting for {{ $value | humanizeDuration }}.'
        action: Find the step that it is in. Cache the weights for a download, and keep the compile cache for a compilation.
        runbook: alerts/runbooks.md#ttftcoldstartslow
    - alert: TTFTEngineCrashLooping
      expr: round(increase(ttft_cold_starts_total[30m]) + increase(ttft_failed_starts_total[30m]) or increase(ttft_cold_starts_total[30m]) or increase(ttft_failed_starts_total[30m])) >= 3
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: An engine keeps starting again.
        description: '{{ $labels.target }} at {{ or $labels.pod $labels.instance }} has started {{ $value }} times in 30 minutes.'
        action: Read the end of the previous log. The usual causes are too little GPU or host memory, a bad flag and a missing model.
        runbook: alerts/runbooks.md#ttftenginecrashlooping
    - alert: TTFTPodWaitingForGPU
      expr: |-
        group by (cluster, namespace, pod) (kube_pod_status_unschedulable == 1)
        and on (cluster, namespace, pod) kube_pod_container_resource_requests{resource=~".*(gpu|_mig_).*"} > 0
        and on (cluster, namespace, pod) (
          (
            topk by (cluster, namespace, pod) (1, group by (cluster, namespace, pod, workload) (
              (label_replace(kube_pod_owner{owner_kind="ReplicaSet"}, "workload", "$1", "owner_name", "(.+)-[^-]+"))
              or
              (label_replace(kube_pod_owner{owner_kind="StatefulSet"}, "workload", "$1", "owner_name", "(.+)"))
            ))
            and on (cluster, namespace, workload) workload:ttft_engine:info
          )
          or
          (group by (cluster, namespace, pod) ({__name__=~"kube_pod_(init_)?container_resource_requests", container=~"ttft.*"}))
        )
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: An engine's pod asks for a GPU and fits on no node.
        description: '{{ $labels.pod }} asks for a GPU and has not been scheduled for 10 minutes.'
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
        description: '{{ or $labels.model_name "An unnamed model" }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: a GPU of {{ $labels.target }} at {{ or $labels.pod $labels.instance }} is throttled for about {{ $value | printf "%.2g" | humanizePercentage }} of its busy time.'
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
        description: '{{ $labels.gpu }} of {{ $labels.target }} at {{ or $labels.pod $labels.instance }} had {{ if eq $labels.problem "ecc" }}an uncorrected ECC error{{ else }}an XID error{{ end }} in the last hour.'
        action: Drain the node, then have the GPU reset or replaced.
        runbook: alerts/runbooks.md#ttftgpuerrors
    - alert: TTFTSidecarBlind
      expr: group without (state, engine) (replica:ttft_engine_state:info{state=~"unreadable|down"})
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: A sidecar cannot read its engine.
        description: '{{ or $labels.model_name "An unnamed model" }}{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}: {{ $labels.target }} at {{ or $labels.pod $labels.instance }} is down or gives no usable metrics, so it is not judged.'
        action: Read the cause on the sidecar's status page, then fix the engine or its address.
        runbook: alerts/runbooks.md#ttftsidecarblind
    - alert: TTFTSourceDown
      expr: |-
        (ttft_exporter_source_up == 0)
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
        description: The sidecar at {{ or $labels.pod $labels.instance }} cannot read {{ or $labels.gpu $labels.source }}.
        action: Fix the path or the permission that the log names. If NVML works on the host, recreate the pod.
        runbook: alerts/runbooks.md#ttftsourcedown
    - alert: TTFTSidecarMisconfigured
      expr: ttft_exporter_config_last_reload_successful == 0
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: A sidecar has refused its config file.
        description: The sidecar at {{ or $labels.pod $labels.instance }} runs on its last good config or on the defaults.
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
        description: The sidecar at {{ or $labels.pod $labels.instance }} does not answer, or not always, so its engine can fail without an alert.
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
        description: There are no sidecar's metrics at all, so no TTFT alert can fire.
        action: Check that the scrape config or PodMonitor is picked up, and that `monitoring.selector` matches its labels.
        runbook: alerts/runbooks.md#ttftmetricsabsent
  - name: ttft-kubernetes
    interval: 60s
    rules:
    - record: replica:ttft_pod_start_step_seconds:max
      expr: |-
        (
          (
            (label_replace(max by (cluster, namespace, pod) (kube_pod_status_scheduled_time) - max by (cluster, namespace, pod) (kube_pod_created) >= 0, "step", "scheduling", "", ""))
            or
            (label_replace(max by (cluster, namespace, pod) (kube_pod_status_initialized_time) - max by (cluster, namespace, pod) (kube_pod_status_scheduled_time) >= 0, "step", "init", "", ""))
            or
            (label_replace(max by (cluster, namespace, pod) (kube_pod_container_state_started) - max by (cluster, namespace, pod) (kube_pod_status_initialized_time) >= 0, "step", "image_pull", "", ""))
            or
            (label_replace(max by (cluster, namespace, pod) (ttft_engine_ready_timestamp_seconds) - max by (cluster, namespace, pod) (kube_pod_container_state_started) >= 0, "step", "engine", "", ""))
          )
          unless on (cluster, namespace, pod, step) (
            (label_replace(max by (cluster, namespace, pod) (kube_pod_container_status_restarts_total) > 0, "step", "image_pull", "", ""))
            or
            (label_replace(max by (cluster, namespace, pod) (kube_pod_container_status_restarts_total) > 0, "step", "engine", "", ""))
          )
        )
        * on (cluster, namespace, pod) group_left (model_name, serving_role)
        topk by (cluster, namespace, pod) (1, group by (cluster, namespace, pod, model_name, serving_role) (replica:ttft_engine_state:info))
    - record: workload:ttft_engine:info
      expr: |-
        group by (cluster, namespace, workload, model_name, serving_role) (
          replica:ttft_engine_state:info{model_name!=""}
          * on (cluster, namespace, pod) group_left (workload)
          topk by (cluster, namespace, pod) (1, group by (cluster, namespace, pod, workload) (
            (label_replace(kube_pod_owner{owner_kind="ReplicaSet"}, "workload", "$1", "owner_name", "(.+)-[^-]+"))
            or
            (label_replace(kube_pod_owner{owner_kind="StatefulSet"}, "workload", "$1", "owner_name", "(.+)"))
          ))
        )
        or on (cluster, namespace, workload) (
          last_over_time(workload:ttft_engine:info[1h]) and on (cluster, namespace, workload) (
            (max by (cluster, namespace, workload) (label_replace(kube_deployment_spec_replicas, "workload", "$1", "deployment", "(.+)")))
            or
            (max by (cluster, namespace, workload) (label_replace(kube_statefulset_replicas, "workload", "$1", "statefulset", "(.+)")))
          )
        )
    - record: model:ttft_replicas_wanted:sum
      expr: |-
        sum by (cluster, namespace, model_name, serving_role) (
          workload:ttft_engine:info
          * on (cluster, namespace, workload) group_left ()
          (
            (max by (cluster, namespace, workload) (label_replace(kube_deployment_spec_replicas, "workload", "$1", "deployment", "(.+)")))
            or
            (max by (cluster, namespace, workload) (label_replace(kube_statefulset_replicas, "workload", "$1", "statefulset", "(.+)")))
          )
        )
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
    - record: model:ttft_budget_tail_phase_seconds:increase5m
      expr: sum by (cluster, namespace, model_name, serving_role, budget, vantage, phase) (increase(ttft_budget_tail_phase_seconds_total[5m]))
    - record: model:ttft_budget_tail_requests:increase5m
      expr: sum by (cluster, namespace, model_name, serving_role, budget, vantage) (increase(ttft_budget_tail_requests_total[5m]))
    - record: model:ttft_attributed_prompt_tokens:rate5m
      expr: sum by (cluster, namespace, model_name, serving_role) (rate(ttft_attributed_prompt_tokens_total[5m]))
    - record: model:ttft_attributed_computed_tokens:rate5m
      expr: sum by (cluster, namespace, model_name, serving_role) (rate(ttft_attributed_computed_tokens_total[5m]))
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
