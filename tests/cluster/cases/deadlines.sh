# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's, or a job's.
# Grace periods that are not what the pod says, or that it does not say. The pod `control` has no hook.

ENDLESS='trap "" INT TERM; while :; do sleep 1 || :; done'

# The pods `hooked` and `control`, with the same job.
start_with_and_without_the_hook() { # EDIT SCRIPT
    start_busy_pod hooked "$1" "$2"
    start_busy_pod control "$1 | without_hook" "$2"
    wait_until_busy hooked control
}

was_evicted() { kube get events --field-selector "reason=Evicted,involvedObject.name=$1" --output name | grep .; } # POD

test_deadline_an_eviction_with_no_variable_gives_the_job_25_of_its_30_seconds() {
    start_github
    start_with_and_without_the_hook 'without_dind | without_copy | del(.terminationGracePeriodSeconds)' "$(needs 25)"
    evict_pod hooked
    evict_pod control
    expect_finished hooked
    expect_reported control
    expect '' pods_with_a_failed_hook
}

deleted_with() { # SECONDS
    start_github
    start_with_and_without_the_hook without_dind "$ENDLESS"
    kube delete pod hooked control --grace-period "$1" --wait=false
    expect_reported hooked
    container hooked runner .state.terminated.message | grep 'was deregistered.*was aborted'
    expect_never_reported control
}

test_deadline_an_hour_deleted_with_20_seconds_is_reported() { deleted_with 20; }
test_deadline_an_hour_deleted_with_1_second_is_reported() { deleted_with 1; }

test_deadline_a_forgotten_spec_is_reported() {
    start_github
    start_with_and_without_the_hook 'without_dind | del(.terminationGracePeriodSeconds)' "$ENDLESS"
    evict_pod hooked
    evict_pod control
    expect_reported hooked
    expect_never_reported control
}

test_deadline_a_step_that_passes_the_storage_limit_is_reported() {
    local name
    start_github
    start_with_and_without_the_hook 'without_dind | runner(.resources.limits["ephemeral-storage"] = "50Mi")' \
        "until [ -e /tmp/fill ]; do sleep 1; done; head -c 60000000 /dev/urandom >/tmp/filler; $ENDLESS"
    for name in hooked control; do kube exec "$name" -- touch /tmp/fill; done
    expect_reported hooked
    wait_for "the kubelet's event" was_evicted hooked
    # This pod has no relay.
    job_field hooked '.stop_annotations[0]' | grep 'was not told why' | grep -v 'run again'
    expect_never_reported control
}

test_deadline_a_failed_liveness_probe_finishes_or_reports_the_job() {
    local name probed='without_dind | .terminationGracePeriodSeconds = 20 | runner(.livenessProbe = {
        exec: {command: ["test", "!", "-e", "/tmp/sick"]}, periodSeconds: 2, timeoutSeconds: 60, failureThreshold: 1})'
    start_github
    start_busy_pod fits "$probed" "$(needs 5)"
    start_with_and_without_the_hook "$probed" "$ENDLESS"
    wait_until_busy fits
    for name in fits hooked control; do kube exec "$name" -- touch /tmp/sick; done
    expect_finished fits
    expect_reported hooked
    expect_never_reported control
}

test_deadline_from_the_api_leaves_time_for_the_cleanup_with_either_account() {
    local name cleanup='without_dind | runner(set_env("RUNNER_CLEANUP_TIMEOUT"; "30") | set_env("RUNNER_STOP_NOTICE"; "off"))'
    local asking="$cleanup"' | .automountServiceAccountToken = true | runner(set_env("RUNNER_TERMINATION_GRACE_PERIOD"; "pod"))'
    start_github
    apply_accounts
    kube create serviceaccount reader
    kube create role reader --verb get --resource pods
    kube create rolebinding reader --role reader --serviceaccount "$NAMESPACE:reader"
    start_busy_pod guarded "$asking"' | .serviceAccountName = "guarded-runner"' "$ENDLESS"
    start_busy_pod reader "$asking"' | .serviceAccountName = "reader" | without_hook' "$ENDLESS"
    start_busy_pod refused "$asking" "$ENDLESS"
    start_busy_pod control "$cleanup | without_hook" "$ENDLESS"
    wait_until_busy guarded reader refused control
    kube exec guarded -- runner-supervisor check --online | grep 'grace period of 1h that the Kubernetes API gives'
    kube exec refused -- runner-supervisor status | grep 'needs the permission to get or to patch pods'
    kube delete pod guarded reader refused control --grace-period 60 --wait=false
    for name in guarded reader; do
        expect_reported "$name"
        expect '["failed","succeeded"]' job_field "$name" '.steps | map({(.[0]): .[1]}) | add | [.step1, .always]'
    done
    expect_reported refused
    expect_never_reported control
}

# The step ends as soon as docker does, and would then fail with no annotation.
outlives_the_last_call() { # EDIT
    start_github
    start_with_and_without_the_hook "$1" 'while docker version >/dev/null; do sleep 0.5; done; false'
    follow hooked dind
    kube delete pod hooked control --grace-period 10 --wait=false
    expect_reported hooked
    wait_until_ended control
    expect '[]' job_field control .stop_annotations
}

test_deadline_a_plain_sidecar_outlives_a_job_that_uses_all_its_time() {
    outlives_the_last_call .
    wait_for "dind's release" grep -qzP '(?s)holding that back.*Daemon shutdown complete' "$TEST_DIR/hooked.dind.log"
}

test_deadline_a_native_sidecar_serves_a_job_that_uses_all_its_time() {
    outlives_the_last_call 'stock_dind
        | .initContainers += [.containers[1] + {restartPolicy: "Always"}] | del(.containers[1])'
}

# Root in a container may not look into another user's processes.
test_deadline_a_root_supervisor_annotates_the_job_of_a_wrapped_runner_of_another_user() {
    local name
    start_github
    for name in aborted last-call; do
        start_busy_pod "$name" "without_dind | runner(.securityContext.runAsUser = 0 | unset_env(\"GITHUB_PAT\")
            | set_env(\"ACTIONS_RUNNER_INPUT_JITCONFIG\"; \"$(jit_config "$name")\")
            | .command = [\"runner-supervisor\", \"--\", \"su\", \"runner\", \"-c\", \"bin/Runner.Listener run\"])" \
            "[ \$(id -u) != 0 ]; $(needs 0); [ -O \"\$RUNNER_TEMP/runner-stop.json\" ]; touch /tmp/warned; sleep 1d"
    done
    wait_until_busy aborted last-call
    kube delete pod last-call --grace-period 5 --wait=false
    evict_pod aborted
    wait_for "the step to see the stop" kube exec aborted -- test -e /tmp/warned
    kube exec aborted -- sh -c 'true >/proc/1/fd/1 && kill -QUIT 1'
    expect_reported aborted
    expect_reported last-call
}

test_alone_deadline_a_long_drain_outlasts_a_restart_of_the_kubelet() {
    start_github
    start_with_and_without_the_hook 'without_dind | without_copy' "$(needs 200)"
    evict_pod hooked
    evict_pod control
    expect_reported control
    # The kubelet gives up on most calls to the runtime after two minutes, so the first hook gets longer than that.
    wait_for "over two minutes of the drain" eval '(($(grep -c "still draining" "$TEST_DIR/hooked.runner.log") >= 5))'
    "$CLUSTER" restart-kubelet
    wait_for "the new kubelet's hook" eval 'kube logs hooked | grep "stop requested again by prestop --kubelet"'
    expect_finished hooked
}

test_alone_deadline_a_soft_eviction_under_node_pressure_finishes_or_reports_the_job() {
    start_github
    start_busy_pod fits without_dind "$(needs 3)"
    start_with_and_without_the_hook without_dind "$ENDLESS"
    wait_until_busy fits
    defer kubectl wait node/node --for 'jsonpath={.status.conditions[?(@.type=="MemoryPressure")].status}=False'
    defer "$CLUSTER" restart-kubelet
    "$CLUSTER" restart-kubelet 'evictionSoft: {memory.available: 99.9%}' \
        'evictionSoftGracePeriod: {memory.available: 1s}' 'evictionMaxPodGracePeriod: 10'
    follow_again fits hooked control
    expect_finished fits
    expect_reported hooked
    wait_for "the kubelet's event" was_evicted hooked
    expect_never_reported control
}
