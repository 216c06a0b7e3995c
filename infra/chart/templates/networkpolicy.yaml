{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $ours := dict "matchLabels" (include "fabricmap.instanceLabels" $ | fromYaml) | toJson }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "fabricmap.metadata" (list $ "") | nindent 2 }}
spec:
  podSelector: {{ $ours }}
  policyTypes: [Ingress{{ if .extraEgress }}, Egress{{ end }}]
  ingress:
    - ports: [{port: http}]
      from:
        - podSelector: {{ $ours }}
        {{- $monitor := $.Values.serviceMonitor }}
        {{- with .metricsScraperNamespace | default (ternary ($monitor.namespace | default $.Release.Namespace) "" $monitor.enabled) }}
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote . }}
        {{- end }}
    {{- with .extraIngress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with .extraEgress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
      {{- with $.Values.networkPolicy.dnsPodSelector }}
      to:
        - namespaceSelector: {}
          podSelector: {matchLabels: {{ toJson . }}}
      {{- end }}
    - to:
        - podSelector: {{ $ours }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
