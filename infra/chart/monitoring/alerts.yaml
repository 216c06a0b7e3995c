# Alert rules for a Prometheus that scrapes `fabricmap serve` as the job "fabricmap". List this file
# under `rule_files`. docs/monitoring.md describes each rule.
#
# The chart puts the group fabricmap-fabric into its PrometheusRule, with its own matchers in place
# of the job's. It has rules of its own for the first group.
groups:
  - name: fabricmap
    rules:
      - alert: FabricmapDown
        expr: absent(fabricmap_target_stale{job="fabricmap"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: fabricmap does not answer Prometheus, or cannot read its store.
          description: >-
            Running jobs are not affected. The map is no longer refreshed, and no node goes into
            quarantine or returns. Look at the service's log.
      - alert: FabricmapTargetNeedsAttention
        expr: |-
          max by (target) (
            fabricmap_target_stale{job="fabricmap"} + fabricmap_target_held{job="fabricmap"}
            + fabricmap_target_failing{job="fabricmap"} + fabricmap_target_unused{job="fabricmap"}
            + fabricmap_target_incomplete{job="fabricmap"}
          ) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Target {{ $labels.target }} is stale, held, failing, unused or incomplete.
          description: Jobs may be placed by a wrong map. `fabricmap status` gives the cause.

  - name: fabricmap-fabric
    rules:
      - alert: FabricmapSwitchGone
        expr: max by (namespace, source) (fabricmap_cable_faults{job="fabricmap",kind="switch-gone"}) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Source {{ $labels.source }} has lost {{ $value }} of its switches.
          description: >-
            Jobs on the nodes below them run slowly or fail. `fabricmap cables` names the switches.
      - alert: FabricmapQuarantineFull
        expr: max by (namespace, target) (fabricmap_target_over_cap_nodes{job="fabricmap"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The quarantine of target {{ $labels.target }} has no room for {{ $value }} faulty nodes.
          description: >-
            New jobs can start on them. `fabricmap status` names them. Repair or accept faults, or
            raise `atMost`.
      - alert: FabricmapNodesInQuarantine
        expr: max by (namespace, target) (fabricmap_target_quarantined_nodes{job="fabricmap"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Target {{ $labels.target }} keeps new jobs off {{ $value }} nodes.
          description: Running jobs go on. `fabricmap cables --work` lists the repairs.
      - alert: FabricmapNodesAwaitAcceptance
        expr: max by (namespace, target) (fabricmap_target_awaiting_acceptance_nodes{job="fabricmap"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Target {{ $labels.target }} has taken {{ $value }} nodes for the third time in a week.
          description: >-
            They do not return by themselves. `fabricmap status` names them. Replace their cables,
            then run `fabricmap cables --accept NODE`.

      # These two need the series of /v1/metrics.
      - alert: FabricmapFaultyNodesInService
        expr: |-
          count by (namespace, target) (
            max by (namespace, target, node) (fabricmap_node_fault{job="fabricmap"})
            unless on (target, node) fabricmap_node_quarantined{job="fabricmap"}
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: New jobs can start on {{ $value }} faulty nodes of target {{ $labels.target }}.
          description: >-
            One slow link slows a whole job. `fabricmap cables` lists the faults, and the target's
            `quarantine` parameter keeps jobs off them.
      - alert: FabricmapFaultNotRepaired
        expr: max by (namespace, source, kind, subject) (fabricmap_fault_age_seconds{job="fabricmap"}) > 3 * 86400
        labels: {severity: info}
        annotations:
          summary: The {{ $labels.kind }} fault of {{ $labels.subject }} has been open for {{ $value | humanizeDuration }}.
          description: >-
            `fabricmap cables --work` says what to do. If it is meant to be so, close it with
            `fabricmap cables --accept NAME`.
