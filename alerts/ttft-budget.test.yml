# Run with: promtool test rules alerts/*.test.yml
# A value such as 0+75x60 is a counter that rises by 75 at each of 60 scrapes.
rule_files: [ttft-budget.rules.yml]
evaluation_interval: 15s
group_eval_order: [ttft-replicas, ttft-budget, ttft-peers, ttft-verdicts, ttft-paging]
tests:
  - name: 60% over budget from minute 10 to 20 pages within 3 minutes, with the sidecar's verdict, and resolves
    interval: 15s
    input_series:
      - &budget
        series: 'ttft_budget_seconds{job="ttft", instance="a", budget="default"}'
        values: 2+0x240
      - &target
        series: 'ttft_budget_target_ratio{job="ttft", instance="a", budget="default"}'
        values: 0.95+0x240
      - series: 'ttft_budget_requests_total{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both", budget="default", vantage="engine"}'
        values: 0+75x120
      - series: 'ttft_budget_breaches_total{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both", budget="default", vantage="engine"}'
        values: 0+0x40 45+45x39 1800+0x40
      - series: 'ttft_verdict_seconds{job="ttft", instance="a", model_name="llama", serving_role="both", budget="default", vantage="engine", phase="queue", cause="slots_full", basis="overrun"}'
        values: _x41 100+0x59
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m30s
        exp_samples:
          - {labels: '{alertname="TTFTBudgetBurn"}', value: 1}
      - expr: count by (phase, cause) (model:ttft_budget_verdict:info)
        eval_time: 12m30s
        exp_samples:
          - {labels: '{phase="queue", cause="slots_full"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 21m
        exp_samples:
          - {labels: '{alertname="TTFTBudgetBurn"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 27m
        exp_samples: []

  - name: 30% over budget from minute 10 pages within 12 minutes
    interval: 15s
    input_series:
      - *budget
      - *target
      - series: 'ttft_budget_requests_total{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both", budget="default", vantage="engine"}'
        values: 0+100x90
      - series: 'ttft_budget_breaches_total{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both", budget="default", vantage="engine"}'
        values: 0+0x40 30+30x49
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 13m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 21m
        exp_samples:
          - {labels: '{alertname="TTFTBudgetBurn"}', value: 1}

  - name: a burst of 30 s at ten times the traffic, all of it slow, pages nobody
    interval: 15s
    input_series:
      - *budget
      - *target
      - series: 'ttft_budget_requests_total{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both", budget="default", vantage="engine"}'
        values: 0+75x40 3750 4500+75x30
      - series: 'ttft_budget_breaches_total{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both", budget="default", vantage="engine"}'
        values: 0+0x40 750 1500+0x30
    promql_expr_test:
      - expr: count by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 17m
        exp_samples: []

  - name: 2% that wait two minutes at low priority page nobody
    interval: 15s
    input_series:
      - *budget
      - *target
      - series: 'ttft_budget_requests_total{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both", budget="default", vantage="engine"}'
        values: 0+750x60
      - series: 'ttft_budget_breaches_total{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both", budget="default", vantage="engine"}'
        values: 0+15x60
      - series: 'ttft_first_token_seconds_count{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both"}'
        values: 0+750x60
      - series: 'ttft_first_token_seconds_sum{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both"}'
        values: 0+1900x60
      - series: 'ttft_requests_waiting{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both"}'
        values: 120+0x60
      - series: 'ttft_waiting_seconds_total{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both"}'
        values: 0+1800x60
    promql_expr_test:
      - expr: count by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 15m
        exp_samples: []

  - name: a replica that stalls in minute 5 pages
    interval: 15s
    input_series:
      - series: 'ttft_engine_info{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both", engine="vllm"}'
        values: 1+0x40
      - series: 'ttft_engine_state{job="ttft", instance="a", target="engine", state="ready"}'
        values: 1+0x19 0+0x20
      - series: 'ttft_engine_state{job="ttft", instance="a", target="engine", state="stalled"}'
        values: 0+0x19 1+0x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="TTFTEngineStalled"}', value: 1}

  - name: the last replica going down in minute 5 pages
    interval: 15s
    input_series:
      - series: 'ttft_engine_info{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both", engine="vllm"}'
        values: 1+0x40
      - series: 'ttft_engine_state{job="ttft", instance="a", target="engine", state="ready"}'
        values: 1+0x19 0+0x20
      - series: 'ttft_engine_state{job="ttft", instance="a", target="engine", state="down"}'
        values: 0+0x19 1+0x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 7m45s
        exp_samples:
          - {labels: '{alertname="TTFTNoReadyReplica"}', value: 1}
