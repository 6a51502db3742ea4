{{- range include "ttft.workloads" . | fromJsonArray }}
{{- $it := merge (dict "root" $) . }}
{{- $args := list "serve" "--config=/etc/ttft/config.yaml" "--no-gpus" }}
{{- $probe := dict "httpGet" (dict "path" "/-/healthy" "port" "ttft") "timeoutSeconds" 5 }}
{{- with $.Values.webConfigFile }}
  {{- $args = append $args (print "--web.config.file=" .) }}
{{- end }}
{{- $ports := list (dict "name" "ttft" "containerPort" 10076) }}
{{- $_ := set $it "container" (dict "args" $args "ports" $ports "livenessProbe" $probe "readinessProbe" $probe) }}
---
{{ include "ttft.configMap" $it }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "ttft.metadata" $it }}
spec:
  # Two at once, even during a rollout, would count every request twice.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "ttft.podLabels" $it | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "ttft.podLabels" $it | nindent 8 }}
      {{- /* A restart drops an engine at once, before its sidecars are scraped; a reload would lag. */}}
      {{- $names := list }}
      {{- range .watches }}{{ $names = append $names .name }}{{ end }}
      annotations: {{ merge (dict "ttft-engines" (join "," $names)) $.Values.podAnnotations | toJson }}
    spec:
      {{- include "ttft.podSpec" $it | nindent 6 }}
{{- end }}
