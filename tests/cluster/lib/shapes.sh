# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's.
# A scale set of one of the shapes in never-worse/shapes.jq, and its runners. ARC's controller makes their pods if
# ARC_BIN_DIR is set. Otherwise these functions make and delete each pod as it would.

JOBS_TOKEN=a-token-that-is-meant-for-jobs

under_arc() { [ -n "${ARC_BIN_DIR:-}" ]; }

shapes() { # FILTER
    jq -L tests/cluster/never-worse --null-input --raw-output --arg github "${GITHUB:-}" "include \"shapes\"; shapes(\$github) | $1"
}

# The variables without which a shape cannot run.
needs_of_shape() { # SHAPE
    case $1 in
    kubernetes*) echo ARC_DIR RIG_RUNNER_DIR HOOKS_DIR ;;
    *dind) echo ARC_DIR ;;
    esac
}

# Starts a namespace with all that the shape's pods refer to.
start_shape() { # SHAPE
    SHAPE=$1
    start_github
    share_cpu_evenly "$NAMESPACE"
    start_journal
    kube create secret generic for-jobs --from-literal "GITHUB_PAT=$JOBS_TOKEN" --from-literal RUNNER_LOG_LEVEL=verbose
    [ "$SHAPE" != kubernetes ] || provide_volume_pool
    # The controller needs the mock in order to remove its finalizers.
    if under_arc; then defer kube delete autoscalingrunnersets --all --timeout 60s; fi
}

# The cluster has no provisioner, and the names of ARC's claims cannot be foreseen.
provide_volume_pool() {
    jq --null-input --arg pool "$NAMESPACE" '"\($pool)-\(range(60))" as $name | {
        apiVersion: "v1", kind: "PersistentVolume", metadata: {$name, labels: {$pool}}, spec: {
            storageClassName: "pool", accessModes: ["ReadWriteOnce"], capacity: {storage: "1Gi"},
            hostPath: {path: "/var/lib/cluster.test/\($name)", type: "DirectoryOrCreate"}}}' | kubectl create -f - >/dev/null
    defer kubectl delete persistentvolumes --selector "pool=$NAMESPACE" --wait=false
}

# Takes values on stdin. With no containerMode, the chart passes the template on as it is, so the chart is not needed.
render_values() { # NAME HELM_OPTION...
    local options=("${@:2}")
    [ "$SHAPE" != plain-dind ] || options+=("${PLAIN_DIND[@]}")
    if [ -n "${ARC_DIR:-}" ]; then
        render_scale_set "$1" --values - --set minRunners=1,maxRunners=1 "${options[@]}"
    else
        yq --output-format json | jq --arg name "$1" '.template.spec.restartPolicy = "Never"
            | {apiVersion: "actions.github.com/v1alpha1", kind: "AutoscalingRunnerSet", metadata: {$name}, spec: .}'
    fi
}

# Creates a scale set from the manifests on stdin. Each of its pods asks for the same CPU as a stock one.
create_scale_set() { # NAME
    yq --output-format json 'select(.)' | jq '(.spec.template.spec.initContainers[]?, .spec.template.spec.containers[]?
        | .resources.requests.cpu | values) = "10m"' >"$TEST_DIR/$1.json"
    if under_arc; then
        kube create -f "$TEST_DIR/$1.json"
        wait_for "the first runner of $1" has_scaled_up "$1"
    else
        jq 'select(.kind != "AutoscalingRunnerSet") | del(.metadata.finalizers)' "$TEST_DIR/$1.json" >"$TEST_DIR/$1.others.json"
        [ ! -s "$TEST_DIR/$1.others.json" ] || kube create -f "$TEST_DIR/$1.others.json"
    fi
}

resize() { # SCALE_SET MIN MAX
    kube patch autoscalingrunnerset "$1" --type merge --patch "{\"spec\": {\"minRunners\": $2, \"maxRunners\": $3}}"
}

make_pod_as_arc_would() { # SCALE_SET
    local name=$1-$SRANDOM
    jq 'select(.kind == "AutoscalingRunnerSet")' "$TEST_DIR/$1.json" | pod_of_scale_set "$name" | apply_jit_pod "$name"
    release_pod "$name" >/dev/null
}

# ARC deletes a runner's pod and its job's pods, each with the pod's own grace period.
delete_pods_as_arc_would() { # POD
    kube delete pod "$1" --wait=false --ignore-not-found
    kube delete pods --selector "runner-pod=$1" --wait=false
}

# Sets POD and POD_UID to a runner of the scale set that waits for a job.
find_idle_runner() { # SCALE_SET
    under_arc || make_pod_as_arc_would "$1"
    wait_for "an idle runner of $1" idle_runner "$1"
    # shellcheck disable=SC2034 # The other files read them.
    read -r POD POD_UID <<<"$SEEN"
}

idle_runner() { # SCALE_SET
    from_journal '[.[].github // empty | capture("^job .* assigned to (?<name>.*)").name] as $used
        | map(select(.scale_set == $set and .pod and (.job_pod_of | not))) | group_by(.uid) | map(last)
        | first(.[] | select(.ready and (.deleting | not) and (.pod | IN($listening[]) and (IN($used[]) | not))))
        | "\(.pod) \(.uid)"' --exit-status --arg set "$1" --argjson listening "$(verdict .listening)"
}
