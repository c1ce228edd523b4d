{{- $dashboard := .Values.dashboard | default dict }}
{{- if include "runner-supervisor.switch" (list $dashboard.enabled .Values.monitoring.enabled) }}
{{- $labels := $dashboard.labels | default (dict "grafana_dashboard" "1") }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ print .Release.Name "-dashboard" | quote }}
  namespace: {{ $dashboard.namespace | default .Release.Namespace | quote }}
  labels: {{ merge (dict) $labels (include "runner-supervisor.labels" . | fromYaml) | toJson }}
  {{- with $dashboard.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
data:
  # The sidecar writes every dashboard into one directory, under its key.
  runner-supervisor.json: |
    {{- .Files.Get "dashboard.json" | trim | nindent 4 }}
{{- end }}
