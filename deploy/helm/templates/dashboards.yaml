{{- if .Values.dashboards.enabled }}
{{- $pattern := "files/dashboards/*.json" }}
{{- include "ttft.requireFiles" (dict "root" . "pattern" $pattern) }}
{{- range $path, $_ := .Files.Glob $pattern }}
---
apiVersion: v1
kind: ConfigMap
{{ include "ttft.metadata" (dict "root" $ "name" (base $path | trimSuffix ".json" | trimPrefix "ttft-" | print "dashboard-") "labels" $.Values.dashboards.labels) }}
  annotations: {{ toJson $.Values.dashboards.annotations }}
data:
  {{- /* Compact, because `kubectl apply` keeps a copy in an annotation of at most 256 KiB. */}}
  {{ base $path }}: |
    {{- $.Files.Get $path | mustFromJson | toRawJson | nindent 4 }}
{{- end }}
{{- end }}
