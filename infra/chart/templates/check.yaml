{{- /*
Has the new image check the new configuration, while the old pod still runs. Argo CD runs this hook
before the first install too, so it uses nothing else that the release makes. Terraform has already
checked the configuration at a configUrl.
*/}}
{{- $values := .Values }}
{{- if and (dig "enabled" true ($values.preUpgradeCheck | default dict)) (not $values.configUrl) }}
{{- $env := dict }}
{{- range $name, $value := include "fabricmap.runnerEnv" . | fromJson }}
  {{- if not (kindIs "map" $value) }}{{ $_ := set $env $name $value }}{{ end }}
{{- end }}
{{- $pod := pick $values "imagePullSecrets" "nodeSelector" "priorityClassName" }}
{{- $_ := set $pod "affinity" (pick ($values.affinity | default dict) "nodeAffinity") }}
{{- $_ := set $pod "tolerations" (include "fabricmap.tolerations" (list . $values.tolerations "startupTaint") | fromJsonArray) }}
{{- $volumes := list (dict "name" "tmp" "emptyDir" dict) (dict "name" "config" "configMap" (dict "name" (print (include "fabricmap.fullname" .) "-check"))) }}
{{- $mounts := list (dict "name" "tmp" "mountPath" "/tmp") (dict "name" "config" "mountPath" "/etc/fabricmap/config" "readOnly" true) }}
{{- if $values.plugins }}
  {{- /* A plugin that is not in the image comes from one of these. */}}
  {{- $_ := set $pod "initContainers" $values.initContainers }}
  {{- $volumes = concat $volumes $values.volumes }}
  {{- $mounts = concat $mounts $values.volumeMounts }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fabricmap.metadata" (list . "-check") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  config.json: |
    {{- include "fabricmap.config" . | nindent 4 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "fabricmap.metadata" (list . "-check") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240  # also ends an upgrade whose image cannot be pulled
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        {{- /* A service mesh's sidecar would keep the Job from ending. */}}
        {{- include "fabricmap.templateLabels" (list . "check" (merge (dict "sidecar.istio.io/inject" "false") $values.podLabels)) | nindent 8 }}
      annotations:
        linkerd.io/inject: disabled
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- toYaml $values.podSecurityContext | nindent 8 }}
      {{- include "fabricmap.given" (list $pod "imagePullSecrets" "initContainers" "nodeSelector" "affinity" "tolerations" "priorityClassName") | nindent 6 }}
      containers:
        - name: check
          {{- include "fabricmap.image" . | nindent 10 }}
          args: [check]
          env:
            {{- include "fabricmap.env" $env | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "fabricmap.given" (list $values "securityContext" "resources") | nindent 10 }}
          volumeMounts: {{ toJson $mounts }}
      volumes: {{ toJson $volumes }}
{{- end }}
