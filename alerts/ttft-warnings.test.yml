# Run with: promtool test rules alerts/*.test.yml
# A value such as 0+100x60 is a counter that rises by 100 at each of 60 scrapes.
rule_files: [ttft-budget.rules.yml, ttft-warnings.rules.yml]
evaluation_interval: 1m
group_eval_order: [ttft-replicas, ttft-budget, ttft-peers, ttft-verdicts, ttft-paging, ttft-service-warnings]
tests:
  - name: 15% over budget from minute 10 warns within an hour and never pages
    interval: 15s
    input_series:
      - &budget
        series: 'ttft_budget_seconds{job="ttft", instance="a", budget="default"}'
        values: 2+0x240
      - &target
        series: 'ttft_budget_target_ratio{job="ttft", instance="a", budget="default"}'
        values: 0.95+0x240
      - series: 'ttft_exporter_build_info{job="ttft", instance="a"}'
        values: 1+0x240
      - series: 'ttft_budget_requests_total{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both", budget="default", vantage="engine"}'
        values: 0+100x200
      - series: 'ttft_budget_breaches_total{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both", budget="default", vantage="engine"}'
        values: 0+0x40 15+15x159
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: []
      - expr: count by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="TTFTBudgetSlowBurn"}', value: 1}

  - name: between 1% and 20% over budget, where 5% is allowed, warns that the buckets are too coarse
    interval: 15s
    input_series:
      - *budget
      - *target
      - series: 'ttft_exporter_build_info{job="ttft", instance="a"}'
        values: 1+0x240
      - series: 'ttft_budget_requests_total{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both", budget="default", vantage="engine"}'
        values: 0+100x140
      - series: 'ttft_budget_breaches_total{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both", budget="default", vantage="engine"}'
        values: 0+3x140
      - series: 'ttft_budget_certain_breaches_total{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both", budget="default", vantage="engine"}'
        values: 0+1x140
      - series: 'ttft_budget_possible_breaches_total{job="ttft", instance="a", target="engine", model_name="llama", serving_role="both", budget="default", vantage="engine"}'
        values: 0+20x140
    promql_expr_test:
      - expr: count by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="TTFTBudgetInDoubt"}', value: 1}
