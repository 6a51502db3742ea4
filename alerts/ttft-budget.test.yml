# Run with: promtool test rules alerts/ttft-budget.test.yml
rule_files: [ttft-budget.rules.yml]
evaluation_interval: 1m
tests:
  - name: a total breach pages once for all replicas, with its own model's guilty phase
    interval: 1m
    input_series:
      - {series: 'ttft_budget_target_ratio{budget="chat",instance="a"}', values: 0.95x30}
      - {series: 'ttft_budget_target_ratio{budget="chat",instance="b"}', values: 0.95x30}
      - {series: 'ttft_budget_seconds{budget="chat",instance="a"}', values: 2x30}
      - {series: 'ttft_budget_requests_total{budget="chat",instance="a",model_name="a\"b"}', values: 0+60x30}
      - {series: 'ttft_budget_requests_total{budget="chat",instance="b",model_name="a\"b"}', values: 0+60x30}
      - {series: 'ttft_budget_certain_breaches_total{budget="chat",instance="a",model_name="a\"b"}', values: 0+60x30}
      - {series: 'ttft_budget_certain_breaches_total{budget="chat",instance="b",model_name="a\"b"}', values: 0+30x30}
      - {series: 'ttft_budget_overrun_seconds_total{budget="chat",model_name="a\"b",phase="queue"}', values: 0+84x30}
      - {series: 'ttft_budget_overrun_seconds_total{budget="chat",model_name="a\"b",phase="prefill"}', values: 0+16x30}
      - {series: 'ttft_budget_overrun_seconds_total{budget="chat",model_name="other",phase="prefill"}', values: 0+999x30}
    alert_rule_test:
      - {eval_time: 2m, alertname: TTFTBudgetBurn, exp_alerts: []}
      - eval_time: 10m
        alertname: TTFTBudgetBurn
        exp_alerts:
          - exp_labels: {severity: critical, budget: chat, model_name: 'a"b'}
            exp_annotations:
              summary: Too many requests are over the TTFT budget.
              description: >-
                a"b: at least 75% of requests are over the 2s TTFT budget. 84% of the overrun is queue.
                Requests arrive faster than the engine starts them. Add replicas or shed load.

  - name: a low target can still page, and unattributed time names no phase
    interval: 1m
    input_series:
      - {series: 'ttft_budget_target_ratio{budget="b"}', values: 0.8x30}
      - {series: 'ttft_budget_seconds{budget="b"}', values: 0.5x30}
      - {series: 'ttft_budget_requests_total{budget="b",model_name="m"}', values: 0+60x30}
      - {series: 'ttft_budget_certain_breaches_total{budget="b",model_name="m"}', values: 0+60x30}
      - {series: 'ttft_budget_overrun_seconds_total{budget="b",model_name="m",phase="unattributed"}', values: 0+60x30}
    alert_rule_test:
      - eval_time: 10m
        alertname: TTFTBudgetBurn
        exp_alerts:
          - exp_labels: {severity: critical, budget: b, model_name: m}
            exp_annotations:
              summary: Too many requests are over the TTFT budget.
              description: >-
                m: at least 100% of requests are over the 500ms TTFT budget.
                The engine does not say where the time goes.

  - name: a slower burn pages too, even before a slow request has finished
    interval: 1m
    input_series:
      - {series: 'ttft_budget_target_ratio{budget="b"}', values: 0.95x30}
      - {series: 'ttft_budget_seconds{budget="b"}', values: 2x30}
      - {series: 'ttft_budget_requests_total{budget="b",model_name="m"}', values: 0+100x30}
      - {series: 'ttft_budget_certain_breaches_total{budget="b",model_name="m"}', values: 0+41x30}
    alert_rule_test:
      - eval_time: 10m
        alertname: TTFTBudgetBurn
        exp_alerts:
          - exp_labels: {severity: critical, budget: b, model_name: m}
            exp_annotations:
              summary: Too many requests are over the TTFT budget.
              description: >-
                m: at least 41% of requests are over the 2s TTFT budget.
                No slow request has finished in 5 minutes, so no phase is named.

  - name: no page for a mild excess, a few slow requests at night, or no traffic
    interval: 1m
    input_series:
      - {series: 'ttft_budget_target_ratio{budget="b"}', values: 0.95x60}
      - {series: 'ttft_budget_requests_total{budget="b",model_name="mild"}', values: 0+100x60}
      - {series: 'ttft_budget_certain_breaches_total{budget="b",model_name="mild"}', values: 0+8x60}
      - {series: 'ttft_budget_requests_total{budget="b",model_name="night"}', values: 0x50 1+1x4 5x5}
      - {series: 'ttft_budget_certain_breaches_total{budget="b",model_name="night"}', values: 0x50 1+1x4 5x5}
      - {series: 'ttft_budget_requests_total{budget="b",model_name="idle"}', values: 0x60}
      - {series: 'ttft_budget_certain_breaches_total{budget="b",model_name="idle"}', values: 0x60}
    alert_rule_test:
      - {eval_time: 58m, alertname: TTFTBudgetBurn, exp_alerts: []}
