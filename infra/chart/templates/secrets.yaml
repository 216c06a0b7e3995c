{{- if and .Values.auth.enabled (not .Values.auth.existingSecret) }}
{{- $present := lookup "v1" "Secret" .Release.Namespace (include "fabricmap.tokenSecret" .) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "fabricmap.metadata" (list . "-token") | nindent 2 }}
{{- if not (include "fabricmap.podMakesToken" .) }}
data:
  token: {{ dig "data" "token" (randAlphaNum 40 | b64enc) $present | quote }}
{{- end }}
{{- end }}
{{- with .Values.provider.creds }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "fabricmap.metadata" (list $ "-credentials") | nindent 2 }}
data:
  credentials.yaml: {{ toJson . | b64enc | quote }}
{{- end }}
