{{- with include "fabricmap.agent" . | fromJson }}
{{- $own := merge (dict "imagePullSecrets" $.Values.imagePullSecrets "nodeSelector" .nodeSelector "affinity" .affinity) $.Values.nodeDataBroker }}
{{- $_ := set $own "tolerations" (include "fabricmap.tolerations" (list $ $own.tolerations "startupTaint" "quarantine") | fromJsonArray) }}
{{- $name := include "fabricmap.fullname" $ }}
{{- $podSecurity := $.Values.podSecurityContext }}
{{- $security := $.Values.securityContext }}
{{- if .lldp }}
  {{- /* The socket of the host's lldpd is open to root alone. */}}
  {{- $podSecurity = dict "runAsUser" 0 }}
  {{- $security = dict "readOnlyRootFilesystem" true "allowPrivilegeEscalation" false "capabilities" (dict "drop" (list "ALL") "add" (list "DAC_OVERRIDE")) }}
{{- end }}
{{- if .infiniband }}
  {{- /* ibnetdiscover opens the host's /dev/infiniband/umad*, which only root may. */}}
  {{- $podSecurity = dict "runAsUser" 0 }}
  {{- $security = dict "privileged" true "readOnlyRootFilesystem" true }}
{{- end }}
{{- $hostClasses := .infiniband }}
{{- range $own.volumeMounts }}
  {{- if eq .mountPath "/sys/class" }}{{ $hostClasses = false }}{{ end }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "fabricmap.metadata" (list $ "-agent") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "fabricmap.podLabels" (list $ "agent") | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        {{- include "fabricmap.templateLabels" (list $ "agent" $own.podLabels) | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/files" (toJson $own.configMapMounts | sha256sum)) $own.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "fabricmap.agentAccount" $ | quote }}
      enableServiceLinks: false
      securityContext:
        {{- $own.podSecurityContext | default $podSecurity | toYaml | nindent 8 }}
      {{- include "fabricmap.given" (list $own "imagePullSecrets" "initContainers" "nodeSelector" "tolerations" "affinity" "priorityClassName") | nindent 6 }}
      containers:
        - name: agent
          {{- include "fabricmap.image" $ | nindent 10 }}
          args:
            - agent
            - {{ print "--interval=" $own.interval | quote }}
            {{- if .namespace }}
            - --nvidia-smi=device-plugin
            - {{ print "--gpu-operator-namespace=" .namespace | quote }}
            - {{ print "--device-plugin-daemon-set=" .daemonSet | quote }}
            {{- end }}
            {{- if .lldp }}
            - --lldp
            {{- end }}
            {{- if .cloud }}
            - --cloud={{ .cloud }}
            - {{ print "--imds-url=" .imdsUrl | quote }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- include "fabricmap.env" $own.env | nindent 12 }}
          securityContext:
            {{- $own.securityContext | default $security | toYaml | nindent 12 }}
          {{- include "fabricmap.given" (list $own "resources" "lifecycle") | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- range $own.configMapMounts }}
            - {{ pick . "name" "mountPath" "subPath" | toJson }}
            {{- end }}
            {{- with $own.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
            {{- if .lldp }}
            - {name: lldpd, mountPath: /run/lldpd.socket}
            {{- end }}
            {{- if $hostClasses }}
            - {name: sys-class, mountPath: /sys/class, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- range $own.configMapMounts }}
        - {name: {{ quote .name }}, configMap: {name: {{ print $name "-agent-" .name | quote }}}}
        {{- end }}
        {{- with $own.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- if .lldp }}
        - {name: lldpd, hostPath: {path: /run/lldpd.socket, type: Socket}}
        {{- end }}
        {{- if $hostClasses }}
        - {name: sys-class, hostPath: {path: /sys/class, type: Directory}}
        {{- end }}
{{- range $own.configMapMounts }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fabricmap.metadata" (list $ (print "-agent-" .name)) | nindent 2 }}
data:
  {{- toYaml .data | nindent 2 }}
{{- end }}
{{- end }}
