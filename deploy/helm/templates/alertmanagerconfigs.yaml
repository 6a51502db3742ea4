{{- if include "ttft.receivers" . | fromJson }}
{{- range list "alertmanager.yml" "ttft.tmpl" }}
  {{- include "ttft.requireFiles" (dict "root" $ "pattern" (print "files/alerts/" .)) }}
{{- end }}
{{- /* The operator lets each see only the alerts of its own namespace. */}}
{{- range include "ttft.namespaces" . | fromJsonArray }}
---
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
{{ include "ttft.metadata" (dict "root" $ "name" "routing" "namespace" . "labels" $.Values.prometheusLabels) }}
spec:
  {{- include "ttft.routing" (dict "root" $ "namespace" .) | trim | nindent 2 }}
{{- end }}
{{- end }}
