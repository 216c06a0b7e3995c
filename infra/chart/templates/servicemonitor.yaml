{{- with .Values.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "fabricmap.clusterName" $ | quote }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels:
    {{- merge (include "fabricmap.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ quote $.Release.Namespace }}]
  selector:
    matchLabels:
      {{- include "fabricmap.instanceLabels" $ | nindent 6 }}
  endpoints:
    {{- $endpoint := pick . "port" "path" "scheme" "interval" "relabelings" "metricRelabelings" }}
    {{- if .tokenSecret }}
      {{- $_ := set $endpoint "authorization" (dict "credentials" (dict "name" .tokenSecret "key" "token")) }}
    {{- else if and $.Values.auth.enabled (eq .path "/v1/metrics") }}
      {{- fail "serviceMonitor.path /v1/metrics needs the API's token: name a Secret that holds it in serviceMonitor.tokenSecret" }}
    {{- end }}
    - {{ toJson $endpoint }}
{{- end }}
{{- end }}
