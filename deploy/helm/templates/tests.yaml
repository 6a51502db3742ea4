{{- range include "ttft.workloads" . | fromJsonArray }}
{{- $args := list "check" "--config=/etc/ttft/config.yaml" }}
{{- /* With its workload's label, so that the same NetworkPolicies apply. */}}
{{- $labels := dict "ttft-exporter" .name }}
---
apiVersion: v1
kind: Pod
{{ include "ttft.metadata" (dict "root" $ "name" (print .name "-test") "namespace" .namespace "labels" $labels) }}
  annotations:
    helm.sh/hook: test
spec:
  restartPolicy: Never
  {{- include "ttft.podSpec" (dict "root" $ "name" .name "container" (dict "args" $args)) | nindent 2 }}
{{- end }}
