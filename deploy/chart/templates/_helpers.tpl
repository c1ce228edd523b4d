{{/* The image, quoted. */}}
{{- define "runner-supervisor.image" -}}
{{- $repository := required "image.repository is not set: give the supervisor's image, as in registry.example.com/runner-supervisor" .Values.image.repository -}}
{{- if regexMatch "[:@][^/]*$" $repository -}}
{{- fail (printf "image.repository is %s: give its tag in image.tag" $repository) -}}
{{- end -}}
{{- printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote -}}
{{- end -}}

{{- define "runner-supervisor.labels" -}}
app.kubernetes.io/name: runner-supervisor
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{/* Prints true if a switch is on. Takes its value, and the value that it follows while it is null. */}}
{{- define "runner-supervisor.switch" -}}
{{- if ternary (first .) (last .) (kindIs "bool" (first .)) }}true{{ end -}}
{{- end -}}

{{/* What the spec of each of the chart's pods has. Takes root, and the part's nodeSelector and account if it has them. */}}
{{- define "runner-supervisor.pod" -}}
nodeSelector: {{ merge (dict) (.nodeSelector | default dict) (dict "kubernetes.io/os" "linux") | toJson }}
automountServiceAccountToken: {{ not (empty .account) }}
{{- with .account }}
serviceAccountName: {{ . }}
{{- end }}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* What each container of those pods has. The image's user is not root. */}}
{{- define "runner-supervisor.container" -}}
image: {{ include "runner-supervisor.image" . }}
securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end -}}
