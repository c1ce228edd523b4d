# KEDA starts one Job for each queued job. dind is the stock image as a native sidecar (Kubernetes 1.29 or later).
#
# KEDA polls GitHub, and a runner that finds the rate limit used up cannot register. All tokens of one user share
# a limit, so KEDA gets a GitHub App of its own, with Actions: read on the repositories below. The runners' token
# needs Self-hosted runners: write on the organisation.
#   kubectl create secret generic github-scaler --from-file=private_key=app.pem
#   kubectl create secret generic github --from-literal=github_token=...
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: github
spec:
  secretTargetRef:
    - {parameter: appKey, name: github-scaler, key: private_key}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata:
  name: runner
spec:
  maxReplicaCount: 10
  # A poll makes two calls for each repository, and one for each unfinished run. At 30 s that is 240 an hour for
  # each repository, of the App's 5,000 or more, unless ETags spare them.
  pollingInterval: 30
  rollout: {strategy: gradual} # By default an edit of this resource deletes its running Jobs.
  triggers:
    - type: github-runner
      metadata:
        owner: my-org
        runnerScope: org
        repos: my-repo,my-other-repo # Without this, every repository of the organisation is polled.
        enableEtags: "true" # An answer that has not changed then costs nothing. It needs KEDA 2.17 or later.
        applicationID: "123456"
        installationID: "12345678"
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
            command: [runner-supervisor]
            lifecycle: # Gets the job reported when the real grace period ends, however short that is.
              preStop:
                exec: {command: [runner-supervisor, prestop, --kubelet]}
            env:
              # Optional. With this copy, a job that outlasts the grace period keeps the results of its steps.
              - {name: RUNNER_TERMINATION_GRACE_PERIOD, value: "3600"}
              # The chart's relay tells the pod its true deadline. Without the relay, remove these three.
              - {name: RUNNER_NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
              - {name: RUNNER_STOP_NOTICE, value: "node:$(RUNNER_NODE_IP)"}
              - {name: RUNNER_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
              - {name: RUNNER_ORG, value: my-org}
              - {name: RUNNER_EPHEMERAL, value: "true"}
              # Ends a runner whose job was cancelled, or went to another, before it came up.
              - {name: RUNNER_IDLE_TIMEOUT, value: 5m}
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
