# Made by `ttft generate`; changes here are lost when it runs again.
templates:
- ttft.tmpl
route:
  receiver: ttft-ticket
  routes:
  - matchers:
    - alertname=~"TTFT.+"
    - severity="critical"
    receiver: ttft-page
    group_by:
    - cluster
    - namespace
    - model_name
    group_wait: 15s
    group_interval: 2m
    repeat_interval: 4h
  - matchers:
    - alertname=~"TTFT.+"
    receiver: ttft-ticket
    group_by:
    - alertname
    - cluster
    - namespace
    - model_name
    group_wait: 2m
    group_interval: 30m
    repeat_interval: 1d
inhibit_rules:
- source_matchers:
  - alertname=~"TTFTNoReadyReplica"
  target_matchers:
  - alertname=~"TTFTEngineStalled|TTFTBudgetBurn|TTFTSidecarBlind"
  equal:
  - cluster
  - namespace
  - model_name
- source_matchers:
  - alertname=~"TTFTEngineStalled"
  target_matchers:
  - alertname=~"TTFTBudgetBurn"
  equal:
  - cluster
  - namespace
  - model_name
- source_matchers:
  - alertname=~"TTFTBudgetBurn"
  - vantage=~"engine"
  target_matchers:
  - alertname=~"TTFTBudgetBurn"
  - vantage=~"gateway"
  equal:
  - cluster
  - namespace
  - model_name
- source_matchers:
  - alertname=~"TTFTNoReadyReplica|TTFTEngineStalled|TTFTBudgetBurn"
  - vantage!="client"
  target_matchers:
  - alertname=~"TTFTBudgetBurn|TTFTBudgetSlowBurn"
  - vantage="client"
  equal:
  - cluster
  - model_name
- source_matchers:
  - alertname=~"TTFTNoReadyReplica|TTFTEngineStalled|TTFTBudgetBurn"
  - vantage!="client"
  target_matchers:
  - alertname=~"TTFTProbeFailing"
  equal:
  - cluster
  - model_name
- source_matchers:
  - alertname=~"TTFTNoReadyReplica|TTFTEngineStalled|TTFTBudgetBurn"
  target_matchers:
  - alertname=~"TTFTBudgetSlowBurn|TTFTPhaseOverBudget|TTFTRequestsFailing|TTFTProbeFailing|TTFTHeadroomLow"
  equal:
  - cluster
  - namespace
  - model_name
receivers:
- name: ttft-page
- name: ttft-ticket
