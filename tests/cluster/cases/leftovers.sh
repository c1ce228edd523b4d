# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's, or a container's.
# What a runner leaves behind is ended: its job's pods, and sidecars that ignore their stop signal.

# A pod with an hour, whose runner is a plain init that holds the state dir until SIGTERM or SIGUSR1.
HOLDING_POD='{terminationGracePeriodSeconds: 3600, restartPolicy: "Never", volumes: [{name: "run", emptyDir: {}}],
    containers: [{name: "runner", image: "supervised-runner",
        command: ["runner-supervisor", "--", "sh", "-c", "trap \"exit 0\" TERM USR1; echo up; sleep 1d & wait"]}]}'
SHARE_RUN='.containers[].volumeMounts = [{name: "run", mountPath: "/run"}]'

# An account with the rights that ARC's chart gives a runner in kubernetes mode.
give_the_hooks_rights() { # ACCOUNT
    kube create serviceaccount "$1"
    kube create role "$1" --verb get,list,create,delete --resource pods,pods/exec,jobs.batch
    kube create rolebinding "$1" --role "$1" --serviceaccount "$NAMESPACE:$1"
}

# Starts a job's pod and a step in it, as the container hooks do. The step's log gets "ended" when its exec returns.
start_job_pod() { # NAME RUNNER
    jq --null-input '{terminationGracePeriodSeconds: 3600, restartPolicy: "Never", containers: [
        {name: "job", image: "actions-runner", command: ["tail", "-f", "/dev/null"]},
        {name: "service", image: "service", lifecycle: {preStop: {sleep: {seconds: 3600}}}}]}' |
        as_pod "$1" | jq --arg runner "$2" '.metadata.labels["runner-pod"] = $runner' | apply_helper .
    wait_for "$1 running" prints Running pod "$1" .status.phase
    { kube exec "$1" --container job -- sh -c 'trap "" TERM; echo in; sleep 1d' || echo ended; } >"$TEST_DIR/$1.step.log" 2>&1 &
    wait_for "the step in $1" grep -qx in "$TEST_DIR/$1.step.log"
    defer "$CLUSTER" kill "$(container "$1" job .containerID)"
}

test_a_killed_runners_job_pods_are_stopped_also_after_their_eviction() {
    local name
    start_github
    give_the_hooks_rights hooks
    jq --null-input "$HOLDING_POD" | as_pod | apply_helper '.serviceAccountName = "hooks" | .containers += [{
        name: "stop-job-pods", image: "runner-supervisor", args: ["stop-job-pods"],
        env: [{name: "ACTIONS_RUNNER_POD_NAME", value: "runner"}], resources: {limits: {cpu: "50m", memory: "32Mi"}},
        securityContext: {readOnlyRootFilesystem: true}}] | '"$SHARE_RUN"
    follow runner runner
    for name in running evicted; do start_job_pod "$name" runner; done
    start_job_pod control another-runner
    defer "$CLUSTER" kill "$(container control service .containerID)"
    for name in evicted control; do
        evict_pod "$name"
        wait_for "the kubelet to stop $name" eval "kube get events --field-selector reason=Killing | grep pod/$name"
    done
    for name in running evicted control; do release_pod "$name" >/dev/null; done
    # The control shows that a deletion alone does not end the step of a pod that is stopping.
    kube delete pod control --grace-period 0 --force

    "$CLUSTER" kill "$(container runner runner .containerID)"
    for name in running evicted; do wait_for "the end of the step in $name" grep -qx ended "$TEST_DIR/$name.step.log"; done
    wait_for "the pods' deletion" prints runner pods '.[].metadata.name'
    wait_until_ended runner
    expect 0 exit_code runner stop-job-pods
    kube logs runner --container stop-job-pods | tee "$TEST_DIR/stop-job-pods.log"
    expect 0 awk '/WARN/ { n++ } END { print n + 0 }' "$TEST_DIR/stop-job-pods.log"
    expect in cat "$TEST_DIR/control.step.log"
}

test_deaf_sidecars_are_ended_whichever_processes_they_can_see() {
    local name script='trap "" TERM; exec sleep 1d'
    local -A sharing=([own]=. [shared]='.shareProcessNamespace = true' [host]='.hostPID = true')
    # Where Yama forbids tracing, a PID 1 ends only with its children.
    if grep -qsvx 0 /proc/sys/kernel/yama/ptrace_scope; then script='trap "" TERM; sleep 1d; exit'; fi
    start_github
    for name in "${!sharing[@]}"; do
        jq --null-input "$HOLDING_POD" | as_pod "$name" | apply_helper "${sharing[$name]}"'
            | {image: "supervised-runner", command: ["sh", "-c", $script]} as $deaf
            | ($deaf | .lifecycle.preStop.exec.command = ["runner-supervisor", "sidecar-prestop"]
                | .securityContext = {runAsUser: 1234, readOnlyRootFilesystem: true, capabilities: {drop: ["ALL"]}}) as $held
            | .containers += [$held + {name: "hidden"}, $deaf + {name: "control"},
                ($held + {name: "wrapped"} | .command |= ["runner-supervisor", "sidecar", "--stay", "--"] + .)]
            | '"$SHARE_RUN" --arg script "$script"
    done
    for name in "${!sharing[@]}"; do
        wait_for "$name running" prints true pod "$name" '[.status.containerStatuses[].ready] | all'
        follow "$name" runner
    done
    for name in "${!sharing[@]}"; do evict_pod "$name"; done
    # The kubelet posts no status while it stops a pod, so an exec has to tell.
    for name in "${!sharing[@]}"; do
        wait_for "the end of the held sidecars of $name" \
            eval "! kube exec $name --container hidden -- true && ! kube exec $name --container wrapped -- true"
    done
    for name in "${!sharing[@]}"; do
        kube exec "$name" --container control -- true
        "$CLUSTER" kill "$(container "$name" control .containerID)"
        wait_until_ended "$name"
        expect 0 exit_code "$name" wrapped
        note "seconds after the runner: $(pod "$name" '.status.containerStatuses
            | map({(.name): (.state.terminated.finishedAt | fromdate)}) | add | .runner as $zero | map_values(. - $zero)')"
    done
}
