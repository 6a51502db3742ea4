# A prefill pool and a decode pool of vLLM, joined by NIXL. Your router goes in front of them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [prefill.yaml, decode.yaml]
components:
  - ../../sidecar
  - ../../spans
  - ../../share-log
  # - ../../gpus
  # - ../../before-1.29
