# Long-lived runners with dind, and no controller. The images are built from docker/.
#   kubectl create secret generic github --from-literal=github_token=...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runner
spec:
  replicas: 2
  selector:
    matchLabels: {app: runner}
  template:
    metadata:
      labels: {app: runner}
    spec:
      terminationGracePeriodSeconds: 3600
      automountServiceAccountToken: false
      initContainers:
        - name: externals # Container jobs mount the runner's node from the daemon's file system.
          image: registry.example.com/supervised-runner:0.1.0
          command: [cp, -r, /home/runner/externals/., /externals]
          volumeMounts:
            - {name: externals, mountPath: /externals}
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
            - {name: DOCKER_ENABLED, value: "true"}
            - {name: RUNNER_HTTP_ADDR, value: ":9478"}
            - name: GITHUB_PAT
              valueFrom:
                secretKeyRef: {name: github, key: github_token}
          ports:
            - {name: metrics, containerPort: 9478}
          readinessProbe: # A rolling update then waits until the new runner listens.
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
          livenessProbe: # Lenient, since a job may starve the container, and a failure stops it.
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            periodSeconds: 30
            failureThreshold: 10
          volumeMounts:
            - {name: run, mountPath: /run} # docker.sock and the supervisor's state dir.
            - {name: work, mountPath: /home/runner/_work}
        - name: dind
          image: registry.example.com/supervised-dind:0.1.0
          # --stay keeps docker up while the runner's container restarts.
          command: [runner-supervisor, sidecar, --stay, --, dockerd-entrypoint.sh]
          args: [dockerd, --host=unix:///run/docker.sock, --group=123]
          lifecycle: # Puts off its SIGKILL until a job that used the whole grace period has been reported.
            preStop:
              exec: {command: [runner-supervisor, sidecar-prestop]}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: run, mountPath: /run}
            - {name: work, mountPath: /home/runner/_work}
            - {name: externals, mountPath: /home/runner/externals}
      volumes:
        - {name: run, emptyDir: {}}
        - {name: work, emptyDir: {}}
        - {name: externals, emptyDir: {}}
