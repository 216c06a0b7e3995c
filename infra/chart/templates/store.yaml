{{- with .Values.persistence }}
{{- if and .enabled (not .existingClaim) (not (include "fabricmap.usesBucket" $)) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "fabricmap.metadata" (list $ "-store") | nindent 2 }}
  annotations:
    # The labels outlive the release, so the record of which are ours must too.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .size }}
{{- end }}
{{- end }}
