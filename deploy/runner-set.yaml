# Legacy ARC. The image is built from docker/legacy-runner.Dockerfile.
apiVersion: actions.summerwind.dev/v1alpha1
kind: RunnerSet
metadata:
  name: runner
spec:
  replicas: 2
  organization: my-org
  serviceName: runner
  selector:
    matchLabels: {app: runner}
  template:
    metadata:
      labels: {app: runner}
    spec:
      terminationGracePeriodSeconds: 3600
      containers:
        - name: runner
          image: registry.example.com/supervised-legacy-runner:0.1.0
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
        - name: docker
          env:
            # The grace period, in bare seconds: ARC's hook on this container gives up after it.
            - {name: RUNNER_GRACEFUL_STOP_TIMEOUT, value: "3600"}
