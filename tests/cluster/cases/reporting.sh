# shellcheck shell=bash disable=SC2016 # Variables in single quotes are the job's.
# Probes, metrics and the closing record, as the kubelet and Prometheus read them.

scrape() { api "/api/v1/namespaces/$NAMESPACE/pods/$POD:9478/proxy/metrics"; }

expect_alerts_to_name_only() { # METRICS_FILE GROUP
    local names name
    names=$(manifest chart/alerts.yaml | jq --arg group "$2" '.groups[] | select(.name == $group)' | grep -o 'runner_supervisor_[a-z_]*')
    for name in $names; do grep -q "^$name" "$1" || fail "an alert names $name, which is not served"; done
}

test_each_alert_fires_for_its_trouble_and_for_no_other() {
    promtool check rules deploy/chart/alerts.yaml
    promtool test rules tests/cluster/alerts.test.yaml
    local name
    for name in $(manifest chart/alerts.yaml | jq --raw-output '.groups[].rules[].alert // empty'); do
        grep -q "alertname=\"$name\"" tests/cluster/alerts.test.yaml || fail "no test has $name fire"
    done
}

test_probes_follow_a_drain_and_prometheus_accepts_the_metrics() {
    start_github
    launch deployment.yaml without_dind
    wait_for "readiness" prints true container "$POD" runner .ready
    start_job true true
    evict
    wait_for "the end of readiness" prints false container "$POD" runner .ready
    scrape >"$TEST_DIR/metrics"
    grep -qxF 'runner_supervisor_phase{phase="draining"} 1' "$TEST_DIR/metrics"
    grep -qxF 'runner_supervisor_github_calls_total{outcome="success"} 1' "$TEST_DIR/metrics"
    promtool check metrics <"$TEST_DIR/metrics"
    expect_alerts_to_name_only "$TEST_DIR/metrics" runner-supervisor
    expect_pod_to_drain
    container "$POD" runner .state.terminated.message | grep 'stopped by prestop.*was deregistered.*finished: succeeded'
}

test_the_closing_record_says_that_a_job_ran_out_of_memory() {
    start_github
    launch job.yaml 'without_dind | runner(.resources.limits.memory = "512Mi")'
    # The kernel's choice must fall on the step, and `tail` keeps a line that never ends.
    queue_job build 'echo 1000 >/proc/$$/oom_score_adj; tail /dev/zero'
    expect_result failed
    wait_until_ended "$POD"
    container "$POD" runner .state.terminated.message | grep 'memory ran out: .*limit 512 MiB, peak 5'
}
