{{/* Takes the root and the merged configuration. Fails on the faults that the schema cannot see. */}}
{{- define "fabricmap.checkConfig" -}}
{{- $root := first . }}
{{- $config := last . }}
{{- $builtIn := $root.Files.Get "built-in.json" | fromJson }}
{{- range $kind, $specs := dict "provider" $config.sources "engine" $config.targets }}
  {{- $known := get $builtIn $kind }}
  {{- range $name, $spec := $specs }}
    {{- $part := get ($spec | default dict) $kind }}
    {{- if not $part }}
      {{- fail (printf "%q in config.sources or config.targets has no %s. To add to the chart's own source or target, use its name" $name $kind) }}
    {{- else if not (or (hasKey $known $part) (has $part $root.Values.plugins)) }}
      {{- fail (printf "unknown %s %q. If a plugin brings it, list it in `plugins`. Built in: %s" $kind $part (keys $known | sortAlpha | join ", ")) }}
    {{- end }}
    {{- if not $root.Values.configUrl }}
      {{- range get $known $part | default list }}
        {{- if not (hasKey ($spec.params | default dict) .) }}
          {{- fail (printf "the %s %s needs params.%s" $part $kind .) }}
        {{- end }}
      {{- end }}
      {{- if and (eq $kind "engine") (not (hasKey $config.sources ($spec.source | default ""))) }}
        {{- fail (printf "target %q needs a `source`, one of: %s" $name (keys $config.sources | sortAlpha | join ", ")) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
