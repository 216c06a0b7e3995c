{{- $service := include "fabricmap.fullname" . }}
{{- with .Values.ingress }}
{{- if .enabled }}
{{- if not .hosts }}{{ fail "ingress needs hosts" }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "fabricmap.metadata" (list $ "") | nindent 2 }}
  {{- include "fabricmap.given" (list . "annotations") | nindent 2 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- include "fabricmap.given" (list . "tls") | nindent 2 }}
  rules:
    {{- range .hosts }}
    - host: {{ quote .host }}
      http:
        paths:
          {{- range .paths | default (list dict) }}
          - path: {{ .path | default "/" | quote }}
            pathType: {{ .pathType | default "Prefix" | quote }}
            backend:
              service:
                name: {{ quote $service }}
                port: {name: http}
          {{- end }}
    {{- end }}
{{- end }}
{{- end }}
{{- with .Values.gatewayAPI }}
{{- if .enabled }}
{{- if not .parentRefs }}{{ fail "gatewayAPI needs parentRefs, the Gateway to attach to" }}{{ end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "fabricmap.metadata" (list $ "") | nindent 2 }}
  {{- include "fabricmap.given" (list . "annotations") | nindent 2 }}
spec:
  {{- include "fabricmap.given" (list . "parentRefs" "hostnames" "rules") | nindent 2 }}
  {{- if not .rules }}
  rules:
    - backendRefs:
        - name: {{ quote $service }}
          port: {{ $.Values.service.port }}
  {{- end }}
{{- end }}
{{- end }}
