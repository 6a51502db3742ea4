{{- define "ttft.podMonitor" -}}
{{- $relabelings := list (dict "action" "replace" "targetLabel" "job" "replacement" "ttft") }}
{{- $relabelings = concat $relabelings (.relabelings | default list) (.endpoint.relabelings | default list) }}
{{- $endpoint := dict "port" "ttft" "interval" .root.Values.podMonitor.interval -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "ttft.metadata" (set . "labels" .root.Values.prometheusLabels) }}
spec:
  selector:
    matchLabels: {{ toJson .selector }}
  podMetricsEndpoints:
    {{- list (merge (dict "relabelings" $relabelings) .endpoint $endpoint) | toYaml | nindent 4 }}
{{- end }}

{{- if .Values.podMonitor.enabled }}
{{- range include "ttft.workloads" . | fromJsonArray }}
{{- $it := dict "root" $ "name" .name "namespace" .namespace "endpoint" $.Values.podMonitor.endpoint }}
{{- $_ := set $it "selector" (include "ttft.podLabels" $it | fromYaml) }}
{{- /* The pod is ours, not an engine's: rules must not join its start-up times to a model. */}}
{{- $_ := set $it "relabelings" (list (dict "action" "labeldrop" "regex" "pod|container")) }}
{{- with .reportsAs }}
  {{- $_ := set $it "relabelings" (append $it.relabelings (dict "action" "replace" "targetLabel" "namespace" "replacement" .)) }}
{{- end }}
---
{{ include "ttft.podMonitor" $it }}
{{- end }}

{{- /* An engine is either watched or has its sidecars scraped, so nothing is counted twice. */}}
{{- range include "ttft.engines" . | fromJsonArray }}
{{- if .sidecar }}
---
{{ include "ttft.podMonitor" (dict "root" $ "name" (print "sidecar-" .name) "namespace" .namespace "selector" .selector "endpoint" $.Values.podMonitor.sidecarEndpoint) }}
{{- end }}
{{- end }}
{{- end }}
