{{- if .Values.relay.enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: runner-relay
  namespace: {{ quote .Values.relay.namespace }}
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
      nodeSelector: {{ toJson .Values.relay.nodeSelector }}
      {{- include "runner-supervisor.pod" . | nindent 6 }}
      containers:
        - name: relay
          {{- include "runner-supervisor.container" . | nindent 10 }}
          args: [relay, --listen, "$(NODE_IP):9479"]
          env:
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            - name: RUNNER_STOP_NOTICE
              value: {{ required "relay.notice is not set: name the cloud, as aws, gcp or azure" .Values.relay.notice | quote }}
          ports:
            - {name: http, containerPort: 9479}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe: # Fails while the notices cannot be read, which holds a bad rollout up.
            httpGet: {path: /readyz, port: http}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 32Mi}
{{- end }}
