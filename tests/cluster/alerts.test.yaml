# For `promtool test rules`. Each test lists every alert that fires, so the others are shown to stay quiet.
# The series have one sample a minute, and `_` is a scrape that is missing.
rule_files: [../../deploy/chart/alerts.yaml]
group_eval_order: [runner-supervisor-watch]
tests:
  - name: a healthy fleet, with old losses, saved jobs and troubles that pass
    interval: 1m
    input_series:
      - &watch {series: runner_supervisor_watch_gaps_total, values: 0x120}
      - &relay {series: 'runner_supervisor_relay_pods{job="a",instance="b"}', values: 1x120}
      - {series: 'runner_supervisor_watch_jobs_total{outcome="lost",cause="drained"}', values: 3x120}
      - {series: 'runner_supervisor_watch_jobs_total{outcome="unreported",cause="node_lost"}', values: 2x40 stale _x40 2x39}
      - {series: 'runner_supervisor_watch_jobs_total{outcome="lost",cause="deleted"}', values: 4x80 0x40}
      - {series: 'runner_supervisor_watch_jobs_total{outcome="saved",cause="drained"}', values: 0+1x120}
      - {series: 'runner_supervisor_watch_jobs_total{outcome="finished",cause="none"}', values: 0+9x120}
      - {series: 'runner_supervisor_watch_pods{protected="true"}', values: 5x120}
      - {series: 'runner_supervisor_watch_pods{protected="false"}', values: 0x60 1x60}
      - {series: runner_supervisor_watch_lingering_pods, values: 0x80 1x11 0x29}
      - {series: 'runner_supervisor_watch_connected{resource="pods"}', values: 1x87 0x3 1x30}
      - {series: 'up{job="a",instance="b"}', values: 1x85 0x5 1x30}
      - {series: 'up{job="a",instance="not-a-relay"}', values: 0x120}
      - {series: 'runner_supervisor_blind{source="pod_watch"}', values: 0x87 1x3 0x30}
      - {series: 'runner_supervisor_blind{source="stop_notice"}', values: 0x89 1 0x30}
      - {series: 'runner_supervisor_phase{phase="starting"}', values: 0x85 1x5 0x30}
      - {series: 'runner_supervisor_phase{phase="disconnected"}', values: 0x87 1x3 0x30}
      - {series: runner_supervisor_relaunches_total, values: 0x80 1x40}
      - {series: 'runner_supervisor_deregistrations_total{result="retried"}', values: 0x80 2x40}
      - {series: runner_supervisor_rerun_failures, values: 0x80 1x40}
      - {series: runner_supervisor_rerun_rounds_total, values: 0+1x120}
      - {series: 'runner_supervisor_reruns_total{result="refused"}', values: 1x120}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing", severity=~"info|warning|critical"})', eval_time: 90m, exp_samples: []}

  - name: each kind of trouble
    interval: 1m
    input_series:
      - *watch
      - *relay
      - {series: 'runner_supervisor_watch_jobs_total{outcome="lost",cause="drained"}', values: 0x80 1x40}
      - {series: 'runner_supervisor_watch_jobs_total{outcome="lost",cause="docker_lost"}', values: 0x80 1x40}
      - {series: 'runner_supervisor_watch_jobs_total{outcome="unreported",cause="node_lost"}', values: 0x80 1x40}
      - {series: 'runner_supervisor_watch_jobs_total{outcome="lost",cause="out_of_memory"}', values: 0x80 1x40}
      - {series: 'runner_supervisor_watch_jobs_total{outcome="lost",cause="out_of_disk"}', values: 0x80 1x40}
      - {series: 'runner_supervisor_watch_jobs_total{outcome="finished",cause="drained"}', values: 0x80 1x40}
      - {series: 'runner_supervisor_watch_pods{protected="false"}', values: 1x40 0x5 1x75}
      - {series: runner_supervisor_watch_lingering_pods, values: 1x120}
      - {series: 'runner_supervisor_watch_connected{resource="pods"}', values: 0x120}
      - {series: 'runner_supervisor_relay_pods{job="a",instance="c"}', values: 0x10 stale}
      - {series: 'up{job="a",instance="c"}', values: 1x10 0x110}
      - {series: 'runner_supervisor_blind{source="pod_watch"}', values: 1x120}
      - {series: 'runner_supervisor_blind{source="stop_notice"}', values: 1x120}
      - {series: 'runner_supervisor_blind{source="proc"}', values: 1x120}
      - {series: 'runner_supervisor_phase{phase="starting"}', values: 1x120}
      - {series: 'runner_supervisor_phase{phase="disconnected"}', values: 1x120}
      - {series: runner_supervisor_relaunches_total, values: 0+1x120}
      - {series: 'runner_supervisor_deregistrations_total{result="retried"}', values: 0x80 5 stale}
      - {series: runner_supervisor_rerun_failures, values: 1x120}
      - {series: runner_supervisor_rerun_rounds_total, values: 1x120}
      - {series: 'runner_supervisor_reruns_total{result="refused"}', values: 0x80 1x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="RunnerJobLost"}', value: 2}
          - {labels: '{alertname="RunnerJobUnreported"}', value: 1}
          - {labels: '{alertname="RunnerJobOutOfMemory"}', value: 1}
          - {labels: '{alertname="RunnerJobOutOfDisk"}', value: 1}
          - {labels: '{alertname="RunnerJobFailedInDrain"}', value: 1}
          - {labels: '{alertname="RunnerPodsUnprotected"}', value: 1}
          - {labels: '{alertname="RunnerPodsLingering"}', value: 1}
          - {labels: '{alertname="RunnerWatchDisconnected"}', value: 1}
          - {labels: '{alertname="RunnerRelayDown"}', value: 1}
          - {labels: '{alertname="RunnerRelayCannotWatchPods"}', value: 1}
          - {labels: '{alertname="RunnerNotListening"}', value: 1}
          - {labels: '{alertname="RunnerDisconnected"}', value: 1}
          - {labels: '{alertname="RunnerSupervisorBlind"}', value: 1}
          - {labels: '{alertname="RunnerStopNoticesUnreadable"}', value: 1}
          - {labels: '{alertname="RunnerListenerRelaunching"}', value: 1}
          - {labels: '{alertname="RunnerCannotDeregister"}', value: 1}
          - {labels: '{alertname="RerunFailing"}', value: 1}
          - {labels: '{alertname="RerunStalled"}', value: 1}
          - {labels: '{alertname="RerunGaveUp"}', value: 1}

  - name: watch and the relays go away
    interval: 1m
    input_series:
      - {series: runner_supervisor_watch_gaps_total, values: 0x10 stale}
      - {series: runner_supervisor_relay_pods, values: 0x10 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: []}
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="RunnerWatchAbsent"}', value: 1}
          - {labels: '{alertname="RunnerRelayAbsent"}', value: 1}

  - name: the count is whole, also across a new pod or a restarted container of watch
    interval: 1m
    input_series:
      - {series: 'runner_supervisor_watch_jobs_total{namespace="ci",scale_set="a",outcome="lost",cause="drained",instance="old"}', values: 5x32 6 6 stale}
      - {series: 'runner_supervisor_watch_jobs_total{namespace="ci",scale_set="a",outcome="lost",cause="drained",instance="new"}', values: _x35 2x30}
      - {series: 'runner_supervisor_watch_jobs_total{namespace="ci",scale_set="b",outcome="lost",cause="deleted",instance="same"}', values: 1x32 0 0 1x30}
    alert_rule_test:
      - alertname: RunnerJobLost
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: ci, scale_set: a, outcome: lost, cause: drained, severity: warning}
            exp_annotations: {summary: ci/a lost 3 job(s) in 15 minutes (drained); the log of watch names the runs.}
          - exp_labels: {namespace: ci, scale_set: b, outcome: lost, cause: deleted, severity: warning}
            exp_annotations: {summary: ci/b lost 1 job(s) in 15 minutes (deleted); the log of watch names the runs.}
      - {alertname: RunnerJobLost, eval_time: 55m, exp_alerts: []}
