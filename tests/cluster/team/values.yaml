# A team's values for ARC's gha-runner-scale-set chart, which know nothing of the supervisor.
# Each part of theirs writes a line to a journal, and their sidecar makes that its termination message.
template:
  metadata:
    labels: {team: payments}
    annotations: {example.com/scrape: "true"}
  spec:
    initContainers:
      - name: prepare
        image: cluster.test/team-runner:test
        command: [record, init container]
        volumeMounts:
          - &journal {name: journal, mountPath: /var/log/team}
      - name: ship-journal
        image: cluster.test/team-runner:test
        restartPolicy: Always
        command:
          - sh
          - -c
          - |
            trap 'cat /var/log/team/journal >/dev/termination-log; exit 0' TERM
            sleep 1d & wait
        volumeMounts: [*journal]
    containers:
      - name: runner
        image: cluster.test/team-runner:test
        command: [/etc/team/start.sh]
        args: [--pool, two words]
        env:
          - {name: TEAM_CACHE, value: "on"}
          - {name: TEAM_UMASK, value: "0027"}
          - {name: ACTIONS_RUNNER_HOOK_JOB_STARTED, value: /etc/team/job-started.sh}
          - {name: ACTIONS_RUNNER_HOOK_JOB_COMPLETED, value: /etc/team/job-completed.sh}
        lifecycle:
          preStop:
            exec:
              command: [sh, -c, 'record "preStop: $0"', it's theirs]
        volumeMounts:
          - *journal
          - {name: scripts, mountPath: /etc/team, readOnly: true}
    volumes:
      - {name: journal, emptyDir: {}}
      - name: scripts
        configMap: {name: team-scripts, defaultMode: 0755}
