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
{{- end }}
