{{- with .Values.sweep }}
{{- if .enabled }}
{{- if not (or .prefixes .labels) }}
{{- fail "sweep needs sweep.prefixes or sweep.labels, to know which runners it may remove" }}
{{- end }}
{{- $args := list (print "--interval=" (include "runner-supervisor.duration" .interval)) }}
{{- range .prefixes }}{{ $args = append $args (print "--prefix=" .) }}{{ end }}
{{- range .labels }}{{ $args = append $args (print "--label=" .) }}{{ end }}
{{- if .delete }}{{ $args = append $args "--delete" }}{{ end }}
{{ include "runner-supervisor.cronJob" (dict "root" $ "command" "sweep" "args" $args) }}
{{- end }}
{{- end }}
