# Who tells the topology. `name` is required, unless `config.sources` or `configUrl` is given.
provider:
  name: ""
  params: {}
  # Put in a Secret, but also kept in Helm's release: prefer config.credentialsSecret.
  creds: {}

# What is published. With an empty name, the graph is only stored.
engine:
  name: k8s
  params: {}

# The names of the providers and engines that plugins bring. Any other unknown name is refused.
plugins: []

# What `fabricmap status` and the store call those two. The target is by default the engine's name.
sourceName: main
targetName: ""

# Any key of fabricmap's configuration: store, schedule, guard, watch, further sources and targets.
config:
  requestAggregationDelay: 15s
  # A Secret whose key credentials.yaml holds the provider's `creds`.
  credentialsSecret: ""

# Run as `fabricmap serve --site NAME`, sharing the bucket in `config.store` with cloud functions.
site: ""
# Read the configuration that a Terraform module uploaded. `provider`, `engine` and `config` then
# decide only the RBAC rules and the node agent.
configUrl: ""

# The store, unless it is a bucket. Without persistence, a restart forgets history and pins.
persistence:
  enabled: true
  existingClaim: ""
  storageClass: ""
  size: 1Gi

# The API's bearer token. It is generated, and kept across upgrades, unless a Secret with the key
# `token` is named. Under a tool that only renders the chart, such as Argo CD, the pod generates it.
auth:
  enabled: true
  existingSecret: ""

# Refresh also when these nodes or pods change. What the provider and engine read is watched anyway.
nodeObserver:
  topograph:
    trigger:
      nodeSelector: {}
      podSelector: {}
      # Also when one of these labels of a node changes, or its readiness.
      nodeLabels: []
      nodeReadiness: false

# The node agent.
nodeDataBroker:
  # By default only for infiniband-k8s, for the accelerator source nvidia-smi, and with imdsUrl.
  enabled: null
  # For nebius and nscale: the instance document, from which a node learns its id and region.
  imdsUrl: ""
  interval: 5m
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  rbac:
    create: true
  # Lets each agent change only its own Node's annotations. Needs Kubernetes 1.30.
  validatingAdmissionPolicy:
    enabled: false
  # By default as for the runner, or for infiniband-k8s privileged and root. These replace either.
  podSecurityContext: {}
  securityContext: {}
  resources:
    requests: {cpu: 10m, memory: 96Mi}
    limits: {memory: 256Mi}
  # Each has name, mountPath, data and optionally subPath.
  configMapMounts: []
  env: {}
  initContainers: []
  lifecycle: {}
  podAnnotations: {}
  podLabels: {}
  volumes: []
  volumeMounts: []
  # By default the provider's own nodeSelector.
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  affinity: {}
  priorityClassName: ""

# Where nfd-master runs, for the nfd engine.
nfdNamespace: node-feature-discovery

# `qps` and `burst` limit calls to the API server.
kubeClient: {}

# Build it from functions/runner/Dockerfile. The tag is by default the chart's appVersion.
image:
  repository: fabricmap
  tag: ""
  # Such as sha256:..., which then decides what runs.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""

# Added to every object and pod of the chart, but to no selector.
commonLabels: {}
# Further objects. A mapping is installed as it is, and a string is first rendered as a template.
extraObjects: []

# More than one needs a bucket as the store. With a bucket, upgrades roll.
replicaCount: 1
# Made only for more than one replica.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
# One without a labelSelector gets the runner's. By default, replicas prefer different nodes.
topologySpreadConstraints: []

# Before an upgrade changes anything, a Job runs `fabricmap check` in the new image.
preUpgradeCheck:
  enabled: true

serviceAccount:
  create: true
  automount: true
  name: ""
  annotations: {}

rbac:
  create: true
  # Cluster-wide rules for plugins, or for HTTP requests that name other providers and engines.
  extraRules: []

service:
  type: ClusterIP
  port: 49021

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

resources:
  requests: {cpu: 100m, memory: 192Mi}
  limits: {memory: 1Gi}

startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: http}
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /healthz, port: http}
  timeoutSeconds: 5

# NAME: value, or NAME: {secretKeyRef: {name: ..., key: ...}}
env: {}
initContainers: []
lifecycle: {}
podAnnotations: {}
podLabels: {}
volumes: []
volumeMounts: []
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

ingress:
  enabled: false
  className: ""
  annotations: {}
  # Each has `host`, and optionally `paths`.
  hosts: []
  tls: []

# An HTTPRoute on an existing Gateway. Without `rules`, every path goes to the Service.
gatewayAPI:
  enabled: false
  parentRefs: []
  hostnames: []
  rules: []
  annotations: {}

serviceMonitor:
  enabled: false
  # Where the ServiceMonitor is made, and from where the NetworkPolicy lets Prometheus in.
  namespace: monitoring
  labels: {}
  port: http
  # /v1/metrics also names nodes and faults, and needs `tokenSecret`: a Secret in the namespace above
  # whose key `token` holds the API's token.
  path: /metrics
  tokenSecret: ""
  scheme: http
  interval: 15s
  relabelings: []
  metricRelabelings: []

# Alerts, for Prometheus Operator.
prometheusRule:
  # These three are by default those of the serviceMonitor.
  enabled: null
  namespace: ""
  labels: {}
  # Added to every alert, for routing.
  alertLabels: {}
  # The PromQL matchers of this release's series, if not namespace="...",service="...".
  selector: ""

# A ConfigMap with a dashboard, which Grafana's sidecar finds by its labels.
grafanaDashboard:
  enabled: false
  # By default the release's.
  namespace: ""
  labels:
    grafana_dashboard: "1"

# Admits only this release's pods, Prometheus and `extraIngress`. Egress is limited only with
# `extraEgress`, which must then list the API server, the provider and any bucket.
networkPolicy:
  enabled: false
  # Where Prometheus runs, if not in the serviceMonitor's namespace.
  metricsScraperNamespace: ""
  # With extraEgress: the labels of the DNS pods. By default, port 53 is open to any address.
  dnsPodSelector: {}
  extraIngress: []
  extraEgress: []

tests:
  enabled: true
  # By default the runner's.
  resources: {}
