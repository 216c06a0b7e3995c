{{/* fabricmap's configuration, as JSON. */}}
{{- define "fabricmap.config" -}}
{{- $values := .Values }}
{{- $config := omit (deepCopy $values.config) "credentialsSecret" }}
{{- $sources := $config.sources | default dict }}
{{- $targets := $config.targets | default dict }}
{{- $place := ternary (dict "runOn" $values.site) dict (not (empty $values.site)) }}
{{- if not (or $values.provider.name $sources $values.configUrl) }}
  {{- fail "set provider.name, such as aws, gcp, oci, crusoe, netq or infiniband-k8s" }}
{{- end }}
{{- if and $values.site (not (include "fabricmap.usesBucket" .)) }}
  {{- fail "a site shares a bucket: set configUrl, or config.store to s3://, gs:// or oci://" }}
{{- end }}

{{- with $values.provider.name }}
  {{- $params := include "fabricmap.providerParams" $ | fromJson }}
  {{- $source := merge (dict "provider" . "params" $params) $place }}
  {{- if include "fabricmap.credentialsSecret" $ }}
    {{- $_ := set $source "credentials" "/etc/fabricmap/credentials/credentials.yaml" }}
  {{- end }}
  {{- $_ := set $sources $values.sourceName (merge $source (get $sources $values.sourceName | default dict)) }}
  {{- $_ := set $config "provider" . }}
  {{- $_ := set $config "providerParams" $params }}
{{- end }}
{{- if and $values.engine.name (or $values.provider.name (hasKey $sources $values.sourceName) $values.configUrl) }}
  {{- $name := $values.targetName | default $values.engine.name }}
  {{- $params := $values.engine.params | default dict }}
  {{- $target := merge (dict "source" $values.sourceName "engine" $values.engine.name "params" $params) $place }}
  {{- $_ := set $targets $name (merge $target (get $targets $name | default dict)) }}
  {{- $_ := set $config "engine" $values.engine.name }}
  {{- $_ := set $config "engineParams" $params }}
{{- end }}
{{- $_ := set $config "sources" $sources }}
{{- $_ := set $config "targets" $targets }}
{{- include "fabricmap.checkConfig" (list . $config) }}

{{- $watch := $config.watch }}
{{- if kindIs "bool" $watch }}{{ $watch = dict "implied" $watch }}{{ end }}
{{- $watch = $watch | default dict }}
{{- range $key, $selector := dig "topograph" "trigger" dict $values.nodeObserver | default dict }}
  {{- if $selector }}{{ $_ := set $watch $key $selector }}{{ end }}
{{- end }}
{{- $_ := set $config "watch" $watch }}

{{- $volume := $values.persistence }}
{{- $size := toString $volume.size }}
{{- if and $volume.enabled (not (or $volume.existingClaim (include "fabricmap.usesBucket" .))) (regexMatch "^[0-9]+[MGT]i?$" $size) }}
  {{- /* Half, to leave room for heads, requests and the writes that are under way. */}}
  {{- $megabytes := mul (regexFind "[0-9]+" $size | atoi) (get (dict "M" 1 "G" 1000 "T" 1000000) (regexFind "[MGT]" $size)) }}
  {{- $_ := set $config "retention" (merge ($config.retention | default dict) (dict "megabytes" (div $megabytes 2 | max 1))) }}
{{- end }}
{{- $_ := set $config "store" ($config.store | default "/var/lib/fabricmap/store") }}
{{- $_ := set $config "http" (dict "host" "0.0.0.0" "port" (include "fabricmap.port" . | int)) }}
{{- if not $values.auth.enabled }}{{ $_ := set $config "auth" "none" }}{{ end }}
{{- toPrettyJson $config }}
{{- end }}

{{/* A pod has no pdsh route to the hosts, so cliques come from the agent's annotation. */}}
{{- define "fabricmap.providerParams" -}}
{{- $params := deepCopy (.Values.provider.params | default dict) }}
{{- if $params.serviceAccountKeysSecret }}
  {{- fail "provider.params.serviceAccountKeysSecret is Topograph's: mount that Secret with volumes and volumeMounts, and name its file in env.GOOGLE_APPLICATION_CREDENTIALS" }}
{{- end }}
{{- if $params.workloadIdentityFederation }}
  {{- fail "provider.params.workloadIdentityFederation is Topograph's: mount its credentials file and a projected token with volumes and volumeMounts, and name the file in env.GOOGLE_APPLICATION_CREDENTIALS" }}
{{- end }}
{{- if and $params.nodeSelector (has .Values.provider.name (list "aws" "gcp" "oci" "nebius" "netq")) }}
  {{- fail (printf "the %s provider reads no Kubernetes node: move provider.params.nodeSelector to engine.params.nodeSelector" .Values.provider.name) }}
{{- end }}
{{- $section := $params.accelerator | default dict }}
{{- $inherits := include "fabricmap.readsNodes" .Values.provider.name }}
{{- $told := or $inherits $section.ssh $section.input $section.cluster }}
{{- if and (eq (include "fabricmap.acceleratorSource" $section) "nvidia-smi") (not $told) }}
  {{- $_ := set $section "cluster" dict }}
{{- end }}
{{- toJson $params }}
{{- end }}

{{- define "fabricmap.acceleratorSource" -}}
{{ .source | default "none" | trim | lower }}
{{- end }}

{{- define "fabricmap.readsNodes" -}}
{{ if has . (list "kubernetes" "k8s-node-labels" "aws-labels" "crusoe" "coreweave" "dra" "infiniband-k8s" "lldp-k8s") }}yes{{ end }}
{{- end }}

{{/*
What runs in this release, as JSON: `sources`, `targets` and `watch`. Each source has `cliques`
when it reads the agent's annotation, and `domains` when it reads this cluster for any domain.
*/}}
{{- define "fabricmap.here" -}}
{{- $config := include "fabricmap.config" . | fromJson }}
{{- $here := dict "sources" list "targets" list "watch" $config.watch }}
{{- range $kind := list "sources" "targets" }}
  {{- range get $config $kind }}
    {{- if eq (.runOn | default "") $.Values.site }}
      {{- $_ := set . "params" (.params | default dict) }}
      {{- $_ := set $here $kind (append (get $here $kind) .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $here.sources }}
  {{- $section := .params.accelerator | default dict }}
  {{- $source := include "fabricmap.acceleratorSource" $section }}
  {{- $readsNodes := include "fabricmap.readsNodes" .provider }}
  {{- $named := kindIs "map" $section.cluster }}
  {{- $inherits := and $readsNodes (not $named) (not $section.ssh) }}
  {{- $cluster := ternary .params.cluster $section.cluster (not (empty $inherits)) }}
  {{- $sameFile := and $readsNodes (not (hasSuffix "-k8s" .provider)) .params.input $section.kubernetesLabel }}
  {{- $reads := or (eq $source "kubernetes-label") (and (eq $source "nvidia-smi") (or $named $inherits)) }}
  {{- if and $reads (not (or $cluster $section.input $sameFile)) }}
    {{- $_ := set . "domains" true }}
    {{- $_ := set . "cliques" (eq $source "nvidia-smi") }}
  {{- end }}
{{- end }}
{{- toJson $here }}
{{- end }}

{{- define "fabricmap.usesBucket" -}}
{{ if or .Values.configUrl (regexMatch "^(s3|gs|oci)://" (.Values.config.store | default "")) }}yes{{ end }}
{{- end }}

{{- define "fabricmap.port" -}}
{{ (.Values.config.http | default dict).port | default 49021 }}
{{- end }}

{{- define "fabricmap.credentialsSecret" -}}
{{- if and .Values.provider.creds .Values.config.credentialsSecret }}
  {{- fail "give provider.creds or config.credentialsSecret, not both" }}
{{- else if .Values.provider.creds }}
  {{- include "fabricmap.fullname" . }}-credentials
{{- else }}
  {{- .Values.config.credentialsSecret | default "" }}
{{- end }}
{{- end }}

{{/* The node agent's settings as JSON; `{}` when there is to be none. */}}
{{- define "fabricmap.agent" -}}
{{- $own := .Values.nodeDataBroker }}
{{- $agent := dict }}
{{- $selectors := list }}
{{- range (include "fabricmap.here" . | fromJson).sources }}
  {{- $scans := and (eq .provider "infiniband-k8s") (not (or .params.input .params.cluster .params.podSelector)) }}
  {{- if $scans }}{{ $_ := set $agent "infiniband" true }}{{ end }}
  {{- if and (eq .provider "lldp-k8s") (not (or .params.input .params.cluster)) }}
    {{- $_ := set $agent "lldp" true }}
  {{- end }}
  {{- if .cliques }}
    {{- $plugin := .params.accelerator.nvidiaSmi | default dict }}
    {{- $_ := set $agent "namespace" ($plugin.gpuOperatorNamespace | default "gpu-operator") }}
    {{- $_ := set $agent "daemonSet" ($plugin.devicePluginDaemonSet | default "nvidia-device-plugin-daemonset") }}
  {{- end }}
  {{- $url := $own.imdsUrl | default (and (eq .provider "nscale") (not .params.hosts) .params.imdsUrl) }}
  {{- if and $url (has .provider (list "nebius" "nscale")) }}
    {{- $_ := merge $agent (dict "cloud" .provider "imdsUrl" $url) }}
  {{- end }}
  {{- $selectors = append $selectors (.params.nodeSelector | default dict) }}
{{- end }}
{{- if and $own.imdsUrl (not $agent.cloud) }}
  {{- fail "nodeDataBroker.imdsUrl is for the providers nebius and nscale" }}
{{- end }}
{{- if ternary $own.enabled $agent (kindIs "bool" $own.enabled) }}
  {{- $shared := ternary (first $selectors) dict (eq (len (uniq $selectors)) 1) }}
  {{- /* A pod's own nodeSelector takes no list of values. */}}
  {{- $single := dict }}
  {{- $lists := list }}
  {{- range $key, $given := $own.nodeSelector | default $shared }}
    {{- if kindIs "slice" $given }}
      {{- $lists = append $lists (dict "key" $key "operator" "In" "values" $given) }}
    {{- else }}
      {{- $_ := set $single $key $given }}
    {{- end }}
  {{- end }}
  {{- $affinity := deepCopy ($own.affinity | default dict) }}
  {{- if $lists }}
    {{- $terms := dict "nodeSelectorTerms" (list (dict "matchExpressions" $lists)) }}
    {{- $_ := merge $affinity (dict "nodeAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" $terms)) }}
  {{- end }}
  {{- merge $agent (dict "nodeSelector" $single "affinity" $affinity) | toJson }}
{{- else }}
  {{- "{}" }}
{{- end }}
{{- end }}

{{/*
Takes the root, a pod's own tolerations, and the parameters whose taints it must also tolerate:
startupTaint, so that it can start on the nodes that wait for it, and perhaps quarantine. Gives JSON.
*/}}
{{- define "fabricmap.tolerations" -}}
{{- $tolerations := index . 1 | default list }}
{{- $parameters := slice . 2 }}
{{- range $target := (include "fabricmap.here" (first .) | fromJson).targets }}
  {{- range $parameters }}
    {{- $taint := get $target.params . }}
    {{- if and (eq $target.engine "k8s") (kindIs "map" $taint) }}
      {{- $tolerations = append $tolerations (dict "key" ($taint.key | default "fabricmap/quarantine") "operator" "Exists") }}
    {{- end }}
  {{- end }}
{{- end }}
{{- uniq $tolerations | toJson }}
{{- end }}
