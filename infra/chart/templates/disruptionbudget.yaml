{{- /* A budget for a single replica would either protect nothing or block every drain. */}}
{{- $budget := .Values.podDisruptionBudget | default dict }}
{{- if and (dig "enabled" true $budget) (gt (int .Values.replicaCount) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "fabricmap.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: {{ dig "maxUnavailable" 1 $budget }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "fabricmap.podLabels" (list . "runner") | nindent 6 }}
{{- end }}
