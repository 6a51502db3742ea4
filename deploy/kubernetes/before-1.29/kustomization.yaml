# Makes the sidecar a plain container. List it after the other components.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      - {op: test, path: /spec/template/spec/initContainers/0/name, value: ttft}
      - {op: remove, path: /spec/template/spec/initContainers/0/restartPolicy}
      - {op: move, from: /spec/template/spec/initContainers/0, path: /spec/template/spec/containers/-}
    target: {kind: Deployment|StatefulSet, labelSelector: ttft-exporter=sidecar}
