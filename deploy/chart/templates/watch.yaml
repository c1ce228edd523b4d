{{- define "runner-supervisor.watch.rules" -}}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [actions.github.com], resources: [ephemeralrunners], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- end }}
{{- with .Values.watch }}
{{- if .enabled }}
{{- $rules := include "runner-supervisor.watch.rules" . | fromYamlArray }}
{{- include "runner-supervisor.account" (dict "root" $ "part" "watch" "namespace" $.Release.Namespace "namespaces" .namespaces "rules" $rules) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runner-watch
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "runner-supervisor.labels" $ | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate} # Two at once would each count the same jobs.
  selector:
    matchLabels: {app: runner-watch}
  template:
    metadata:
      labels:
        app: runner-watch
        {{- include "runner-supervisor.labels" $ | nindent 8 }}
    spec:
      {{- include "runner-supervisor.pod" (dict "root" $ "account" "runner-watch" "nodeSelector" .nodeSelector) | nindent 6 }}
      {{- with .tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      containers:
        - name: watch
          {{- include "runner-supervisor.container" $ | nindent 10 }}
          args:
            - watch
            {{- range .namespaces | default list | uniq }}
            - --namespace={{ . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 9478}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          {{- with .resources }}
          resources: {{ toJson . }}
          {{- end }}
{{- end }}
{{- end }}
