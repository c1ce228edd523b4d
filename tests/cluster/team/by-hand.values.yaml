# Values that add the supervisor by hand, as the first releases described. They must go on working.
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
        command: [/supervisor/runner-supervisor]
        lifecycle:
          preStop:
            exec: {command: [/supervisor/runner-supervisor, prestop, --kubelet]}
        env:
          - {name: RUNNER_TERMINATION_GRACE_PERIOD, value: "3600"}
        volumeMounts:
          - {name: supervisor, mountPath: /supervisor, readOnly: true}
    volumes:
      - {name: supervisor, emptyDir: {}}
