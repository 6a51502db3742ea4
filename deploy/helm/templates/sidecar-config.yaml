{{- /* What the sidecar's patch mounts. It exists before any sidecar does. */}}
{{- $namespaces := list .Release.Namespace }}
{{- range include "ttft.engines" . | fromJsonArray }}
  {{- $namespaces = append $namespaces .namespace }}
{{- end }}
{{- range uniq $namespaces }}
---
{{ include "ttft.configMap" (dict "root" $ "name" "sidecar" "namespace" .) }}
{{- end }}
