{{/* The pods of sweep and rerun. */}}

{{/* Users' text as an argument. The kubelet would expand $(NAME) in it, and turns $$ into $. */}}
{{- define "runner-supervisor.argument" -}}
{{- replace "$" "$$" . | quote -}}
{{- end -}}

{{/* Helm reads a number in a values file as a float, which may print with an exponent. */}}
{{- define "runner-supervisor.duration" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ int . }}{{ end -}}
{{- end -}}

{{/* A pod's spec. Takes root, command (sweep or rerun), args, and port if it serves HTTP. */}}
{{- define "runner-supervisor.githubPod" -}}
{{- $github := .root.Values.github -}}
{{- if eq (empty $github.tokenSecret) (empty $github.appSecret) -}}
{{- fail (printf "%s needs either github.tokenSecret or github.appSecret: the name of a Secret with the credential" .command) -}}
{{- end -}}
{{ include "runner-supervisor.pod" (dict "root" .root) }}
containers:
  - name: {{ .command }}
    {{- include "runner-supervisor.container" .root | nindent 4 }}
    args:
      - {{ .command }}
      {{- range .args }}
      - {{ include "runner-supervisor.argument" . }}
      {{- end }}
    env:
      - name: GITHUB_URL
        value: {{ required (printf "%s needs github.url, as in https://github.com/my-org" .command) $github.url | quote }}
      {{- with $github.tokenSecret }}
      - name: GITHUB_PAT
        valueFrom:
          secretKeyRef: {name: {{ quote . }}, key: github_token}
      {{- end }}
      {{- with $github.appSecret }}
      - name: GITHUB_APP_ID
        valueFrom:
          secretKeyRef: {name: {{ quote . }}, key: github_app_id}
      - name: GITHUB_APP_PRIVATE_KEY
        valueFrom:
          secretKeyRef: {name: {{ quote . }}, key: github_app_private_key}
      {{- end }}
      {{- if $github.caConfigMap }}
      - {name: SSL_CERT_DIR, value: /certificates}
      {{- end }}
      {{- with .port }}
      - {name: RUNNER_HTTP_ADDR, value: ":{{ . }}"}
      {{- end }}
      {{- range $github.env }}
      - {{ toJson . }}
      {{- end }}
    resources: {{ toJson (get .root.Values .command).resources }}
    {{- with .port }}
    ports:
      - {name: http, containerPort: {{ . }}}
    livenessProbe:
      httpGet: {path: /healthz, port: http}
    readinessProbe:
      httpGet: {path: /readyz, port: http}
    {{- end }}
{{- with $github.caConfigMap }}
    volumeMounts:
      - {name: certificates, mountPath: /certificates, readOnly: true}
volumes:
  - name: certificates
    configMap: {name: {{ quote . }}}
{{- end }}
{{- end -}}

{{/* Takes root, command and args, as above. */}}
{{- define "runner-supervisor.cronJob" -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: runner-{{ .command }}
  namespace: {{ quote .root.Release.Namespace }}
  labels: {{- include "runner-supervisor.labels" .root | nindent 4 }}
spec:
  schedule: {{ quote (get .root.Values .command).schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0 # The next run tries again.
      template:
        spec:
          restartPolicy: Never
          {{- include "runner-supervisor.githubPod" . | nindent 10 }}
{{- end -}}
