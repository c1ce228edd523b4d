# One pass of `rerun` at a time. Each pays for all its calls, so for a large organisation use rerun.yaml.
# Run it without --apply first, and read its log. The token is a classic one with the scope repo.
#   kubectl create secret generic github --from-literal=github_token=...
apiVersion: batch/v1
kind: CronJob
metadata:
  name: runner-rerun
spec:
  schedule: "*/10 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0 # The next pass tries again.
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: rerun
              image: registry.example.com/runner-supervisor:0.1.0
              args: [rerun, --workflow, ci.yml, "test-*", --apply]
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
