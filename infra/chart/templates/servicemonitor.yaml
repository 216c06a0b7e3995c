{{- with .Values.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "fabricmap.clusterName" $ | quote }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels:
    {{- merge (include "fabricmap.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ quote $.Release.Namespace }}]
  selector:
    matchLabels:
      {{- include "fabricmap.instanceLabels" $ | nindent 6 }}
  endpoints:
    - {{ pick . "port" "path" "scheme" "interval" | toJson }}
{{- end }}
{{- end }}
