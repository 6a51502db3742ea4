# Has the sidecar take the engine's spans on loopback, for an exact tail. List it after sidecar.
# The engine needs a setting too: `ttft check` prints it. For vLLM, spans-vllm does both.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: any}
      spec:
        template:
          spec:
            initContainers:
              - name: ttft
                env:
                  - {name: TTFT_RECORDS_HTTP, value: "4318"}
    target: {kind: Deployment|StatefulSet, labelSelector: ttft-exporter=sidecar}
