{{- if .Values.rules.enabled }}
{{- $pattern := "files/alerts/*.rules.yml" }}
{{- include "ttft.requireFiles" (dict "root" . "pattern" $pattern) }}
{{- range $path, $_ := .Files.Glob $pattern }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "ttft.metadata" (dict "root" $ "name" (base $path | trimSuffix ".rules.yml" | trimPrefix "ttft-") "labels" $.Values.prometheusLabels) }}
spec:
  {{- if include "ttft.receivers" $ | fromJson }}
    {{- /* The operator routes by namespace, so an alert with none is given the release's. */}}
    {{- $file := $.Files.Get $path | fromYaml }}
    {{- $keepsNamespace := has "namespace" (first ($.Files.Get "files/alerts/alertmanager.yml" | fromYaml).route.routes).group_by }}
    {{- range $file.groups }}
      {{- range .rules }}
        {{- if and .alert (or (contains "absent(" .expr) (not $keepsNamespace)) }}
          {{- $_ := set .labels "namespace" (printf "{{ or $labels.namespace %q }}" $.Release.Namespace) }}
        {{- end }}
      {{- end }}
    {{- end }}
    {{- toYaml $file | nindent 2 }}
  {{- else }}
    {{- $.Files.Get $path | nindent 2 }}
  {{- end }}
{{- end }}
{{- end }}
