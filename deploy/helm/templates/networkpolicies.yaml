{{- if .Values.networkPolicy.enabled }}
{{- range include "ttft.workloads" . | fromJsonArray }}
{{- $it := merge (dict "root" $) . }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "ttft.metadata" $it }}
spec:
  podSelector:
    matchLabels:
      {{- include "ttft.podLabels" $it | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{ toJson $.Values.networkPolicy.from }}
      ports: [{port: ttft}]
  egress:
    {{- range .watches }}
    - to: [{podSelector: {matchLabels: {{ toJson .selector }}}}]
      ports: [{port: {{ int .port }}}]
    {{- end }}
    {{- if .watches }}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- else }}
    - {} # a prober goes wherever clients go
    {{- end }}
{{- end }}
{{- end }}
