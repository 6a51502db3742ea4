{{- define "ttft.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes root, name (less the release's), and optionally namespace and labels. */}}
{{- define "ttft.metadata" -}}
metadata:
  name: {{ printf "%s-%s" .root.Release.Name .name | quote }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  labels:
    {{- merge (dict) (.labels | default dict) (include "ttft.labels" .root | fromYaml) | toYaml | nindent 4 }}
{{- end }}

{{/* Takes root and name: watcher or prober. */}}
{{- define "ttft.podLabels" -}}
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
ttft-exporter: {{ .name }}
{{- end }}

{{/* The engines with their defaults filled in, as a JSON list. */}}
{{- define "ttft.engines" -}}
{{- $engines := list }}
{{- range .Values.engines }}
  {{- $defaults := dict "namespace" $.Release.Namespace "port" 8000 "scheme" "http" "path" "" "sidecar" false "config" dict }}
  {{- $new := merge (deepCopy .) $defaults }}
  {{- if and $new.sidecar $new.config }}
    {{- fail (printf "engine %q: config does not reach a sidecar. Move it to the sidecar's TTFT_ENGINE_* variables." $new.name) }}
  {{- end }}
  {{- range $old := $engines }}
    {{- if eq $old.name $new.name }}
      {{- fail (printf "two engines are called %q" $new.name) }}
    {{- end }}
    {{- $both := merge (dict) $old.selector $new.selector }}
    {{- $agree := deepEqual $both (merge (dict) $new.selector $old.selector) }}
    {{- $nested := and $agree (eq (len $both) (int (max (len $old.selector) (len $new.selector)))) }}
    {{- $sameServer := or $old.sidecar $new.sidecar (and (eq (int $old.port) (int $new.port)) (eq $old.path $new.path)) }}
    {{- if and $nested $sameServer (eq $old.namespace $new.namespace) }}
      {{- fail (printf "engines %q and %q select the same pods, which would be counted twice" $old.name $new.name) }}
    {{- end }}
  {{- end }}
  {{- $engines = append $engines $new }}
{{- end }}
{{- toJson $engines }}
{{- end }}

{{/* The release's namespace and those of its engines and probes, as a JSON list. */}}
{{- define "ttft.namespaces" -}}
{{- $namespaces := list .Release.Namespace }}
{{- range concat (.Values.engines | default list) (.Values.probes | default list) }}
  {{- $namespaces = append $namespaces (.namespace | default $.Release.Namespace) }}
{{- end }}
{{- uniq $namespaces | toJson }}
{{- end }}

{{/*
Our own Deployments, as a JSON list. A watcher runs in its engines' namespace, so that its series
get their `namespace` label, whichever way they are scraped.

The operator lets an alert inhibit only those of its own namespace. So the release's prober `reportsAs`
the engines' namespace where there is just one; where it could be any of several, it is `unplaced`.
*/}}
{{- define "ttft.workloads" -}}
{{- $watchers := dict }}
{{- range include "ttft.engines" . | fromJsonArray }}
  {{- if not .sidecar }}
    {{- $url := printf "%s://%s-%s.%s.svc:%d%s" .scheme $.Release.Name .name .namespace (int .port) .path }}
    {{- $watcher := get $watchers .namespace | default (dict "name" "watcher" "namespace" .namespace "watches" list "config" (dict "engines" list)) }}
    {{- $_ := set $watcher "watches" (append $watcher.watches .) }}
    {{- $_ := set $watcher.config "engines" (append $watcher.config.engines (merge (dict "url" $url "dns" true) .config)) }}
    {{- $_ := set $watchers .namespace $watcher }}
  {{- end }}
{{- end }}
{{- $workloads := list }}
{{- range $watchers }}
  {{- $workloads = append $workloads . }}
{{- end }}
{{- $served := list }}
{{- range include "ttft.engines" . | fromJsonArray }}
  {{- $served = append $served .namespace | uniq }}
{{- end }}
{{- $probes := dict }}
{{- range .Values.probes }}
  {{- $namespace := .namespace | default $.Release.Namespace }}
  {{- $_ := set $probes $namespace (append (get $probes $namespace | default list) (omit . "namespace")) }}
{{- end }}
{{- range $namespace, $own := $probes }}
  {{- $prober := dict "name" "prober" "namespace" $namespace "config" (dict "engines" list "probes" $own) }}
  {{- if and $served (eq $namespace $.Release.Namespace) (not (has $namespace $served)) }}
    {{- if eq (len $served) 1 }}
      {{- $_ := set $prober "reportsAs" (first $served) }}
    {{- else }}
      {{- $_ := set $prober "unplaced" true }}
    {{- end }}
  {{- end }}
  {{- $workloads = append $workloads $prober }}
{{- end }}
{{- toJson $workloads }}
{{- end }}

{{/* Takes root, name, namespace and optionally config, to which the budgets are added. */}}
{{- define "ttft.configMap" -}}
apiVersion: v1
kind: ConfigMap
{{ include "ttft.metadata" . }}
data:
  config.yaml: |
    {{- $config := merge (dict "version" 1) (.config | default dict) }}
    {{- with .root.Values.budgets }}{{ $_ := set $config "budgets" . }}{{ end }}
    {{- toYaml $config | nindent 4 }}
{{- end }}

{{/* Takes root, name and container, which holds the container's fields that differ. */}}
{{- define "ttft.podSpec" -}}
{{- $values := .root.Values -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
containers:
  - name: ttft
    {{- $repository := required "Set image.repository to where you pushed the image built from deploy/Dockerfile." $values.image.repository }}
    image: {{ printf "%s:%s" $repository ($values.image.tag | default .root.Chart.AppVersion | toYaml | trimAll "\"") | quote }}
    {{- toYaml .container | nindent 4 }}
    env: {{ toJson $values.env }}
    resources: {{ toJson $values.resources }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts:
      # The whole folder: a subPath mount would never see a change.
      - {name: config, mountPath: /etc/ttft, readOnly: true}
      {{- range $index, $secret := $values.secrets }}
      - {name: secret-{{ $index }}, mountPath: {{ print "/etc/ttft-secrets/" $secret | quote }}, readOnly: true}
      {{- end }}
volumes:
  - name: config
    configMap: {name: {{ printf "%s-%s" .root.Release.Name .name | quote }}}
  {{- range $index, $secret := $values.secrets }}
  - name: secret-{{ $index }}
    secret: {secretName: {{ quote $secret }}, optional: true}
  {{- end }}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
{{- end }}

{{/* Takes root and pattern. Fails, where a checkout without links would quietly give nothing. */}}
{{- define "ttft.requireFiles" -}}
{{- if not (.root.Files.Glob .pattern) }}
  {{- fail (printf "the chart has no %s: use a clone with its symbolic links, or the output of `helm package`" .pattern) }}
{{- end }}
{{- end }}
