apiVersion: v1
kind: ConfigMap
metadata:
  name: team-scripts
data:
  # It stays between PID 1 and the runner, and passes no signal on.
  start.sh: |
    #!/bin/bash
    record "wrapper: $* $TEAM_CACHE $TEAM_UMASK"
    /home/runner/run.sh
    record "wrapper: exit $?"
  job-started.sh: |
    record job-started
  job-completed.sh: |
    record job-completed
