{{- range include "ttft.engines" . | fromJsonArray }}
{{- if not .sidecar }}
---
apiVersion: v1
kind: Service
{{ include "ttft.metadata" (dict "root" $ "name" .name "namespace" .namespace) }}
spec:
  clusterIP: None
  # A pod that is loading its model, or failing, is not ready, and is the one to watch.
  publishNotReadyAddresses: true
  selector: {{ toJson .selector }}
  ports:
    - {name: {{ .scheme }}, port: {{ int .port }}}
{{- end }}
{{- end }}
