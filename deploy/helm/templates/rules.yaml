{{- if .Values.rules.enabled }}
{{- $pattern := "files/alerts/*.rules.yml" }}
{{- include "ttft.requireFiles" (dict "root" . "pattern" $pattern) }}
{{- range $path, $_ := .Files.Glob $pattern }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "ttft.metadata" (dict "root" $ "name" (base $path | trimSuffix ".rules.yml" | trimPrefix "ttft-") "labels" $.Values.prometheusLabels) }}
spec:
  {{- $.Files.Get $path | nindent 2 }}
{{- end }}
{{- end }}
