# Legacy ARC. The image is built from docker/legacy-runner.Dockerfile.
apiVersion: actions.summerwind.dev/v1alpha1
kind: RunnerDeployment
metadata:
  name: runner
spec:
  replicas: 2
  template:
    spec:
      organization: my-org
      image: registry.example.com/supervised-legacy-runner:0.1.0
      terminationGracePeriodSeconds: 3600
      env:
        - {name: RUNNER_TERMINATION_GRACE_PERIOD, value: "3600"} # The same as terminationGracePeriodSeconds.
      dockerEnv:
        # The same again, in bare seconds: ARC's hook on the docker container gives up after this.
        - {name: RUNNER_GRACEFUL_STOP_TIMEOUT, value: "3600"}
