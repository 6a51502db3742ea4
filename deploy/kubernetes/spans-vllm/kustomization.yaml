# Has vLLM send its spans to the sidecar, for an exact tail. List it after sidecar, in place of spans.
# Do not use it with VLLM_USE_RUST_FRONTEND=1: that front end exits on the flag that this adds.
# vLLM must be the first container, be named engine, and have `args`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../spans]
patches:
  - patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --otlp-traces-endpoint=http://127.0.0.1:4318/v1/traces
    target: {kind: Deployment|StatefulSet, labelSelector: ttft-exporter=sidecar}
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: any}
      spec:
        template:
          spec:
            containers:
              - name: engine
                env:
                  - {name: OTEL_EXPORTER_OTLP_TRACES_PROTOCOL, value: http/protobuf}
    target: {kind: Deployment|StatefulSet, labelSelector: ttft-exporter=sidecar}
