{{- if .Values.accounts.enabled }}
{{- if not .Values.accounts.namespaces }}
{{- fail "accounts.namespaces is empty: list the namespaces of the runners" }}
{{- end }}
{{- range uniq .Values.accounts.namespaces }}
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
  - {kind: ServiceAccount, name: guarded-runner, namespace: {{ quote . }}}
---
{{- end }}
# RBAC cannot say "its own pod", so the Role alone would let a job change any pod's image.
# This narrows it to the annotations of the pod that the token belongs to (Kubernetes 1.30 or later).
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: guarded-runner
  labels: {{- include "runner-supervisor.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: from-a-guarded-runner
      expression: request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':guarded-runner'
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
  name: guarded-runner
  labels: {{- include "runner-supervisor.labels" . | nindent 4 }}
spec:
  policyName: guarded-runner
  validationActions: [Deny]
{{- end }}
