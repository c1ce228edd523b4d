{{/*
The service account runner-PART, and its rights. Takes root, part, namespace, rules, and namespaces if the rights are
only for those. The names do not have the release's in them, so that a second release cannot install the part again.
*/}}
{{- define "runner-supervisor.account" }}
{{- $name := print "runner-" .part }}
{{- $labels := include "runner-supervisor.labels" .root }}
{{- range $scope := .namespaces | default (list "") | uniq }}
{{- $kind := empty $scope | ternary "ClusterRole" "Role" }}
{{- $owner := lookup "rbac.authorization.k8s.io/v1" $kind $scope $name | dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" }}
{{- if and $owner (ne $owner $.root.Release.Namespace) }}
{{- fail (printf "the release in the namespace %s has %s already, and a cluster needs only one: set relay.enabled and watch.enabled to false in this release" $owner $name) }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $scope }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- $labels | nindent 4 }}
rules: {{- toYaml $.rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with $scope }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.namespace }}}
---
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .namespace }}
  labels: {{- $labels | nindent 4 }}
---
{{- end }}
