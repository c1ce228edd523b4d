{{- define "runner-supervisor.watch.rules" -}}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [actions.github.com], resources: [ephemeralrunners], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [list, watch, create]}
{{- end }}
{{- with .Values.watch }}
{{- if .enabled }}
{{- $rules := include "runner-supervisor.watch.rules" . | fromYamlArray }}
{{- include "runner-supervisor.account" (dict "root" $ "part" "watch" "namespace" $.Release.Namespace "namespaces" .namespaces "rules" $rules) }}
# The Lease says which pod counts while an upgrade has two, and what the old one had seen. A create cannot be narrowed by name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: runner-watch-lease
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "runner-supervisor.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [runner-watch], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: runner-watch-lease
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "runner-supervisor.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: runner-watch-lease}
subjects:
  - {kind: ServiceAccount, name: runner-watch, namespace: {{ quote $.Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runner-watch
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "runner-supervisor.labels" $ | nindent 4 }}
spec:
  replicas: 1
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
            - --lease=runner-watch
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
