apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [engine.yaml]
components:
  - ../../sidecar
  - ../../spans
  - ../../share-log
  # - ../../gpus
  # - ../../before-1.29
