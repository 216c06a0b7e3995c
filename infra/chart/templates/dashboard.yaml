{{- with .Values.grafanaDashboard }}
{{- if .enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ print (include "fabricmap.clusterName" $) "-dashboard" | quote }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels:
    {{- merge (include "fabricmap.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
data:
  fabricmap.json: {{ $.Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
{{- end }}
