# Made by `ttft generate`; changes here are lost when it runs again.
groups:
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
