apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../worker]
nameSuffix: -decode
labels:
  - {pairs: {pool: decode}, includeSelectors: true}
patches:
  - target: {name: vllm}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: '--kv-transfer-config={"kv_connector": "NixlConnector", "kv_role": "kv_consumer"}'
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: vllm}
      spec:
        template:
          spec:
            initContainers:
              - name: ttft
                env:
                  - {name: TTFT_ENGINE_SERVING_ROLE, value: decode}
