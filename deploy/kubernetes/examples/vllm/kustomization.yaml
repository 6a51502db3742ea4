apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [engine.yaml]
components:
  - ../../sidecar
  # For an exact tail. Not with vLLM's Rust front end, which exits on the flag that it adds.
  # - ../../spans-vllm
  - ../../share-log
  # - ../../gpus
  # - ../../before-1.29
