{{- define "fabricmap.image" -}}
{{- $digest := ternary (print "@" .Values.image.digest) "" (not (empty .Values.image.digest)) -}}
image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) $digest | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Takes a mapping, then keys. Gives those of them that are not empty, as they are. */}}
{{- define "fabricmap.given" -}}
{{- $values := first . }}
{{- range $key := rest . }}
{{- with get $values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "fabricmap.env" -}}
{{- range $name, $value := . }}
- name: {{ quote $name }}
  {{- if kindIs "map" $value }}
  valueFrom: {{ toJson $value }}
  {{- else }}
  {{- /* Helm reads numbers as floats, and would print a large one with an exponent. */}}
  value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The runner's variables as JSON, as `fabricmap.env` takes them. */}}
{{- define "fabricmap.runnerEnv" -}}
{{- $env := include "fabricmap.tokenEnv" . | fromYaml }}
{{- $_ := set $env "FABRICMAP_CONFIG" (.Values.configUrl | default "/etc/fabricmap/config/config.json") }}
{{- $_ := set $env "POD_NAMESPACE" .Release.Namespace }}
{{- range $key, $value := .Values.kubeClient }}
  {{- $_ := set $env (print "KUBE_" (upper $key)) $value }}
{{- end }}
{{- range (include "fabricmap.here" . | fromJson).targets }}
  {{- if and (eq .engine "nfd") (not .params.namespace) }}
    {{- $_ := set $env "NFD_NAMESPACE" $.Values.nfdNamespace }}
  {{- end }}
{{- end }}
{{- merge (deepCopy .Values.env) $env | toJson }}
{{- end }}

{{/*
Not empty if the pod must make the token. A tool that only renders the chart cannot look up the
last token, and a new one at each render would be a change at each sync.
*/}}
{{- define "fabricmap.podMakesToken" -}}
{{- if and .Values.auth.enabled (not .Values.auth.existingSecret) }}
  {{- if not (lookup "v1" "Secret" .Release.Namespace "") }}yes{{ end }}
{{- end }}
{{- end }}

{{/* The token, as `fabricmap.env` takes it. */}}
{{- define "fabricmap.tokenEnv" -}}
{{- if .Values.auth.enabled }}
FABRICMAP_TOKEN:
  secretKeyRef:
    name: {{ include "fabricmap.tokenSecret" . | quote }}
    key: token
{{- end }}
{{- end }}

{{- define "fabricmap.tokenSecret" -}}
{{ .Values.auth.existingSecret | default (print (include "fabricmap.fullname" .) "-token") }}
{{- end }}
