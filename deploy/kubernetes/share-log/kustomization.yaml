# Lets the sidecar read the engine's log, for the steps of a cold start. List it after sidecar.
# The engine must be the first container, and have bash, a `command` and some `volumeMounts`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: engine.yaml
    target: {kind: Deployment|StatefulSet, labelSelector: ttft-exporter=sidecar}
  - path: sidecar.yaml
    target: {kind: Deployment|StatefulSet, labelSelector: ttft-exporter=sidecar}
