# Helm values for ARC's gha-runner-scale-set chart with dind, over the unchanged official images.
# Needs Kubernetes 1.29 or later, where the chart makes dind a native sidecar, which stops after the runner.
githubConfigUrl: https://github.com/my-org
githubConfigSecret: github

containerMode:
  type: dind

template:
  spec:
    terminationGracePeriodSeconds: 3600
    initContainers:
      - name: install-supervisor
        image: registry.example.com/runner-supervisor:0.1.0
        args: [install, /supervisor]
        volumeMounts:
          - {name: supervisor, mountPath: /supervisor}
    containers:
      - name: runner
        image: ghcr.io/actions/actions-runner:latest
        command: [/supervisor/runner-supervisor] # In place of /home/runner/run.sh.
        env:
          - {name: RUNNER_TERMINATION_GRACE_PERIOD, value: "3600"} # The same as terminationGracePeriodSeconds.
        volumeMounts:
          - {name: supervisor, mountPath: /supervisor, readOnly: true}
    volumes:
      - {name: supervisor, emptyDir: {}}
