{{/* Turns alerts/alertmanager.yml and alerts/ttft.tmpl into the operator's form. */}}

{{/* Takes a list of Alertmanager's matchers, such as severity="critical". Gives a JSON list. */}}
{{- define "ttft.matchers" -}}
{{- $matchers := list }}
{{- $form := `^(\w+)(=~|!~|!=|=)"(.*)"$` }}
{{- range . }}
  {{- $matchers = append $matchers (dict "name" (regexReplaceAll $form . "$1") "matchType" (regexReplaceAll $form . "$2") "value" (regexReplaceAll $form . "$3")) }}
{{- end }}
{{- toJson $matchers }}
{{- end }}

{{/*
The receivers that were given, by name, as JSON. An AlertmanagerConfig cannot bring a template file,
so the message is written into each field that the values leave unset.
*/}}
{{- define "ttft.receivers" -}}
{{- $message := dict }}
{{- range rest (splitList `{{ define "` (.Files.Get "files/alerts/ttft.tmpl")) }}
  {{- $parts := splitn "\" -}}\n" 2 . }}
  {{- $_ := set $message $parts._0 (trim $parts._1 | trimSuffix "{{- end }}" | trim) }}
{{- end }}
{{- $title := get $message "ttft.title" }}
{{- $text := get $message "ttft.text" }}
{{- $slackTitle := get $message "ttft.slack.title" }}
{{- $fields := dict
  "pagerdutyConfigs" (dict "description" $title)
  "opsgenieConfigs" (dict "message" $title "description" $text)
  "slackConfigs" (dict "title" $slackTitle "fallback" $slackTitle "text" (get $message "ttft.slack.text"))
  "msteamsConfigs" (dict "title" $title "text" $text)
  "msteamsv2Configs" (dict "title" $title "text" $text)
  "discordConfigs" (dict "title" $title "message" $text)
}}
{{- $receivers := dict }}
{{- range $role, $given := .Values.receivers }}
  {{- range $kind, $configs := $given }}
    {{- $filled := list }}
    {{- range $configs }}
      {{- $config := merge (dict "sendResolved" true) (get $fields $kind | default dict) }}
      {{- range $key, $value := . }}{{ $_ := set $config $key $value }}{{ end }}
      {{- $filled = append $filled $config }}
    {{- end }}
    {{- $name := print "ttft-" $role }}
    {{- $_ := set $receivers $name (set (get $receivers $name | default (dict "name" $name)) $kind $filled) }}
  {{- end }}
{{- end }}
{{- toJson $receivers }}
{{- end }}

{{/* Takes root and namespace. */}}
{{- define "ttft.routing" -}}
{{- $source := .root.Files.Get "files/alerts/alertmanager.yml" | fromYaml }}
{{- $receivers := include "ttft.receivers" .root | fromJson }}
{{- /* The operator adds this too, unless told not to; then each of our objects would send every alert. */}}
{{- $taken := list (printf "namespace=%q" .namespace) }}
{{- $routes := list }}
{{- range $source.route.routes }}
  {{- if hasKey $receivers .receiver }}
    {{- $routes = append $routes (dict "receiver" .receiver "matchers" (include "ttft.matchers" .matchers | fromJsonArray) "groupBy" .group_by "groupWait" .group_wait "groupInterval" .group_interval "repeatInterval" .repeat_interval) }}
  {{- end }}
{{- end }}
{{- /* An alert that our route takes never reaches the default receiver, so it takes only what it sends. */}}
{{- $widest := last $routes }}
{{- if not (hasKey $receivers "ttft-page") }}
  {{- $taken = append $taken `severity!="critical"` }}
{{- end }}
route:
  receiver: {{ $widest.receiver }}
  matchers: {{ concat $widest.matchers (include "ttft.matchers" $taken | fromJsonArray) | toJson }}
  routes:
    {{- /* As JSON, since some YAML readers refuse a bare =. */}}
    {{- range $routes }}
    - {{ toJson . }}
    {{- end }}
inhibitRules:
  {{- range $source.inhibit_rules }}
  - sourceMatch: {{ include "ttft.matchers" .source_matchers }}
    targetMatch: {{ include "ttft.matchers" .target_matchers }}
    equal: {{ toJson .equal }}
  {{- end }}
receivers:
  {{- range $receivers }}
  {{- list . | toYaml | nindent 2 }}
  {{- end }}
{{- end }}
