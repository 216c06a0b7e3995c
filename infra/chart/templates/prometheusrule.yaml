{{- with .Values.prometheusRule }}
{{- if ternary .enabled $.Values.serviceMonitor.enabled (kindIs "bool" .enabled) }}
{{- /* Prometheus Operator gives a ServiceMonitor's series these two labels. */}}
{{- $ours := .selector | default (printf "namespace=%q,service=%q" $.Release.Namespace (include "fabricmap.fullname" $)) }}
{{- $runner := printf "fabricmap (%s/%s)" $.Release.Namespace (include "fabricmap.fullname" $) }}
{{- $status := printf "`kubectl -n %s exec deploy/%s -- fabricmap status`" $.Release.Namespace (include "fabricmap.fullname" $) }}
{{- $target := "{{ $labels.target }}" }}
{{- $critical := merge (dict "severity" "critical") .alertLabels | toJson }}
{{- $warning := merge (dict "severity" "warning") .alertLabels | toJson }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "fabricmap.clusterName" $ | quote }}
  namespace: {{ .namespace | default $.Values.serviceMonitor.namespace | default $.Release.Namespace | quote }}
  labels:
    {{- merge (include "fabricmap.labels" $ | fromYaml) (.labels | default $.Values.serviceMonitor.labels) | toYaml | nindent 4 }}
spec:
  groups:
    - name: fabricmap
      rules:
        - alert: FabricmapDown
          expr: |-
            absent(topograph_version{ {{- $ours -}} })
          for: 5m
          labels: {{ $critical }}
          annotations:
            summary: No replica of {{ $runner }} answers Prometheus.
            description: >-
              Running jobs are not affected. New nodes get no topology, and a node with the startup
              taint takes no job until fabricmap is back. Look at the pod's events and log.
        {{- if (include "fabricmap.here" $ | fromJson).targets }}
        - alert: FabricmapStoreUnreadable
          expr: |-
            max(topograph_version{ {{- $ours -}} }) unless on () fabricmap_target_stale{ {{- $ours -}} }
          for: 5m
          labels: {{ $critical }}
          annotations:
            summary: {{ $runner }} runs, but cannot read its store.
            description: >-
              Nothing is published, and a node with the startup taint takes no job. The pod's log
              has the cause.
        {{- end }}
        - alert: FabricmapNodeStaysTainted
          # Nodes come and go on a busy cluster, so only one that is past its giveUpAfter counts.
          expr: |-
            max by (namespace, target) (
              fabricmap_target_tainted_nodes{ {{- $ours -}} } > 0
              unless fabricmap_target_taint_overdue_seconds{ {{- $ours -}} } == 0
            )
          for: 5m
          labels: {{ $critical }}
          annotations:
            summary: A node of target {{ $target }} still has the startup taint after giveUpAfter.
            description: >-
              The node takes no job. {{ $status }} says why fabricmap cannot release it.
        {{- $meanings := dict
          "stale" "The scheduler's map has not been confirmed for too long, so jobs may be placed by an old one."
          "held" "A change is held back, and jobs are placed by the map from before it."
          "failing" "Discovery or publishing fails, so new nodes may get no topology."
          "unused" "The scheduler does not act on the map, so jobs are placed without it."
          "incomplete" "Some running GPU nodes have no place, so jobs that ask for topology cannot use them."
        }}
        {{- range $state, $meaning := $meanings }}
        - alert: FabricmapTarget{{ title $state }}
          expr: |-
            max by (namespace, target) (fabricmap_target_{{ $state }}{ {{- $ours -}} }) > 0
          for: 10m
          labels: {{ $warning }}
          annotations:
            summary: Target {{ $target }} of {{ $runner }} is {{ $state }}.
            description: >-
              {{ $meaning }} {{ $status }} gives the cause.
        {{- end }}
    {{- /* The fabric's rules are shared with sites that have no Kubernetes. */}}
    {{- $fabric := ($.Files.Get "monitoring/alerts.yaml" | fromYaml).groups | last }}
    {{- range $rule := $fabric.rules }}
      {{- $_ := set $rule "expr" (replace `job="fabricmap"` $ours $rule.expr) }}
      {{- $_ := merge $rule.labels $.Values.prometheusRule.alertLabels }}
    {{- end }}
    {{- list $fabric | toYaml | nindent 4 }}
{{- end }}
{{- end }}
