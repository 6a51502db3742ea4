# A prefill pool and a decode pool of vLLM, joined by NIXL. Your router goes in front of them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [prefill.yaml, decode.yaml]
components:
  - ../../sidecar
  # For an exact tail. Not with vLLM's Rust front end, which exits on the flag that it adds.
  # - ../../spans-vllm
  - ../../share-log
  # - ../../gpus
  # - ../../before-1.29
