{{- if .Values.accounts.enabled }}
{{- if not .Values.accounts.namespaces }}
{{- fail "accounts.namespaces is empty: list the namespaces of the runners" }}
{{- end }}
{{- $names := without (uniq (default list .Values.accounts.names)) "guarded-runner" }}
{{- range $namespace := uniq .Values.accounts.namespaces }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: guarded-runner
  namespace: {{ quote . }}
  labels: {{- include "runner-supervisor.labels" $ | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: guarded-runner
  namespace: {{ quote . }}
  labels: {{- include "runner-supervisor.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: guarded-runner
  namespace: {{ quote . }}
  labels: {{- include "runner-supervisor.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: guarded-runner}
subjects:
  {{- range prepend $names "guarded-runner" }}
  - {kind: ServiceAccount, name: {{ quote . }}, namespace: {{ quote $namespace }}}
  {{- end }}
---
{{- end }}
{{- /* Each policy's name, and the users that it narrows. A runner's own account is narrowed only where it was given the Role. */}}
{{- $user := "request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':" }}
{{- $policies := dict "guarded-runner" (print $user "guarded-runner'") }}
{{- if $names }}
{{- $listed := printf "request.namespace in %s && %s.exists(name, %s' + name)" (toJson .Values.accounts.namespaces) (toJson $names) $user }}
{{- $_ := set $policies (print .Release.Name "-accounts") $listed }}
{{- end }}
{{- range $policy, $users := $policies }}
# RBAC cannot say "its own pod", so the Role alone would let a job change any pod's image.
# This narrows it to the annotations of the pod that the token belongs to (Kubernetes 1.30 or later).
# It sees only updates, so the container hooks can still create and delete a job's pods, and run its steps.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $policy }}
  labels: {{- include "runner-supervisor.labels" $ | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: from-a-guarded-runner
      expression: {{ quote $users }}
  validations:
    - message: a runner may only annotate its own pod
      expression: >-
        request.userInfo.extra['authentication.kubernetes.io/pod-name'] == [request.name]
        && object.spec == oldObject.spec
        && object.metadata.?labels == oldObject.metadata.?labels
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $policy }}
  labels: {{- include "runner-supervisor.labels" $ | nindent 4 }}
spec:
  policyName: {{ quote $policy }}
  validationActions: [Deny]
---
{{- end }}
{{- end }}
