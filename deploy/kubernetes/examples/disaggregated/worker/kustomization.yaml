apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../vllm]
patches:
  - target: {name: vllm}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: VLLM_NIXL_SIDE_CHANNEL_HOST
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
