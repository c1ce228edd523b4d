# Prometheus rules, as a plain rule file. With monitoring.enabled the chart makes a PrometheusRule of them.
# A pod exits moments after its stop, so a scrape can miss what it counts last: use the event hook to see every abort.
groups:
  - name: runner-supervisor
    rules:
      - alert: RunnerNotListening
        expr: runner_supervisor_phase{phase="starting"} == 1
        for: 10m
        annotations:
          summary: "{{ $labels.instance }} has not begun to listen for jobs; see its log."
      - alert: RunnerDisconnected
        expr: runner_supervisor_phase{phase="disconnected"} == 1
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} cannot reach GitHub, and takes no jobs; see its log."
      - alert: RunnerSupervisorBlind
        expr: runner_supervisor_blind{source!="stop_notice"} == 1
        annotations:
          summary: "{{ $labels.instance }} has lost its {{ $labels.source }}; its status gives the consequence and the remedy."
      - alert: RunnerStopNoticesUnreadable # Of a runner's pod or a relay.
        expr: runner_supervisor_blind{source="stop_notice"} == 1
        for: 1m # Longer than a relay takes to restart.
        annotations:
          summary: "{{ $labels.instance }} would not hear that its machine goes away; its log gives the cause."
      - alert: RunnerJobOutOfTime
        expr: max_over_time(runner_supervisor_phase{phase=~"cleanup|aborting"}[15m]) == 1
        annotations:
          summary: A job on {{ $labels.instance }} outlasted its pod's stop; raise the grace period.
      - alert: RunnerJobFailedInDrain
        expr: increase(runner_supervisor_jobs_failed_in_drain_total[15m]) > 0
        annotations:
          summary: A job on {{ $labels.instance }} failed while its pod was stopping; check that its sidecars outlive it.
      - alert: RunnerJobOutOfMemory
        expr: increase(runner_supervisor_job_oom_kills_total[15m]) > 0
        annotations:
          summary: A job on {{ $labels.instance }} ran out of memory.
      - alert: RunnerListenerRelaunching
        expr: increase(runner_supervisor_relaunches_total[30m]) > 2
        annotations:
          summary: The Listener on {{ $labels.instance }} keeps exiting.
      - alert: RunnerCannotDeregister
        expr: max_over_time(runner_supervisor_deregistrations_total{result="retried"}[15m]) > 4
        annotations:
          summary: "{{ $labels.instance }} may leave its runner registered."
  - name: runner-supervisor-rerun # Of `rerun --every`.
    rules:
      - alert: RerunFailing
        expr: runner_supervisor_rerun_failures > 0
        for: 30m
        annotations:
          summary: Lost jobs of some repositories do not run again; the log of {{ $labels.instance }} gives the cause.
      - alert: RerunStalled
        expr: changes(runner_supervisor_rerun_rounds_total[1h]) == 0
        for: 30m
        annotations:
          summary: "{{ $labels.instance }} ends no round; its log says whether a rate limit holds it up."
      - alert: RerunGaveUp
        expr: >-
          increase(runner_supervisor_reruns_skipped_total{reason="attempt_limit"}[1h]) > 0
          or increase(runner_supervisor_reruns_total{result="refused"}[1h]) > 0
        annotations:
          summary: A lost run has had its last attempt, or GitHub has refused it; {{ $labels.instance }} prints which.
