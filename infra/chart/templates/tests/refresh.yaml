{{- /* Has the runner discover and publish, and fails with its error. A site may not store requests. */}}
{{- if and .Values.tests.enabled (not .Values.site) (include "fabricmap.here" . | fromJson).targets }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "fabricmap.fullname" . }}-test
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "fabricmap.templateLabels" (list . "test" dict) | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  serviceAccountName: {{ include "fabricmap.serviceAccount" . | quote }}
  securityContext:
    {{- toYaml .Values.podSecurityContext | nindent 4 }}
  {{- include "fabricmap.given" (list .Values "imagePullSecrets" "nodeSelector") | nindent 2 }}
  tolerations: {{ include "fabricmap.tolerations" (list . .Values.tolerations "startupTaint") }}
  containers:
    - name: test
      {{- include "fabricmap.image" . | nindent 6 }}
      args:
        - apply
        - --remote=http://{{ include "fabricmap.fullname" . }}:{{ .Values.service.port }}
      {{- with include "fabricmap.tokenEnv" . | fromYaml }}
      env:
        {{- include "fabricmap.env" . | nindent 8 }}
      {{- end }}
      {{- include "fabricmap.given" (list .Values "securityContext") | nindent 6 }}
      resources: {{ .Values.tests.resources | default .Values.resources | default dict | toJson }}
{{- end }}
