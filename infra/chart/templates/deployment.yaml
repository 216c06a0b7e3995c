{{- $values := .Values }}
{{- $name := include "fabricmap.fullname" . }}
{{- $bucket := include "fabricmap.usesBucket" . }}
{{- $credentials := include "fabricmap.credentialsSecret" . }}
{{- if and (gt (int $values.replicaCount) 1) (not $bucket) }}
  {{- fail "replicas share the store: for more than one, set config.store to a bucket" }}
{{- end }}

{{- $env := include "fabricmap.tokenEnv" . | fromYaml }}
{{- $_ := set $env "FABRICMAP_CONFIG" ($values.configUrl | default "/etc/fabricmap/config/config.json") }}
{{- $_ := set $env "POD_NAMESPACE" .Release.Namespace }}
{{- range $key, $value := $values.kubeClient }}
  {{- $_ := set $env (print "KUBE_" (upper $key)) $value }}
{{- end }}
{{- range (include "fabricmap.here" . | fromJson).targets }}
  {{- if and (eq .engine "nfd") (not .params.namespace) }}
    {{- $_ := set $env "NFD_NAMESPACE" $values.nfdNamespace }}
  {{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "fabricmap.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ $values.replicaCount }}
  strategy:
    type: Recreate  # the volume attaches to one node, and two configurations must not take turns
  selector:
    matchLabels:
      {{- include "fabricmap.podLabels" (list . "runner") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "fabricmap.podLabels" (list . "runner") | fromYaml) $values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (include "fabricmap.config" . | sha256sum)) $values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "fabricmap.serviceAccount" . | quote }}
      enableServiceLinks: false  # a Service called fabricmap would set FABRICMAP_* variables
      securityContext:
        {{- toYaml $values.podSecurityContext | nindent 8 }}
      {{- include "fabricmap.given" (list $values "imagePullSecrets" "initContainers" "nodeSelector" "affinity" "priorityClassName") | nindent 6 }}
      {{- include "fabricmap.given" (list (include "fabricmap.tolerations" . | fromJson) "tolerations") | nindent 6 }}
      containers:
        - name: fabricmap
          {{- include "fabricmap.image" . | nindent 10 }}
          args:
            - serve
            {{- if $values.configUrl }}
            - --host=0.0.0.0
            {{- end }}
            {{- with $values.site }}
            - {{ print "--site=" . | quote }}
            {{- end }}
          env:
            {{- include "fabricmap.env" (merge (deepCopy $values.env) $env) | nindent 12 }}
          ports:
            - name: http
              containerPort: {{ include "fabricmap.port" . }}
          {{- include "fabricmap.given" (list $values "securityContext" "resources" "startupProbe" "livenessProbe" "readinessProbe" "lifecycle") | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if not $values.configUrl }}
            - {name: config, mountPath: /etc/fabricmap/config, readOnly: true}
            {{- end }}
            {{- if $credentials }}
            - {name: credentials, mountPath: /etc/fabricmap/credentials, readOnly: true}
            {{- end }}
            {{- if not $bucket }}
            - {name: store, mountPath: /var/lib/fabricmap}
            {{- end }}
            {{- with $values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if not $values.configUrl }}
        - {name: config, configMap: {name: {{ quote $name }}}}
        {{- end }}
        {{- if $credentials }}
        - {name: credentials, secret: {secretName: {{ quote $credentials }}}}
        {{- end }}
        {{- if and (not $bucket) $values.persistence.enabled }}
        - name: store
          persistentVolumeClaim:
            claimName: {{ $values.persistence.existingClaim | default (print $name "-store") | quote }}
        {{- else if not $bucket }}
        - {name: store, emptyDir: {}}
        {{- end }}
        {{- with $values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
