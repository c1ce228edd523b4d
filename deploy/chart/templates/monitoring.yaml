{{- if .Values.monitoring.enabled }}
{{- $labels := merge (dict) .Values.monitoring.labels (include "runner-supervisor.labels" . | fromYaml) }}
{{- /* The groups of the relay and of watch have an alert for that part's absence. */}}
{{- $groups := list }}
{{- $wanted := dict "runner-supervisor-relay" .Values.relay.enabled "runner-supervisor-watch" (.Values.watch | default dict).enabled }}
{{- range (.Files.Get "alerts.yaml" | fromYaml).groups }}
{{- if or (not (hasKey $wanted .name)) (get $wanted .name) }}{{ $groups = append $groups . }}{{ end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
---
# The relay and rerun, of any release.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels: {app.kubernetes.io/name: runner-supervisor}
    matchExpressions:
      - {key: app, operator: NotIn, values: [runner-watch]}
  podMetricsEndpoints:
    - port: http
---
# Only this release's watch, since one that is scraped twice would count each job twice.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ print .Release.Name "-watch" | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {app: runner-watch}
  podMetricsEndpoints:
    - port: http
      honorLabels: true # Without this, `namespace` would be that of watch itself, and not that of the runners.
---
# Runners' pods share no label, so this takes the port `metrics` of each container that is named `runner`.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ print .Release.Name "-runners" | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  namespaceSelector: {any: true}
  selector: {}
  podMetricsEndpoints:
    - port: metrics
      relabelings:
        - {action: keep, sourceLabels: [__meta_kubernetes_pod_container_name], regex: runner}
{{- end }}
