# shellcheck shell=bash
# Pod settings that change what PID 1 sees.

test_restart_policy_always_runs_several_jobs_on_one_dockerd() {
    local job
    start_github
    launch deployment.yaml 'runner(set_env("RUNNER_EPHEMERAL"; "true"))'
    queue_job first "$IMPORT_IMAGE"
    expect_result succeeded first
    for job in second third; do
        queue_job "$job" "echo shared >file; $RUN_CONTAINER"
        expect_result succeeded "$job"
    done
    wait_for "the third restart" prints 3 container "$POD" runner .restartCount
    expect 0 container "$POD" dind .restartCount
    wait_until_listening 1
    stop_deployment
    expect_clean_end
    expect_nothing_registered
}

test_a_shared_process_namespace_drains_the_job() {
    start_github
    launch job.yaml '.shareProcessNamespace = true'
    start_docker_job
    kube exec "$POD" --container runner -- pidof dockerd
    evict
    expect_pod_to_drain
}

# Each pod sees the other's Listener, in a home with the same path as its own.
test_two_runners_that_share_the_nodes_pids_leave_each_other_alone() {
    local name count=0
    start_github
    for name in first second; do
        pod_by_way init-container "$name" | apply_jit_pod "$name" '.hostPID = true'
        wait_until_listening $((++count))
    done
    evict_pod second
    wait_until_ended second
    expect '["first"]' verdict .listening
    queue_job build true
    expect_result succeeded
}

test_a_read_only_root_drains_the_job() {
    start_github
    launch job.yaml 'mount("home"; "/runner"; {}) | mount("tmp"; "/tmp"; {}) | runner(
        set_env("RUNNER_HOME"; "/runner") | set_env("RUNNER_ASSETS_DIR"; "/home/runner")
        | set_env("RUNNER_WORKDIR"; "/home/runner/_work")
        | .securityContext = {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: ["ALL"]}})'
    start_docker_job
    kube exec "$POD" --container runner -- sh -c '! touch /home/runner/file'
    evict
    expect_pod_to_drain
}

test_a_state_dir_that_the_job_has_filled_still_holds_and_releases_dind() {
    start_github
    launch job.yaml 'mount("state"; "/state"; {medium: "Memory", sizeLimit: "1Mi"})
        | dind(.volumeMounts += [{name: "state", mountPath: "/state", readOnly: true}])
        | .containers[] |= set_env("RUNNER_STATE_DIR"; "/state")'
    start_docker_job
    kube exec "$POD" --container runner -- sh -c '! cat /dev/zero >/state/filler'
    evict
    wait_for "the warning" grep -q 'cannot write status.json: No space left' "$RUNNER_LOG"
    kube exec "$POD" --container runner -- runner-supervisor status --json | jq --exit-status '.phase == "draining"'
    expect_pod_to_drain
}
