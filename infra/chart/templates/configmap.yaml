{{- if not .Values.configUrl }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fabricmap.metadata" (list . "") | nindent 2 }}
data:
  config.json: |
    {{- include "fabricmap.config" . | nindent 4 }}
{{- end }}
