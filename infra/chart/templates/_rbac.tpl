{{/*
The runner's rules, a line each: NAMESPACE|GROUP|RESOURCE|VERBS. They mirror the `needs()` of each
provider and engine, and a test compares the two. What names another cluster needs nothing here.
*/}}
{{- define "fabricmap.runnerRules" -}}
{{- $here := include "fabricmap.here" . | fromJson }}
{{- $implied := ne (toString $here.watch.implied) "false" }}
{{- $read := ternary "list watch" "list" $implied }}

{{- range $here.sources }}
  {{- if and (include "fabricmap.readsNodes" .provider) (not (or .params.input .params.cluster)) }}
    {{- $scans := eq .provider "infiniband-k8s" }}
    {{- if or (not $scans) $implied .params.nodeSelector }}
      ||nodes|{{ $read }}
    {{- end }}
    {{- if $scans }}
      {{- $namespace := .params.namespace | default $.Release.Namespace }}
      {{ $namespace }}||pods|list
      {{ $namespace }}||pods/exec|get create
    {{- end }}
  {{- end }}
  {{- if .domains }}
      ||nodes|{{ $read }}
  {{- end }}
{{- end }}

{{- $engines := include "fabricmap.engineRules" . | fromYaml }}
{{- range $here.targets }}
  {{- if and (hasKey $engines .engine) (not .params.cluster) }}
      ||nodes|{{ $read }}
    {{- range get $engines .engine }}
      {{ . }}
    {{- end }}
    {{- with .params.statusConfigMap }}
      {{ splitList "/" . | first }}||configmaps|get create patch delete
    {{- end }}
    {{- if .params.jobEvents }}
      ||pods|{{ $read }}
      ||events|list create patch
    {{- end }}
    {{- if or .params.readPods .params.jobEvents }}
      ||pods|list
      |resource.k8s.io|resourceclaims|list
      |resource.k8s.io|resourceslices|list
    {{- end }}
    {{- if .params.startupTaint }}
      default||events|create
    {{- end }}
    {{- if kindIs "map" .params.quarantine }}
      ||nodes/status|patch
      default||events|create
    {{- end }}
    {{- if eq .engine "nfd" }}
      {{- $namespace := .params.namespace | default $.Values.nfdNamespace }}
      {{ $namespace }}|nfd.k8s-sigs.io|nodefeatures|list create patch delete
      {{ $namespace }}|nfd.k8s-sigs.io|nodefeaturegroups|list create patch delete
    {{- end }}
    {{- if eq .engine "slinky" }}
      {{ include "fabricmap.slinkyRules" (dict "params" .params "read" $read) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- if not $here.watch.cluster }}
  {{- if or (kindIs "map" $here.watch.nodeSelector) $here.watch.nodeLabels $here.watch.nodeReadiness }}
      ||nodes|list watch
  {{- end }}
  {{- if $here.watch.podSelector }}
      {{ $here.watch.namespace | default "" }}||pods|list watch
  {{- end }}
{{- end }}
{{- end }}

{{/*
The engines that write to a cluster, each with the rules that no parameter changes. An engine that
is not listed gets no rule: give it `rbac.extraRules`.
*/}}
{{- define "fabricmap.engineRules" -}}
k8s:
  - "||nodes|patch"
  # Before it removes a label, it looks for a topology in use that has the label as a level.
  - "|kueue.x-k8s.io|topologies|get"
  - "|kueue.x-k8s.io|resourceflavors|list"
  - "|kai.scheduler|topologies|get"
  - "|scheduling.run.ai|podgroups|list"
  - "|grove.io|clustertopologybindings|get list"
  - "|grove.io|podcliquesets|list"
kueue:
  - "|kueue.x-k8s.io|topologies|get create patch delete"
  - "|kueue.x-k8s.io|resourceflavors|list"
  - "|kueue.x-k8s.io|clusterqueues|list"
  - "|kueue.x-k8s.io|localqueues|list"
  - "|kueue.x-k8s.io|admissionchecks|list"
kai:
  - "|kai.scheduler|topologies|get create patch delete"
  - "|scheduling.run.ai|podgroups|list"
  - "|grove.io|clustertopologybindings|list"
grove:
  - "|grove.io|clustertopologybindings|get create patch delete"
  - "|grove.io|podcliquesets|list"
volcano:
  - "|topology.volcano.sh|hypernodes|list create patch delete"
nfd: []
slinky: []
{{- end }}

{{- define "fabricmap.slinkyRules" -}}
{{- $namespace := required "the slinky engine needs params.namespace" .params.namespace }}
{{- $enters := .params.checkLoaded }}
{{- range .params.topologies }}
  {{- $selector := .podSelector | default dict }}
  {{- $listed := or .nodes $selector.matchLabels $selector.matchExpressions }}
  {{- $enters = or $enters (and .partition (not $listed) (ne .plugin "topology/flat")) }}
{{- end }}
      {{ $namespace }}||pods|{{ .read }}
      {{ $namespace }}||configmaps|get
{{- if ne (toString .params.configUpdateMode) "none" }}
      {{ $namespace }}||configmaps|create patch
{{- end }}
{{- if .params.useDynamicNodes }}
      ||nodes|patch
{{- end }}
{{- if $enters }}
      {{ $namespace }}||pods/exec|get create
{{- end }}
{{- end }}

{{- define "fabricmap.agentRules" -}}
      ||nodes|get patch
{{- with .namespace }}
      {{ . }}|apps|daemonsets|get
      {{ . }}||pods|list
      {{ . }}||pods/exec|get create
{{- end }}
{{- end }}

{{/*
A role and its binding for each namespace in `lines`. Takes root, name, account, lines, and `extra`
rules, which are cluster-wide unless `extraIn` names a namespace.
*/}}
{{- define "fabricmap.roles" -}}
{{- $verbs := dict }}
{{- range splitList "\n" .lines }}
  {{- if trim . }}
    {{- $fields := splitList "|" (trim .) }}
    {{- $key := initial $fields | join "|" }}
    {{- $_ := set $verbs $key (concat (get $verbs $key | default list) (last $fields | splitList " ")) }}
  {{- end }}
{{- end }}
{{- $rules := ternary (dict (.extraIn | default "") .extra) dict (not (empty .extra)) }}
{{- range $key, $list := $verbs }}
  {{- $fields := split "|" $key }}
  {{- $rule := dict "apiGroups" (list $fields._1) "resources" (list $fields._2) "verbs" (uniq $list | sortAlpha) }}
  {{- $_ := set $rules $fields._0 (append (get $rules $fields._0 | default list) $rule) }}
{{- end }}
{{- range $namespace, $list := $rules }}
{{- $role := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- range $kind := list $role (print $role "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $.name | quote }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "fabricmap.labels" $.root | nindent 4 }}
{{- if eq $kind $role }}
rules:
  {{- toYaml $list | nindent 2 }}
{{- else }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $role }}
  name: {{ $.name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $.account | quote }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
