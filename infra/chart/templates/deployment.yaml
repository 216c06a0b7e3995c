{{- $values := .Values }}
{{- $name := include "fabricmap.fullname" . }}
{{- $bucket := include "fabricmap.usesBucket" . }}
{{- $credentials := include "fabricmap.credentialsSecret" . }}
{{- if and (gt (int $values.replicaCount) 1) (not $bucket) }}
  {{- fail "replicas share the store: for more than one, set config.store to a bucket" }}
{{- end }}

{{- $selector := include "fabricmap.podLabels" (list . "runner") | fromYaml }}
{{- $pod := pick $values "imagePullSecrets" "initContainers" "nodeSelector" "affinity" "priorityClassName" }}
{{- $_ := set $pod "tolerations" (include "fabricmap.tolerations" (list . $values.tolerations "startupTaint") | fromJsonArray) }}

{{- $constraints := $values.topologySpreadConstraints }}
{{- if and (not $constraints) (gt (int $values.replicaCount) 1) }}
  {{- $constraints = list (dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway") }}
{{- end }}
{{- $spread := list }}
{{- range $constraints }}
  {{- $spread = append $spread (set (deepCopy .) "labelSelector" (.labelSelector | default (dict "matchLabels" $selector))) }}
{{- end }}
{{- $_ := set $pod "topologySpreadConstraints" $spread }}

{{- if include "fabricmap.podMakesToken" . }}
  {{- $args := list "token" (print .Release.Namespace "/" (include "fabricmap.tokenSecret" .)) }}
  {{- $mounts := list (dict "name" "tmp" "mountPath" "/tmp") }}
  {{- $container := merge (dict "name" "token" "args" $args "volumeMounts" $mounts) (include "fabricmap.image" . | fromYaml) (pick $values "securityContext" "resources") }}
  {{- $_ := set $pod "initContainers" (append ($values.initContainers | default list) $container) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "fabricmap.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ $values.replicaCount }}
  strategy:
    {{- if $bucket }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}  # an old pod stays until a new one is ready
    {{- else }}
    type: Recreate  # two pods could not share the store, whose volume attaches to one node
    {{- end }}
  selector:
    matchLabels:
      {{- include "fabricmap.podLabels" (list . "runner") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "fabricmap.templateLabels" (list . "runner" $values.podLabels) | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (include "fabricmap.config" . | sha256sum)) $values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "fabricmap.serviceAccount" . | quote }}
      enableServiceLinks: false  # a Service called fabricmap would set FABRICMAP_* variables
      securityContext:
        {{- toYaml $values.podSecurityContext | nindent 8 }}
      {{- include "fabricmap.given" (list $pod "imagePullSecrets" "initContainers" "nodeSelector" "affinity" "tolerations" "topologySpreadConstraints" "priorityClassName") | nindent 6 }}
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
            {{- include "fabricmap.env" (include "fabricmap.runnerEnv" . | fromJson) | nindent 12 }}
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
