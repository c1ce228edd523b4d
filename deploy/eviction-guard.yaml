# What RUNNER_EVICTION_GUARD=true needs, and enough for RUNNER_TERMINATION_GRACE_PERIOD=pod.
# Apply it in the runners' namespace, and give their pods
#   serviceAccountName: guarded-runner
#   automountServiceAccountToken: true
# Every job can use this account too.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: guarded-runner
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: guarded-runner
rules:
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: guarded-runner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: guarded-runner}
subjects:
  - {kind: ServiceAccount, name: guarded-runner}
---
# RBAC cannot say "its own pod", so the Role alone would let a job change any pod's image.
# This narrows it to the annotations of the pod that the token belongs to (Kubernetes 1.30 or later).
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: guarded-runner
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
spec:
  policyName: guarded-runner
  validationActions: [Deny]
