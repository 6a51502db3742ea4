# Adds the sidecar to each workload labelled ttft-exporter: sidecar. Needs Kubernetes 1.29.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: patch.yaml
    target: {kind: Deployment|StatefulSet, labelSelector: ttft-exporter=sidecar}
