# Removes runners that dead nodes left offline. Run it without --delete first, and read its log.
#   kubectl create secret generic github --from-literal=github_token=...
apiVersion: batch/v1
kind: CronJob
metadata:
  name: runner-sweep
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0 # The next run tries again.
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: sweep
              image: registry.example.com/runner-supervisor:0.1.0
              args: [sweep, --prefix, runner-, --interval, 5m, --delete]
              env:
                - {name: RUNNER_ORG, value: my-org}
                - name: GITHUB_PAT
                  valueFrom:
                    secretKeyRef: {name: github, key: github_token}
              securityContext:
                runAsNonRoot: true
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
