# Lets the sidecar read GPUs. It then sees every GPU of the node, other tenants' too.
# List it after share-log, whose folder it uses.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: engine.yaml
    target: {kind: Deployment|StatefulSet, labelSelector: ttft-exporter=sidecar}
  - path: sidecar.yaml
    target: {kind: Deployment|StatefulSet, labelSelector: ttft-exporter=sidecar}
