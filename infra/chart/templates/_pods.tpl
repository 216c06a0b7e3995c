{{- define "fabricmap.image" -}}
image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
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
