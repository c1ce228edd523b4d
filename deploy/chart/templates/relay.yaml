{{- if .Values.relay.enabled }}
{{- $namespace := .Values.relay.namespace }}
{{- range .Values.image.pullSecrets }}
{{- if and (lookup "v1" "Secret" $.Release.Namespace .) (not (lookup "v1" "Secret" $namespace .)) }}
{{- fail (printf "the relay could not pull its image, since the Secret %s of image.pullSecrets is not in its namespace: copy it to %s, or set relay.namespace to %s" . $namespace $.Release.Namespace) }}
{{- end }}
{{- end }}
{{- /* RBAC cannot narrow a list to one node's pods. The kubelet says why it evicts a pod in an Event. */}}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "pods" "events") "verbs" (list "list" "watch")) }}
{{- include "runner-supervisor.account" (dict "root" . "part" "relay" "namespace" $namespace "rules" $rules) }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: runner-relay
  namespace: {{ quote $namespace }}
  labels: {{- include "runner-supervisor.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {app: runner-relay}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 25%}
  template:
    metadata:
      labels:
        app: runner-relay
        {{- include "runner-supervisor.labels" . | nindent 8 }}
      annotations:
        cluster-autoscaler.kubernetes.io/enable-ds-eviction: "false"
    spec:
      hostNetwork: true # The node can read its metadata service where its pods cannot.
      priorityClassName: system-node-critical # A node that shuts down stops these last.
      tolerations:
        - operator: Exists # Spot nodes' taints, and Karpenter's: it evicts no pod that tolerates that.
      terminationGracePeriodSeconds: 150 # After SIGTERM it serves the pods that still listen for this long.
      affinity: # These nodes run no DaemonSet, so a pod for one would stay Pending and hold a rollout up.
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
                  - {key: type, operator: NotIn, values: [virtual-kubelet]}
      {{- include "runner-supervisor.pod" (dict "root" . "account" "runner-relay" "nodeSelector" .Values.relay.nodeSelector) | nindent 6 }}
      {{- if .Values.relay.singleProcessOOMKill }}
      volumes: # The name of the pods' own branch differs from node to node.
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
      {{- end }}
      containers:
        - name: relay
          {{- if .Values.relay.singleProcessOOMKill }}
          {{- /* Root owns each cgroup's files, so it needs no capability to write them. */}}
          {{- mustMergeOverwrite (include "runner-supervisor.container" . | fromYaml) (dict "securityContext" (dict "runAsUser" 0 "runAsNonRoot" false)) | toYaml | nindent 10 }}
          args: [relay, --listen, "$(NODE_IP):9479", --pods, "$(NODE_NAME)", --single-process-oom-kill, /node/cgroup]
          volumeMounts:
            - {name: cgroup, mountPath: /node/cgroup}
          {{- else }}
          {{- include "runner-supervisor.container" . | nindent 10 }}
          args: [relay, --listen, "$(NODE_IP):9479", --pods, "$(NODE_NAME)"]
          {{- end }}
          env:
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: RUNNER_STOP_NOTICE
              value: {{ kindIs "bool" .Values.relay.notice | ternary "off" (.Values.relay.notice | default "auto") | quote }}
            {{- range .Values.relay.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 9479}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe: # Fails while the notices cannot be read, which holds a bad rollout up.
            httpGet: {path: /readyz, port: http}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
{{- end }}
