# A prefill pool and a decode pool of vLLM, joined by NIXL. Your router goes in front of them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [prefill, decode]
