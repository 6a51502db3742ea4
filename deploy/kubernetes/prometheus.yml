# For a Prometheus without the operator. It must be allowed to list and watch pods.
rule_files: [alerts/*.rules.yml]
scrape_configs:
  - job_name: ttft
    scrape_interval: 15s
    kubernetes_sd_configs: [{role: pod}]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: ttft
        action: keep
      - source_labels: [__meta_kubernetes_pod_phase]
        regex: Failed|Succeeded
        action: drop
      # Sidecars of pods that the watcher still covers would count their requests twice. While you
      # roll sidecars out, name those pods here; remove it as you set the engine's `sidecar: true`.
      # - {source_labels: [__meta_kubernetes_pod_label_app], regex: llama, action: drop}
      - source_labels: [__meta_kubernetes_namespace]
        target_label: namespace
      # Only a sidecar's pod is an engine's.
      - source_labels: [__meta_kubernetes_pod_label_ttft_exporter, __meta_kubernetes_pod_name]
        regex: (?:sidecar)?;(.+)
        target_label: pod
