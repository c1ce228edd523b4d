{{- with .Values.rerun }}
{{- if .enabled }}
{{- if not .workflows }}
{{- fail "rerun.workflows is empty: list the files of the workflows that are safe to repeat, as in [ci.yml, \"test-*\"]" }}
{{- end }}
{{- $args := list (print "--max-attempts=" (int .maxAttempts)) }}
{{- range .workflows }}{{ $args = append $args (print "--workflow=" .) }}{{ end }}
{{- range .repositories }}{{ $args = append $args (print "--repo=" .) }}{{ end }}
{{- range .events }}{{ $args = append $args (print "--event=" .) }}{{ end }}
{{- range .ignoreJobs }}{{ $args = append $args (print "--ignore-job=" .) }}{{ end }}
{{- with .maxAge }}{{ $args = append $args (print "--max-age=" (include "runner-supervisor.duration" .)) }}{{ end }}
{{- with .maxPerHour }}{{ $args = append $args (print "--max-per-hour=" (int .)) }}{{ end }}
{{- if .apply }}{{ $args = append $args "--apply" }}{{ end }}
{{- if .schedule }}
{{ include "runner-supervisor.cronJob" (dict "root" $ "command" "rerun" "args" $args) }}
{{- else }}
{{- $args = append $args (print "--every=" (include "runner-supervisor.duration" .every)) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runner-rerun
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "runner-supervisor.labels" $ | nindent 4 }}
spec:
  replicas: 1 # A second starts no run twice, and doubles the calls.
  selector:
    matchLabels: {app: runner-rerun}
  template:
    metadata:
      labels:
        app: runner-rerun
        {{- include "runner-supervisor.labels" $ | nindent 8 }}
    spec:
      {{- include "runner-supervisor.githubPod" (dict "root" $ "command" "rerun" "args" $args "port" 9478) | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
