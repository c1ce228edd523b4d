# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's, or a container's.
# The ways in which Kubernetes stops a pod in mid-job.

test_eviction_drains_the_job() {
    start_github
    launch deployment.yaml
    start_docker_job
    evict
    expect_pod_to_drain
}

test_control_eviction_without_the_supervisor_loses_the_job() {
    start_github
    launch deployment.yaml 'stock_dind | without_hook | runner(.image = "actions-runner" | set_env("TOKEN"; $token) | .command = [
        "bash", "-c", "until docker ps; do sleep 1; done
            ./config.sh --unattended --url $GITHUB_URL/my-org --name $HOSTNAME --token $TOKEN && exec ./run.sh"])' \
        --arg token "$(registration_token)"
    start_docker_job
    evict
    wait_until_ended "$POD"
    let_job_go_on
    expect true verdict '.jobs[0].outcome | IN("failed", "stranded")'
    expect true verdict "any(.left_registered[]; . == \"$POD\")"
}

test_kubectl_delete_drains_the_job() {
    start_github
    launch deployment.yaml
    start_docker_job
    kube delete pod "$POD" --wait=false
    expect_pod_to_drain
}

test_a_rolling_update_drains_the_job_and_the_new_pod_takes_the_next() {
    start_github
    launch deployment.yaml
    start_docker_job
    kube set env deployment/runner --containers runner RUNNER_LABELS=updated
    wait_for "the drain" grep -q draining "$RUNNER_LOG"
    queue_job next "[ \$(hostname) != $POD ]"
    expect_result succeeded next
    expect_pod_to_drain
}

test_a_job_that_will_not_end_is_reported_with_no_hook_and_no_setting() {
    start_github
    launch job.yaml 'del(.terminationGracePeriodSeconds) | without_copy | without_hook'
    expect 30 pod "$POD" .spec.terminationGracePeriodSeconds
    queue_job build "trap '' INT TERM; touch /tmp/started; while :; do sleep 1 || :; done"
    wait_for "the step" kube exec "$POD" --container runner -- test -e /tmp/started
    evict
    wait_until_ended "$POD"
    expect_ended_by_the_stop
    expect 0 exit_code "$POD" runner # SIGKILL would make it 137.
    expect_nothing_registered
}

# A hook fails if PID 1 exits before it does. A busy loop under a CPU limit stretches that moment.
test_30_stops_by_prestop_under_a_cpu_limit_fail_no_hook() {
    local limit=100m
    [ -z "${RIG_RUNNER_DIR:-}" ] || limit=300m # .NET would take minutes to start.
    start_github
    manifest deployment.yaml | apply 'without_dind | runner(
        .command = ["sh", "-c", "(until [ -e /tmp/spin ]; do sleep 1; done; while :; do :; done) &
            exec runner-supervisor 2>/dev/termination-log"]
        | .resources.limits.cpu = $limit
        | .lifecycle.preStop.exec.command = ["sh", "-c", "touch /tmp/spin; sleep 2; exec runner-supervisor prestop --kubelet"])' \
        --arg limit "$limit"
    for _ in 1 2 3; do
        kube scale deployment runner --replicas 10
        wait_until_listening 10
        stop_deployment
    done
    expect 30 pods 'map(.status.containerStatuses[].state.terminated
        | select(.exitCode == 0 and (.message | contains("stopped by prestop")))) | length'
    expect_nothing_registered

    # The control. The kubelet sends events in order, so once this one is there, any earlier one is too.
    manifest deployment.yaml .spec.template.spec | as_pod |
        apply 'without_dind | runner(.lifecycle.preStop.exec.command = ["false"])'
    wait_until_listening 1
    kube delete pod runner --wait=false
    wait_for "the control's failed hook" eval 'pods_with_a_failed_hook | grep -x runner'
    expect runner pods_with_a_failed_hook
}
