# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's, or a job's.
# `kubectl drain` under several jobs at once. It cordons the only node, so it is for test_alone_* tests.
# Each pod, its runner and its job share one name.

# Longer than the 30 s that a pod has by default.
PAST_THE_DEFAULT_GRACE=35
declare -A latches

# Queues a job that runs BEFORE, waits for `let_held_jobs_go_on`, and runs AFTER.
hold_job() { # NAME BEFORE AFTER [JSON of the job's other fields]
    latches[$1]=$(github faults "{\"path\": \"/_latch/$1/\", \"hold\": true}" | jq .id)
    github jobs "$(jq --arg name "$1" '. + {$name, runner: $name, steps: $ARGS.positional}' \
        --args "$2" "rig latch $GITHUB/_latch/$1/" "$3" <<<"${4:-"{}"}")" >/dev/null
}

hold_docker_job() { hold_job "$1" "$START_SERVICE" "$USE_SERVICE"; } # NAME

wait_until_held() {
    local name
    for name in "${!latches[@]}"; do
        wait_for "the job of $name at its latch" prints true verdict \
            ".fault_hits[${latches[$name]}] > 0 or any(.jobs[]; .name == \"$name\" and .outcome == \"failed\")"
        verdict '.jobs[].log' >"$TEST_DIR/jobs.log"
        expect stranded outcome "$name" # Which is what the mock calls a running job.
        follow "$name" runner
    done
}

# Evicts each pod of the namespace but the mock. Without --force, kubectl refuses a pod that has no owner.
start_drain() {
    local names
    mapfile -t names < <(live_pods)
    kube label pods "${names[@]}" "cluster.test/drain=$NAMESPACE"
    node=$(pod "${names[0]}" .spec.nodeName)
    defer kubectl uncordon "$node"
    kubectl drain "$node" --pod-selector "cluster.test/drain=$NAMESPACE" --force --delete-emptydir-data \
        --timeout "$((2 * ${PATIENCE:-300}))s" >"$TEST_DIR/drain.log" 2>&1 &
    drain=$!
    defer kill "$drain"
    wait_for "the evictions" prints '' live_pods
}

let_held_jobs_go_on() {
    local id
    for id in "${latches[@]}"; do github clear "{\"id\": $id}" >/dev/null; done
}

drain_under_the_held_jobs() {
    wait_until_held
    start_drain
    sleep "$PAST_THE_DEFAULT_GRACE"
    let_held_jobs_go_on
}

expect_survived() { # NAME...
    local name
    for name; do
        expect_finished "$name"
        expect '[0]' pod "$name" '[.status.containerStatuses[].state.terminated.exitCode] | unique'
        grep -q draining "$TEST_DIR/$name.runner.log"
    done
    expect '' pods_with_a_failed_hook
}

# No pod holds the node for the rest of its grace period.
expect_the_drain_to_end() {
    local name
    for name in "${!latches[@]}"; do wait_until_ended "$name"; done
    kube get pods --output yaml >"$TEST_DIR/drained-pods.yaml"
    for name in "${!latches[@]}"; do release_pod "$name" >/dev/null; done
    wait "$drain"
    expect 0 pods length
}
