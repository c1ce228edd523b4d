# Prometheus rules, as a plain rule file. With monitoring.enabled the chart makes a PrometheusRule of them.
# Scrape watch with honor_labels, and leave out the group of a part that you do not run.
groups:
  # A runner's pod is gone moments after its job, so only watch can tell Prometheus how a job ended.
  - name: runner-supervisor-watch
    rules:
      # increase() extrapolates, and misses what a new pod of watch has counted before its first scrape. This is the
      # difference from the last earlier sample, or the whole count if the series is new or has been reset.
      - record: runner_supervisor:watch_jobs:increase15m
        expr: |-
          sum by (namespace, scale_set, outcome, cause) (
            (
              last_over_time(runner_supervisor_watch_jobs_total[15m])
              - last_over_time(runner_supervisor_watch_jobs_total[6h] offset 15m) >= 0
              unless resets(runner_supervisor_watch_jobs_total[15m]) > 0
            )
            or last_over_time(runner_supervisor_watch_jobs_total[15m])
          )
      - alert: RunnerJobLost
        expr: runner_supervisor:watch_jobs:increase15m{outcome="lost", cause!~"out_of_memory|out_of_disk"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.scale_set }} lost {{ $value }} job(s) in 15 minutes ({{ $labels.cause }}); the log of watch names the runs."
      - alert: RunnerJobUnreported
        expr: runner_supervisor:watch_jobs:increase15m{outcome="unreported"} > 0
        labels: {severity: warning}
        annotations:
          summary: "GitHub was not told of {{ $value }} lost job(s) of {{ $labels.namespace }}/{{ $labels.scale_set }} ({{ $labels.cause }}), and shows them as running until it gives up."
      - alert: RunnerJobOutOfMemory
        expr: runner_supervisor:watch_jobs:increase15m{cause="out_of_memory"} > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} job(s) of {{ $labels.namespace }}/{{ $labels.scale_set }} ran out of memory; raise the limit, or have them use less."
      - alert: RunnerJobOutOfDisk
        expr: runner_supervisor:watch_jobs:increase15m{cause="out_of_disk"} > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} job(s) of {{ $labels.namespace }}/{{ $labels.scale_set }} passed a limit on storage or filled a volume; give them more, or have them write less."
      - alert: RunnerJobFailedInDrain
        expr: runner_supervisor:watch_jobs:increase15m{outcome="finished", cause!="none"} > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} job(s) of {{ $labels.namespace }}/{{ $labels.scale_set }} failed while the pod was stopping; check that its sidecars outlive a job."
      - alert: RunnerPodsUnprotected # Each pod is short-lived, so this asks whether the scale set keeps having some.
        expr: max by (namespace, scale_set) (max_over_time(runner_supervisor_watch_pods{protected="false"}[10m])) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.scale_set }} has runners without the supervisor; `runner-supervisor inject --check` names them."
      - alert: RunnerPodsLingering
        expr: max by (namespace, scale_set) (runner_supervisor_watch_lingering_pods) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Pods of {{ $labels.namespace }}/{{ $labels.scale_set }} stay after their runner has ended; look for a sidecar that ignores SIGTERM, or a finalizer."
      - alert: RunnerWatchDisconnected
        expr: min by (resource) (runner_supervisor_watch_connected) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "watch cannot follow {{ $labels.resource }}, so jobs may go uncounted; its log gives the cause."
      - alert: RunnerWatchAbsent
        expr: absent(runner_supervisor_watch_gaps_total)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Prometheus does not reach watch, so no lost job raises an alert; check the Deployment runner-watch and its PodMonitor.
  - name: runner-supervisor-relay
    rules:
      - alert: RunnerRelayAbsent
        expr: absent(runner_supervisor_relay_pods)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Prometheus reaches no relay. If none runs, each stop on AWS or Azure cuts its job short; check the DaemonSet runner-relay.
      - alert: RunnerRelayDown # A node that has gone is no longer a target, and so has no `up`.
        expr: up == 0 and on (job, instance) last_over_time(runner_supervisor_relay_pods[1d])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The relay at {{ $labels.instance }} does not answer, so that node's pods do not learn their deadlines."
      - alert: RunnerRelayCannotWatchPods
        expr: runner_supervisor_blind{source="pod_watch"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The relay at {{ $labels.instance }} cannot tell pods of their deletion; its log gives the cause."
  - name: runner-supervisor # Of runners that serve metrics, and of states that last long enough to be scraped.
    rules:
      - alert: RunnerNotListening
        expr: runner_supervisor_phase{phase="starting"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not begun to listen for jobs; see its log."
      - alert: RunnerDisconnected
        expr: runner_supervisor_phase{phase="disconnected"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach GitHub, and takes no jobs; see its log."
      - alert: RunnerSupervisorBlind
        expr: runner_supervisor_blind{source!~"stop_notice|pod_watch"} == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lost its {{ $labels.source }}; its log gives the consequence and the remedy."
      - alert: RunnerStopNoticesUnreadable # Of a runner's pod or a relay.
        expr: runner_supervisor_blind{source="stop_notice"} == 1
        for: 1m # Longer than a relay takes to restart.
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} would not hear that its machine goes away; its log gives the cause."
      - alert: RunnerListenerRelaunching
        expr: increase(runner_supervisor_relaunches_total[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: The Listener on {{ $labels.instance }} keeps exiting.
      - alert: RunnerCannotDeregister
        expr: max_over_time(runner_supervisor_deregistrations_total{result="retried"}[15m]) > 4
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} may leave its runner registered."
  - name: runner-supervisor-rerun # Of `rerun --every`.
    rules:
      - alert: RerunFailing
        expr: runner_supervisor_rerun_failures > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Lost jobs of some repositories do not run again; the log of {{ $labels.instance }} gives the cause.
      - alert: RerunStalled
        expr: changes(runner_supervisor_rerun_rounds_total[1h]) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} ends no round; its log says whether a rate limit holds it up."
      - alert: RerunGaveUp
        expr: >-
          increase(runner_supervisor_reruns_skipped_total{reason=~"attempt_limit|lost_twice|hourly_limit"}[1h]) > 0
          or increase(runner_supervisor_reruns_total{result="refused"}[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: A lost run has met one of rerun's limits, or GitHub has refused it; {{ $labels.instance }} prints which.
