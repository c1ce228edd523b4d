{{- define "runner-supervisor.policy.apiVersion" -}}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" -}}
admissionregistration.k8s.io/v1
{{- else if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy" -}}
admissionregistration.k8s.io/v1beta1
{{- else -}}
{{- fail "policy.enabled needs MutatingAdmissionPolicy, which this cluster does not serve: it is stable in Kubernetes 1.36, and beta and off in 1.34 and 1.35. Pass the scale sets' values through `runner-supervisor inject` instead. `helm template` asks no cluster: give it --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy, or the same with v1beta1" -}}
{{- end -}}
{{- end -}}

{{/*
A policy and its binding, up to the policy's variables. Takes root, name, and label: a requirement of a label selector.
Each policy has one mutation, since Ignore keeps what was done by the mutations before one that fails.
*/}}
{{- define "runner-supervisor.policy" -}}
{{- $namespaces := .root.Values.policy.namespaces | default nil | required "policy.namespaces is empty: list the namespaces of the scale sets" -}}
apiVersion: {{ include "runner-supervisor.policy.apiVersion" .root }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ quote .name }}
  labels: {{- include "runner-supervisor.labels" .root | nindent 4 }}
spec:
  policyName: {{ quote .name }}
---
apiVersion: {{ include "runner-supervisor.policy.apiVersion" .root }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ quote .name }}
  labels: {{- include "runner-supervisor.labels" .root | nindent 4 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson (uniq $namespaces) }}}
    objectSelector:
      matchExpressions:
        - {{ .label }}
        - {key: runner-supervisor/inject, operator: NotIn, values: ["false"]}
{{- end -}}

{{/* A step of the patch that sets a variable. Takes the container's index as CEL, the name, and the value as CEL. */}}
{{- define "runner-supervisor.policy.setVariable" -}}
{{- $names := printf "variables.variableNames[%s]" (index . 0) -}}
{{- $name := squote (index . 1) -}}
{variables.paths[{{ index . 0 }}] + '/env/' + ({{ $name }} in {{ $names }} ? string({{ $names }}.lastIndexOf({{ $name }})) : '-'): dyn({'name': {{ $name }}, 'value': {{ index . 2 }}})}
{{- end -}}

{{/*
The entries of a CEL map that each container from the supervisor's image has. Takes its name, the image as CEL, and its CPU.
Resources of the pod as a whole cover its containers, and the pod is invalid if those ask for more.
The kubelet refuses runAsNonRoot if the container inherits user 0 from the pod.
*/}}
{{- define "runner-supervisor.policy.container" -}}
{{- $amounts := printf "{'cpu': '%s', 'memory': '32Mi'}" (index . 2) -}}
'name': dyn('{{ index . 0 }}'),
'image': dyn({{ index . 1 }}),
?'resources': object.spec.?resources.?requests.hasValue() || object.spec.?resources.?limits.hasValue()
  ? optional.none() : optional.of(dyn({'requests': {{ $amounts }}, 'limits': {{ $amounts }}})),
'securityContext': dyn({
  ?'runAsUser': object.spec.?securityContext.?runAsUser.orValue(1) == 0 ? optional.of(dyn(65532)) : optional.none(),
  'runAsNonRoot': dyn(true), 'readOnlyRootFilesystem': dyn(true), 'allowPrivilegeEscalation': dyn(false),
  'capabilities': dyn({'drop': ['ALL']}), 'seccompProfile': dyn({'type': 'RuntimeDefault'})}),
{{- end -}}
