# Starts again the runs that stops have cost, for a whole organisation. Run it without --apply first, and read its log.
# The App needs write access to Actions and read access to Checks. A classic PAT with the scope repo does too.
#   kubectl create secret generic github-app --from-literal=github_app_id=... --from-file=github_app_private_key=...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runner-rerun
spec:
  replicas: 1 # A second starts no run twice, and doubles the calls.
  selector:
    matchLabels: {app: runner-rerun}
  template:
    metadata:
      labels: {app: runner-rerun}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: rerun
          image: registry.example.com/runner-supervisor:0.1.0
          args: [rerun, --workflow, ci.yml, "test-*", --every, 2m, --apply]
          env:
            - {name: RUNNER_ORG, value: my-org}
            - {name: RUNNER_HTTP_ADDR, value: ":8080"}
            - name: GITHUB_APP_ID
              valueFrom:
                secretKeyRef: {name: github-app, key: github_app_id}
            - name: GITHUB_APP_PRIVATE_KEY
              valueFrom:
                secretKeyRef: {name: github-app, key: github_app_private_key}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
