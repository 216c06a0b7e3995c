{{- define "fabricmap.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Short enough for a suffix. */}}
{{- define "fabricmap.fullname" -}}
{{- $name := include "fabricmap.name" . }}
{{- $full := ternary .Release.Name (print .Release.Name "-" $name) (contains $name .Release.Name) }}
{{- .Values.fullnameOverride | default $full | trunc 53 | trimSuffix "-" }}
{{- end }}

{{/* For what lies outside the release's namespace, where another release may have the same name. */}}
{{- define "fabricmap.clusterName" -}}
{{ include "fabricmap.fullname" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "fabricmap.instanceLabels" -}}
app.kubernetes.io/name: {{ include "fabricmap.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "fabricmap.labels" -}}
{{- $own := dict "app.kubernetes.io/version" .Chart.AppVersion "app.kubernetes.io/managed-by" .Release.Service }}
{{- merge (include "fabricmap.instanceLabels" . | fromYaml) $own (.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{/* The labels that select pods. Takes the root and a component: runner, agent, check or test. */}}
{{- define "fabricmap.podLabels" -}}
{{ include "fabricmap.instanceLabels" (first .) }}
app.kubernetes.io/component: fabricmap-{{ last . }}
{{- end }}

{{/* All labels of a pod. Takes the root, a component and further labels. */}}
{{- define "fabricmap.templateLabels" -}}
{{- merge (include "fabricmap.podLabels" (initial .) | fromYaml) (last .) ((first .).Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{/* Takes the root and a suffix for the name. */}}
{{- define "fabricmap.metadata" -}}
{{- $root := first . -}}
name: {{ print (include "fabricmap.fullname" $root) (last .) | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "fabricmap.labels" $root | nindent 2 }}
{{- end }}

{{- define "fabricmap.serviceAccount" -}}
{{- $account := .Values.serviceAccount }}
{{- $own := ternary (include "fabricmap.fullname" .) "" $account.create }}
{{- $account.name | default $own | required "serviceAccount.name is required without create" }}
{{- end }}

{{- define "fabricmap.agentAccount" -}}
{{- $account := .Values.nodeDataBroker.serviceAccount }}
{{- $own := ternary (print (include "fabricmap.fullname" .) "-agent") "" $account.create }}
{{- $account.name | default $own | required "nodeDataBroker.serviceAccount.name is required without create" }}
{{- end }}
