apiVersion: v1
kind: Service
metadata:
  {{- include "fabricmap.metadata" (list . "") | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
  selector:
    {{- include "fabricmap.podLabels" (list . "runner") | nindent 4 }}
