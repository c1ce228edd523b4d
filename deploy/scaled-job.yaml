# KEDA starts one Job for each queued job. dind is the stock image as a native sidecar (Kubernetes 1.29 or later).
#   kubectl create secret generic github --from-literal=github_token=...
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: github
spec:
  secretTargetRef:
    - {parameter: personalAccessToken, name: github, key: github_token}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata:
  name: runner
spec:
  maxReplicaCount: 10
  rollout: {strategy: gradual} # By default an edit of this resource deletes its running Jobs.
  triggers:
    - type: github-runner
      metadata: {owner: my-org, runnerScope: org}
      authenticationRef: {name: github}
  jobTargetRef:
    backoffLimit: 0
    template:
      spec:
        restartPolicy: Never
        terminationGracePeriodSeconds: 3600
        automountServiceAccountToken: false
        initContainers:
          - name: externals # Container jobs mount the runner's node from the daemon's file system.
            image: registry.example.com/supervised-runner:0.1.0
            command: [cp, -r, /home/runner/externals/., /externals]
            volumeMounts:
              - {name: externals, mountPath: /externals}
          - name: dind
            image: docker:dind
            restartPolicy: Always
            args: [dockerd, --host=unix:///run/docker.sock, --group=123]
            securityContext: {privileged: true}
            volumeMounts:
              - {name: run, mountPath: /run}
              - {name: work, mountPath: /home/runner/_work}
              - {name: externals, mountPath: /home/runner/externals}
        containers:
          - name: runner
            image: registry.example.com/supervised-runner:0.1.0
            lifecycle: # Gets the job reported when the real grace period ends, however short that is.
              preStop:
                exec: {command: [runner-supervisor, prestop, --kubelet]}
            env:
              # Optional. With this copy, a job that outlasts the grace period keeps the results of its steps.
              - {name: RUNNER_TERMINATION_GRACE_PERIOD, value: "3600"}
              - {name: RUNNER_ORG, value: my-org}
              - {name: RUNNER_EPHEMERAL, value: "true"}
              - {name: DOCKER_ENABLED, value: "true"}
              - name: GITHUB_PAT
                valueFrom:
                  secretKeyRef: {name: github, key: github_token}
            volumeMounts:
              - {name: run, mountPath: /run}
              - {name: work, mountPath: /home/runner/_work}
        volumes:
          - {name: run, emptyDir: {}}
          - {name: work, emptyDir: {}}
          - {name: externals, emptyDir: {}}
