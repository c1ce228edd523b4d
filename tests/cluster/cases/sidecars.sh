# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's.
# dind outlasts the job, and then ends.

test_a_plain_sidecar_outlasts_the_job() {
    start_github
    launch job.yaml
    start_docker_job
    evict
    expect_pod_to_drain
}

# KEDA does not run here. This is the Job that it would make.
test_a_native_sidecar_outlasts_the_job() {
    start_github
    manifest scaled-job.yaml 'select(.kind == "ScaledJob")' |
        jq '{apiVersion: "batch/v1", kind: "Job", metadata, spec: .spec.jobTargetRef}' | apply
    find_pod
    start_docker_job
    evict
    expect_pod_to_drain
}

test_a_stock_sidecar_with_the_flock_hook_outlasts_the_job() {
    start_github
    launch job.yaml 'stock_dind | dind(.lifecycle.preStop.exec.command = ["flock", "-s", "/run/runner-supervisor/hold", "true"])'
    start_docker_job
    evict
    expect_pod_to_drain
}

test_control_a_stock_sidecar_stops_under_the_job() {
    start_github
    launch job.yaml stock_dind
    start_docker_job
    evict
    # The kubelet posts no status while it stops a pod, so the daemon's log has to tell.
    wait_for "dockerd's exit" grep -q 'Daemon shutdown complete' "$TEST_DIR/$POD.dind.log"
    let_job_go_on
    expect_result failed
}

test_a_kubernetes_job_completes_by_itself() {
    start_github
    launch job.yaml
    queue_job build "$IMPORT_IMAGE" "$RUN_CONTAINER"
    expect_result succeeded
    expect_clean_end
    kube wait job/runner --for condition=Complete --timeout "${PATIENCE:-300}s"
    expect Succeeded pod "$POD" .status.phase
    expect_nothing_registered
}

# cgroup v1 kills one process, not the container, so the test makes PID 1 the kernel's choice: a node-critical
# pod starts with the lowest score. Raising one needs a dumpable process, which one that holds a PAT is not.
test_the_sidecar_ends_when_the_runner_is_oom_killed() {
    start_github
    launch job.yaml '.priorityClassName = "system-node-critical" | mount("ballast"; "/ballast"; {medium: "Memory"})
        | runner(.resources.limits.memory = "512Mi" | unset_env("GITHUB_PAT")
            | set_env("ACTIONS_RUNNER_INPUT_JITCONFIG"; $config))' --arg config "$(jit_config oom)"
    start_job true true
    kube exec "$POD" --container runner -- sh -c 'echo 1000 >/proc/1/oom_score_adj'
    kube exec "$POD" --container runner -- dd if=/dev/zero of=/ballast/zeros bs=1M count=1024 || :
    wait_until_ended "$POD"
    # containerd can see the exit before the OOM event, and then gives the reason as Error.
    note "reason: $(container "$POD" runner .state.terminated.reason)"
    expect 137 exit_code "$POD" runner
    expect 0 exit_code "$POD" dind
}
