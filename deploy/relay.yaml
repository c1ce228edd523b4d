# Passes each node's spot notice on to its runner pods. Give the runner container, in this order:
#   - name: NODE_IP
#     valueFrom: {fieldRef: {fieldPath: status.hostIP}}
#   - {name: RUNNER_STOP_NOTICE, value: "http://$(NODE_IP):9479"}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: runner-relay
  namespace: kube-system # Elsewhere GKE wants a ResourceQuota for the priority class.
spec:
  selector:
    matchLabels: {app: runner-relay}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 25%}
  template:
    metadata:
      labels: {app: runner-relay}
      annotations:
        cluster-autoscaler.kubernetes.io/enable-ds-eviction: "false"
    spec:
      hostNetwork: true # The node can read its metadata service where its pods cannot.
      priorityClassName: system-node-critical # A node that shuts down stops these last.
      tolerations:
        - operator: Exists # Spot nodes' taints, and Karpenter's: it evicts no pod that tolerates that.
      terminationGracePeriodSeconds: 150 # After SIGTERM it serves the pods that still listen for this long.
      nodeSelector: {kubernetes.io/os: linux} # Narrow this to the nodes of your runners.
      automountServiceAccountToken: false
      containers:
        - name: relay
          image: registry.example.com/runner-supervisor:0.1.0
          args: [relay, --listen, "$(NODE_IP):9479"]
          env:
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            - {name: RUNNER_STOP_NOTICE, value: aws} # Or gcp, or azure.
          ports:
            - {name: http, containerPort: 9479}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe: # Fails while the notices cannot be read, which holds a bad rollout up.
            httpGet: {path: /readyz, port: http}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 32Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
