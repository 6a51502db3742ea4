# The public surface of the first release, as its program gave it. Add to it; never remove.

# With their flags, and the values of those that take one of a few.
commands:
  ttft:
    - --version
    - -h
    - --help
  ttft serve:
    - --engine
    - --engine.model
    - --engine.serving-role
    - --engine.log
    - --engine.records-path
    - --engine.gpus-file
    - --engine.dns
    - --gpus
    - --no-gpus
    - --config
    - --config.fallback
    - --web.config.file
    - --web.listen-address
    - --poll-interval
    - --records.grpc
    - --records.http
    - --records.forward
    - --log.level
    - --log.level debug
    - --log.level info
    - --log.level warn
    - --log.level error
    - --log.format
    - --log.format text
    - --log.format json
    - -h
    - --help
  ttft explain:
    - --prometheus
    - --from
    - --to
    - --prometheus.bearer-token-file
    - --budget
    - --config
    - --window
    - --watch
    - --json
    - --html
    - --fail-over-budget
    - -h
    - --help
  ttft record:
    - --out
    - --duration
    - --poll-interval
    - --config
    - -h
    - --help
  ttft probe:
    - --direct
    - --model
    - --api-key-file
    - --api-key-env
    - --budget
    - --config
    - --timeout
    - --max-tokens
    - --count
    - --compare-cache
    - --json
    - -h
    - --help
  ttft check:
    - --config
    - --engine
    - --config-only
    - -h
    - --help
  ttft generate:
    - --config
    - --out
    - -h
    - --help
  ttft demo:
    - --once
    - --web.listen-address
    - -h
    - --help

variables:
  TTFT_ENGINE: --engine
  TTFT_ENGINE_MODEL: --engine.model
  TTFT_ENGINE_SERVING_ROLE: --engine.serving-role
  TTFT_ENGINE_LOG: --engine.log
  TTFT_ENGINE_RECORDS_PATH: --engine.records-path
  TTFT_ENGINE_GPUS_FILE: --engine.gpus-file
  TTFT_ENGINE_DNS: --engine.dns
  TTFT_GPUS: --gpus
  TTFT_CONFIG: --config
  TTFT_CONFIG_FALLBACK: --config.fallback
  TTFT_WEB_CONFIG_FILE: --web.config.file
  TTFT_WEB_LISTEN_ADDRESS: --web.listen-address
  TTFT_POLL_INTERVAL: --poll-interval
  TTFT_RECORDS_GRPC: --records.grpc
  TTFT_RECORDS_HTTP: --records.http
  TTFT_RECORDS_FORWARD: --records.forward
  TTFT_LOG_LEVEL: --log.level
  TTFT_LOG_FORMAT: --log.format

# Run in fixtures/. {closed} is a port that refuses connections.
exit_codes:
  explain incident.jsonl.gz --fail-over-budget --budget 30s: 0
  explain incident.jsonl.gz --fail-over-budget: 3
  explain start.log --fail-over-budget: 1
  explain absent.jsonl: 1
  explain --no-such-flag: 2
  serve --engine {closed} --web.listen-address 127.0.0.1:0 --config absent.yaml: 2
  check --engine {closed}: 1

# "as" gives the Accept header.
routes:
  /metrics: 200 text/plain
  /metrics as application/openmetrics-text: 200 application/openmetrics-text
  /: 200 text/html
  /?window=1m: 200 text/html
  /?window=5m: 200 text/html
  /-/healthy: 200 text/plain

# fixtures/every-key.yaml uses each.
config_keys:
  - budgets[].max_prompt_tokens
  - budgets[].model
  - budgets[].name
  - budgets[].per_token
  - budgets[].phases.cold_start
  - budgets[].phases.delivery
  - budgets[].phases.gateway
  - budgets[].phases.kv_transfer
  - budgets[].phases.network
  - budgets[].phases.overhead
  - budgets[].phases.prefill
  - budgets[].phases.queue
  - budgets[].target
  - budgets[].ttft
  - engines[].bearer_token_file
  - engines[].ca_file
  - engines[].cert_file
  - engines[].dns
  - engines[].drain
  - engines[].gpus.file
  - engines[].gpus.uuids
  - engines[].key_file
  - engines[].log
  - engines[].model
  - engines[].name
  - engines[].records_path
  - engines[].serving_role
  - engines[].stall_after
  - engines[].url
  - gpus.enabled
  - monitoring.gateways
  - monitoring.grafana_url
  - monitoring.group_by
  - monitoring.period
  - monitoring.runbook_url
  - monitoring.selector
  - probes[].api_key_env
  - probes[].api_key_file
  - probes[].direct
  - probes[].interval
  - probes[].location
  - probes[].max_tokens
  - probes[].model
  - probes[].name
  - probes[].timeout
  - probes[].url
  - records.forward
  - records.grpc
  - records.http
  - version

# fixtures/every-web-key.yaml uses each.
web_config_keys:
  - basic_auth_users
  - http_server_config.headers.Content-Security-Policy
  - http_server_config.headers.Strict-Transport-Security
  - http_server_config.headers.X-Content-Type-Options
  - http_server_config.headers.X-Frame-Options
  - http_server_config.headers.X-XSS-Protection
  - http_server_config.http2
  - rate_limit.burst
  - rate_limit.interval
  - tls_server_config.cert_file
  - tls_server_config.cipher_suites
  - tls_server_config.client_allowed_sans
  - tls_server_config.client_auth_type
  - tls_server_config.client_ca_file
  - tls_server_config.key_file
  - tls_server_config.max_version
  - tls_server_config.min_version

# Type and labels.
metrics:
  ttft_first_token_seconds: {histogram: [target, model_name, serving_role]}
  ttft_phase_seconds_total: {counter: [target, model_name, serving_role, phase]}
  ttft_attributed_requests_total: {counter: [target, model_name, serving_role]}
  ttft_exact_requests_total: {counter: [target, model_name, serving_role]}
  ttft_tail_phase_seconds_total: {counter: [target, model_name, serving_role, over, phase]}
  ttft_tail_requests_total: {counter: [target, model_name, serving_role, over]}
  ttft_phase_duration_seconds: {histogram: [target, model_name, serving_role, phase]}
  ttft_budget_requests_total: {counter: [target, model_name, serving_role, budget, vantage]}
  ttft_budget_breaches_total: {counter: [target, model_name, serving_role, budget, vantage]}
  ttft_budget_certain_breaches_total: {counter: [target, model_name, serving_role, budget, vantage]}
  ttft_budget_possible_breaches_total:
    counter: [target, model_name, serving_role, budget, vantage]
  ttft_budget_overrun_seconds_total:
    counter: [target, model_name, serving_role, budget, vantage, phase]
  ttft_budget_tail_phase_seconds_total:
    counter: [target, model_name, serving_role, budget, vantage, phase]
  ttft_budget_tail_requests_total: {counter: [target, model_name, serving_role, budget, vantage]}
  ttft_budget_seconds: {gauge: [budget]}
  ttft_budget_target_ratio: {gauge: [budget]}
  ttft_budget_phase_seconds: {gauge: [budget, phase]}
  ttft_budget_per_token_seconds: {gauge: [budget]}
  ttft_prompt_tokens_total: {counter: [target, model_name, serving_role, source]}
  ttft_attributed_prompt_tokens_total: {counter: [target, model_name, serving_role]}
  ttft_attributed_computed_tokens_total: {counter: [target, model_name, serving_role]}
  ttft_prefill_by_size_seconds_total: {counter: [target, model_name, serving_role, up_to_tokens]}
  ttft_prefill_by_size_requests_total: {counter: [target, model_name, serving_role, up_to_tokens]}
  ttft_prefill_by_size_tokens_total: {counter: [target, model_name, serving_role, up_to_tokens]}
  ttft_decode_seconds_total: {counter: [target, model_name, serving_role]}
  ttft_output_tokens_total: {counter: [target, model_name, serving_role]}
  ttft_inter_token_seconds: {histogram: [target, model_name, serving_role]}
  ttft_request_duration_seconds: {histogram: [target, model_name, serving_role]}
  ttft_requests_total: {counter: [target, model_name, serving_role, outcome]}
  ttft_requests_waiting: {gauge: [target, model_name, serving_role]}
  ttft_requests_running: {gauge: [target, model_name, serving_role]}
  ttft_waiting_seconds_total: {counter: [target, model_name, serving_role]}
  ttft_requests_deferred: {gauge: [target, model_name, serving_role]}
  ttft_deferred_seconds_total: {counter: [target, model_name, serving_role]}
  ttft_longest_wait_seconds: {gauge: [target, model_name, serving_role]}
  ttft_kv_cache_usage_ratio: {gauge: [target, model_name, serving_role]}
  ttft_preemptions_total: {counter: [target, model_name, serving_role]}
  ttft_engine_state: {gauge: [target, state]}
  ttft_engine_info: {gauge: [target, model_name, serving_role, engine]}
  ttft_cold_starts_total: {counter: [target]}
  ttft_cold_start_seconds_total: {counter: [target]}
  ttft_last_cold_start_seconds: {gauge: [target]}
  ttft_last_cold_start_estimated: {gauge: [target]}
  ttft_engine_ready_timestamp_seconds: {gauge: [target]}
  ttft_last_cold_start_step_seconds: {gauge: [target, step]}
  ttft_cold_start_step_seconds_total: {counter: [target, step]}
  ttft_last_cold_start_penalty_seconds: {gauge: [target]}
  ttft_engine_starting_timestamp_seconds: {gauge: [target]}
  ttft_engine_starting_step: {gauge: [target, step]}
  ttft_failed_starts_total: {counter: [target]}
  ttft_wakes_total: {counter: [target]}
  ttft_wake_seconds_total: {counter: [target]}
  ttft_probe_first_token_seconds: {histogram: [target, model_name, location]}
  ttft_probe_phase_seconds_total: {counter: [target, model_name, location, phase]}
  ttft_probe_requests_total: {counter: [target, model_name, location, outcome]}
  ttft_probe_buffered_total: {counter: [target, model_name, location]}
  ttft_probe_first_reasoning_token_seconds: {histogram: [target, model_name, location]}
  ttft_probe_first_answer_token_seconds: {histogram: [target, model_name, location]}
  ttft_gpu_nvml_up: {gauge: []}
  ttft_gpu_up: {gauge: [target, gpu]}
  ttft_gpu_info: {gauge: [target, gpu, name, driver, known_by]}
  ttft_gpu_mig_info: {gauge: [target, gpu, parent]}
  ttft_gpu_utilization_ratio: {gauge: [target, gpu]}
  ttft_gpu_memory_used_bytes: {gauge: [target, gpu]}
  ttft_gpu_memory_total_bytes: {gauge: [target, gpu]}
  ttft_gpu_power_watts: {gauge: [target, gpu]}
  ttft_gpu_power_limit_watts: {gauge: [target, gpu]}
  ttft_gpu_temperature_celsius: {gauge: [target, gpu]}
  ttft_gpu_sm_clock_hertz: {gauge: [target, gpu]}
  ttft_gpu_sm_clock_max_hertz: {gauge: [target, gpu]}
  ttft_gpu_throttled_seconds_total: {counter: [target, gpu, reason]}
  ttft_gpu_watched_seconds_total: {counter: [target, model_name, serving_role]}
  ttft_gpu_slowed_seconds_total: {counter: [target, model_name, serving_role]}
  ttft_gpu_ecc_errors_total: {counter: [target, gpu, kind]}
  ttft_gpu_xid_errors_total: {counter: [target, gpu, fault]}
  ttft_gpu_pcie_link_width: {gauge: [target, gpu]}
  ttft_gpu_pcie_link_width_max: {gauge: [target, gpu]}
  ttft_gpu_pcie_link_generation: {gauge: [target, gpu]}
  ttft_gpu_pcie_link_generation_max: {gauge: [target, gpu]}
  ttft_exporter_build_info: {gauge: [version]}
  ttft_exporter_polls_total: {counter: [target, result]}
  ttft_exporter_poll_duration_seconds: {gauge: [target]}
  ttft_exporter_last_read_timestamp_seconds: {gauge: [target]}
  ttft_exporter_discarded_requests_total: {counter: [target, model_name, serving_role, reason]}
  ttft_exporter_spans_total: {counter: [result]}
  ttft_exporter_span_batches_total: {counter: [result]}
  ttft_exporter_forwarded_batches_total: {counter: [result]}
  ttft_exporter_source_up: {gauge: [target, source]}
  ttft_exporter_config_last_reload_successful: {gauge: []}
  ttft_exporter_worker_restarts_total: {counter: []}

# Those that one vLLM engine and one probe are enough to give.
served_metrics:
  - ttft_attributed_computed_tokens_total
  - ttft_attributed_prompt_tokens_total
  - ttft_attributed_requests_total
  - ttft_budget_breaches_total
  - ttft_budget_certain_breaches_total
  - ttft_budget_overrun_seconds_total
  - ttft_budget_possible_breaches_total
  - ttft_budget_requests_total
  - ttft_budget_seconds
  - ttft_budget_tail_phase_seconds_total
  - ttft_budget_tail_requests_total
  - ttft_budget_target_ratio
  - ttft_cold_start_seconds_total
  - ttft_cold_start_step_seconds_total
  - ttft_cold_starts_total
  - ttft_decode_seconds_total
  - ttft_engine_info
  - ttft_engine_state
  - ttft_exact_requests_total
  - ttft_exporter_build_info
  - ttft_exporter_config_last_reload_successful
  - ttft_exporter_discarded_requests_total
  - ttft_exporter_last_read_timestamp_seconds
  - ttft_exporter_poll_duration_seconds
  - ttft_exporter_polls_total
  - ttft_exporter_worker_restarts_total
  - ttft_first_token_seconds_bucket
  - ttft_inter_token_seconds_bucket
  - ttft_kv_cache_usage_ratio
  - ttft_output_tokens_total
  - ttft_phase_seconds_total
  - ttft_preemptions_total
  - ttft_probe_buffered_total
  - ttft_probe_first_answer_token_seconds_bucket
  - ttft_probe_first_reasoning_token_seconds_bucket
  - ttft_probe_first_token_seconds_bucket
  - ttft_probe_phase_seconds_total
  - ttft_probe_requests_total
  - ttft_prompt_tokens_total
  - ttft_request_duration_seconds_bucket
  - ttft_requests_running
  - ttft_requests_total
  - ttft_requests_waiting
  - ttft_tail_phase_seconds_total
  - ttft_tail_requests_total
  - ttft_waiting_seconds_total
  - ttft_wake_seconds_total
  - ttft_wakes_total

# Maps by phase are spelt out only under models[].phases.
explain_json:
  - cold_starts[].estimated
  - cold_starts[].penalty
  - cold_starts[].remedies
  - cold_starts[].seconds
  - cold_starts[].steps.compile
  - cold_starts[].steps.download
  - cold_starts[].steps.graph_capture
  - cold_starts[].steps.other
  - cold_starts[].steps.runtime
  - cold_starts[].steps.warmup
  - cold_starts[].steps.weights
  - cold_starts[].target
  - engines[].problem
  - engines[].state
  - engines[].target
  - models[].backlog.deferred
  - models[].backlog.kv_cache_usage
  - models[].backlog.longest_wait
  - models[].backlog.running
  - models[].backlog.waiting
  - models[].budget.breaches
  - models[].budget.certain_breaches
  - models[].budget.name
  - models[].budget.overruns
  - models[].budget.possible_breaches
  - models[].budget.requests
  - models[].budget.target
  - models[].budget.ttft
  - models[].budgets[].breaches
  - models[].budgets[].certain_breaches
  - models[].budgets[].name
  - models[].budgets[].overruns
  - models[].budgets[].possible_breaches
  - models[].budgets[].requests
  - models[].budgets[].target
  - models[].budgets[].ttft
  - models[].coverage
  - models[].decode.mean
  - models[].decode.per_token
  - models[].error_budget_spent.period
  - models[].error_budget_spent.window
  - models[].estimated
  - models[].exact_requests
  - models[].fidelity
  - models[].labels.cluster
  - models[].labels.probe
  - models[].model
  - models[].notes
  - models[].phases.cold_start
  - models[].phases.delivery
  - models[].phases.gateway
  - models[].phases.network
  - models[].phases.overhead
  - models[].phases.prefill
  - models[].phases.queue
  - models[].phases.unattributed
  - models[].prefill.by_size[].mean
  - models[].prefill.by_size[].prompt_tokens
  - models[].prefill.by_size[].requests
  - models[].prefill.by_size[].up_to_tokens
  - models[].prefill.per_computed_token
  - models[].prefill.prompt_tokens
  - models[].prefix_cache_hit_ratio
  - models[].requests
  - models[].serving_role
  - models[].slowest[].at
  - models[].slowest[].phases
  - models[].slowest[].prompt_tokens
  - models[].slowest[].trace_id
  - models[].slowest[].ttft
  - models[].tail.over
  - models[].tail.phases
  - models[].tail.requests
  - models[].ttft.mean
  - models[].ttft.p50
  - models[].ttft.p95
  - models[].ttft.p99
  - models[].ttft_bounds.p50
  - models[].ttft_bounds.p95
  - models[].ttft_bounds.p99
  - models[].vantage
  - models[].verdict.advice
  - models[].verdict.cause
  - models[].verdict.evidence
  - models[].verdict.phase
  - models[].verdict.within_budget
  - models[].what_if.faster_gpu_saves.mean
  - models[].what_if.faster_gpu_saves.tail
  - models[].what_if.phase_met_budget.mean
  - models[].what_if.phase_met_budget.tail
  - models[].whole_path
  - models[].worst_stretch.from
  - models[].worst_stretch.to
  - notes
  - version
  - window.from
  - window.to

# Which phases a probe finds depends on timing, so none is listed.
probe_json:
  - cache_comparison.cached.at
  - cache_comparison.cached.buffered
  - cache_comparison.cached.cached_tokens
  - cache_comparison.cached.engine_timing
  - cache_comparison.cached.first_answer_token
  - cache_comparison.cached.first_reasoning_token
  - cache_comparison.cached.headers
  - cache_comparison.cached.network.connect
  - cache_comparison.cached.network.dns
  - cache_comparison.cached.network.round_trip
  - cache_comparison.cached.network.tls
  - cache_comparison.cached.notes
  - cache_comparison.cached.outcome
  - cache_comparison.cached.phases
  - cache_comparison.cached.prompt_tokens
  - cache_comparison.cached.status
  - cache_comparison.cached.ttft
  - cache_comparison.uncached.at
  - cache_comparison.uncached.buffered
  - cache_comparison.uncached.cached_tokens
  - cache_comparison.uncached.engine_timing
  - cache_comparison.uncached.first_answer_token
  - cache_comparison.uncached.first_reasoning_token
  - cache_comparison.uncached.headers
  - cache_comparison.uncached.network.connect
  - cache_comparison.uncached.network.dns
  - cache_comparison.uncached.network.round_trip
  - cache_comparison.uncached.network.tls
  - cache_comparison.uncached.notes
  - cache_comparison.uncached.outcome
  - cache_comparison.uncached.phases
  - cache_comparison.uncached.prompt_tokens
  - cache_comparison.uncached.status
  - cache_comparison.uncached.ttft
  - models[].budget.breaches
  - models[].budget.certain_breaches
  - models[].budget.name
  - models[].budget.overruns
  - models[].budget.possible_breaches
  - models[].budget.requests
  - models[].budget.target
  - models[].budget.ttft
  - models[].estimated
  - models[].exact_requests
  - models[].fidelity
  - models[].model
  - models[].notes
  - models[].phases
  - models[].requests
  - models[].serving_role
  - models[].tail.over
  - models[].tail.phases
  - models[].tail.requests
  - models[].ttft.mean
  - models[].ttft.p50
  - models[].ttft.p95
  - models[].ttft.p99
  - models[].vantage
  - models[].verdict.advice
  - models[].verdict.phase
  - models[].verdict.within_budget
  - models[].what_if.phase_met_budget.mean
  - models[].what_if.phase_met_budget.tail
  - probes[].at
  - probes[].buffered
  - probes[].cached_tokens
  - probes[].engine_timing
  - probes[].first_answer_token
  - probes[].first_reasoning_token
  - probes[].headers
  - probes[].network.connect
  - probes[].network.dns
  - probes[].network.round_trip
  - probes[].network.tls
  - probes[].notes
  - probes[].outcome
  - probes[].phases
  - probes[].problem
  - probes[].prompt_tokens
  - probes[].status
  - probes[].ttft
  - probes[].waited
  - version
  - window.from
  - window.to

# Written for any engine. test_recordings.py covers reading trtllm-serve's.
recording_keys:
  - body
  - error
  - refused
  - status
  - t
  - took

generated_files:
  - alerts/alertmanager.yml
  - alerts/prometheusrule.yaml
  - alerts/runbooks.md
  - alerts/ttft-budget.rules.yml
  - alerts/ttft-dashboards.rules.yml
  - alerts/ttft-gateways.rules.yml
  - alerts/ttft-kubernetes.rules.yml
  - alerts/ttft-overview.rules.yml
  - alerts/ttft-warnings.rules.yml
  - alerts/ttft.tmpl
  - dashboards/ttft-budget.json
  - dashboards/ttft-cold-starts.json
  - dashboards/ttft-fleet.json
  - dashboards/ttft-replica.json

# With their fixed labels.
alerts:
  TTFTBudgetBurn: {severity: critical}
  TTFTEngineStalled: {severity: critical}
  TTFTNoReadyReplica: {severity: critical}
  TTFTBudgetSlowBurn: {severity: warning}
  TTFTPhaseOverBudget: {severity: warning}
  TTFTCacheHitRatioFalling: {severity: warning}
  TTFTKVCachePressure: {severity: warning}
  TTFTReplicaSlow: {severity: warning}
  TTFTDecodeSlow: {severity: warning}
  TTFTRequestsFailing: {severity: warning}
  TTFTProbeFailing: {severity: warning}
  TTFTColdStartSlow: {severity: warning}
  TTFTEngineCrashLooping: {severity: warning}
  TTFTPodWaitingForGPU: {severity: warning}
  TTFTGPUThrottled: {severity: warning}
  TTFTGPUErrors: {severity: warning}
  TTFTSidecarBlind: {severity: warning}
  TTFTSourceDown: {severity: warning}
  TTFTSidecarMisconfigured: {severity: warning}
  TTFTSidecarDown: {severity: warning}
  TTFTMetricsAbsent: {severity: warning}

annotations:
  every alert: [action, description, runbook, summary]
  TTFTBudgetBurn: [cause, phase]

alertmanager_names:
  receivers: [ttft-page, ttft-ticket]
  templates: [ttft.title, ttft.text, ttft.slack.title, ttft.slack.text]

# Those that docs/commands.md lists.
recorded_series:
  - model:ttft_budget_allowed_breaches:ratio
  - model:ttft_budget_breaches:rate1m
  - model:ttft_budget_certain_breaches:rate1m
  - model:ttft_budget_certain_breaches_per_requests:ratio_rate1d
  - model:ttft_budget_certain_breaches_per_requests:ratio_rate1h
  - model:ttft_budget_certain_breaches_per_requests:ratio_rate1m
  - model:ttft_budget_certain_breaches_per_requests:ratio_rate2h
  - model:ttft_budget_certain_breaches_per_requests:ratio_rate30m
  - model:ttft_budget_certain_breaches_per_requests:ratio_rate3d
  - model:ttft_budget_certain_breaches_per_requests:ratio_rate5m
  - model:ttft_budget_certain_breaches_per_requests:ratio_rate6h
  - model:ttft_budget_guilty_phase:info
  - model:ttft_budget_overrun_seconds:rate5m
  - model:ttft_budget_overrun_seconds:share5m
  - model:ttft_budget_requests:rate1m
  - model:ttft_budget_seconds:max
  - model:ttft_budget_tail_phase_seconds:mean5m
  - model:ttft_cached_tokens_per_prompt_tokens:ratio_rate5m
  - model:ttft_error_budget_remaining:ratio
  - model:ttft_first_token_seconds:mean5m
  - model:ttft_first_token_seconds:quantile5m
  - model:ttft_gateway_cold_start_requests_per_requests:ratio_rate1h
  - model:ttft_gateway_first_token_seconds:mean5m
  - model:ttft_gateway_phase_seconds:mean5m
  - model:ttft_gateway_requests_per_engine_requests:ratio_rate5m
  - model:ttft_output_tokens:rate5m
  - model:ttft_phase_seconds:mean5m
  - model:ttft_prompt_tokens:rate5m
  - model:ttft_queue_cause:info
  - model:ttft_queue_wait_seconds:mean1m
  - model:ttft_replicas:count
  - model:ttft_replicas_wanted:sum
  - model:ttft_tail_phase_seconds:mean5m
  - replica:ttft_pod_start_step_seconds:max

# UIDs and variables.
dashboards:
  ttft-budget: [datasource, cluster, namespace, model, role, vantage, shown]
  ttft-cold-starts: [datasource, cluster, namespace, model]
  ttft-fleet: [datasource, cluster, namespace, model]
  ttft-replica: [datasource, cluster, namespace, model, instance, target]

# In values.yaml.
chart_values:
  - budgets
  - dashboards.annotations
  - dashboards.enabled
  - dashboards.labels.grafana_dashboard
  - engines
  - env
  - image.pullSecrets
  - image.repository
  - image.tag
  - networkPolicy.enabled
  - networkPolicy.from
  - nodeSelector
  - podAnnotations
  - podMonitor.enabled
  - podMonitor.endpoint
  - podMonitor.interval
  - podMonitor.sidecarEndpoint
  - probes
  - prometheusLabels.release
  - resources
  - rules.enabled
  - secrets
  - tolerations
  - webConfigFile

# Accepted by values.schema.json.
chart_schema:
  - budgets[].max_prompt_tokens
  - budgets[].model
  - budgets[].name
  - budgets[].per_token
  - budgets[].phases.cold_start
  - budgets[].phases.delivery
  - budgets[].phases.gateway
  - budgets[].phases.kv_transfer
  - budgets[].phases.network
  - budgets[].phases.overhead
  - budgets[].phases.prefill
  - budgets[].phases.queue
  - budgets[].target
  - budgets[].ttft
  - dashboards.annotations
  - dashboards.enabled
  - dashboards.labels
  - engines[].config.bearer_token_file
  - engines[].config.ca_file
  - engines[].config.cert_file
  - engines[].config.drain
  - engines[].config.key_file
  - engines[].config.model
  - engines[].config.serving_role
  - engines[].config.stall_after
  - engines[].name
  - engines[].namespace
  - engines[].path
  - engines[].port
  - engines[].scheme
  - engines[].selector
  - engines[].sidecar
  - env
  - global
  - image.pullSecrets
  - image.repository
  - image.tag
  - networkPolicy.enabled
  - networkPolicy.from
  - nodeSelector
  - podAnnotations
  - podMonitor.enabled
  - podMonitor.endpoint
  - podMonitor.interval
  - podMonitor.sidecarEndpoint
  - probes[].api_key_env
  - probes[].api_key_file
  - probes[].direct
  - probes[].interval
  - probes[].location
  - probes[].max_tokens
  - probes[].model
  - probes[].name
  - probes[].timeout
  - probes[].url
  - prometheusLabels
  - resources
  - rules.enabled
  - secrets
  - tolerations
  - webConfigFile
