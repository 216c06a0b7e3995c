{{- $account := include "fabricmap.serviceAccount" . }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $account }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "fabricmap.labels" . | nindent 4 }}
  {{- include "fabricmap.given" (list .Values.serviceAccount "annotations") | nindent 2 }}
automountServiceAccountToken: {{ .Values.serviceAccount.automount }}
{{- end }}
{{- if .Values.rbac.create }}
{{- $name := include "fabricmap.clusterName" . }}
{{- $lines := include "fabricmap.runnerRules" . }}
{{- include "fabricmap.roles" (dict "root" . "name" $name "account" $account "lines" $lines "extra" .Values.rbac.extraRules) }}
{{- if include "fabricmap.podMakesToken" . }}
{{- $secret := include "fabricmap.tokenSecret" . }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list $secret) "verbs" (list "get" "patch") }}
{{- include "fabricmap.roles" (dict "root" . "name" $secret "account" $account "lines" "" "extra" (list $rule) "extraIn" .Release.Namespace) }}
{{- end }}
{{- end }}
