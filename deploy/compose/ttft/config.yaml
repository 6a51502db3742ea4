budgets:
  - {name: default, ttft: 2s, target: 95%}
