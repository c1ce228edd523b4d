# shellcheck shell=bash
# The test's own namespace, and the pods in it.

kube() { kubectl --namespace "$NAMESPACE" "$@"; }
api() { http --unix-socket "$API_SOCKET" "http://localhost$1" "${@:2}"; } # PATH CURL_OPTION...

start_namespace() {
    NAMESPACE=test-$SRANDOM
    kubectl create namespace "$NAMESPACE"
    defer remove_namespace
    wait_for "its service account" api "/api/v1/namespaces/$NAMESPACE/serviceaccounts/default"
}

remove_namespace() {
    local name
    kube get events --sort-by .lastTimestamp >"$TEST_DIR/events.log"
    kube get pods --output yaml >"$TEST_DIR/pods.yaml"
    for name in $(pods '.[].metadata.name'); do
        kube logs "$name" --all-containers --prefix --tail 30 >>"$TEST_DIR/pods.log"
    done
    kube logs github >"$TEST_DIR/github.log"
    kube delete daemonsets,deployments,jobs,pods --all --grace-period 1 --wait=false
    kubectl delete namespace "$NAMESPACE" --wait=false
    for name in $(pods '.[].metadata.name'); do release_pod "$name"; done
}

# Removes the finalizer that keeps its last status readable.
release_pod() { # POD
    api "/api/v1/namespaces/$NAMESPACE/pods/$1" --request PATCH \
        --header 'Content-Type: application/merge-patch+json' --data '{"metadata": {"finalizers": null}}'
}

pod() { api "/api/v1/namespaces/$NAMESPACE/pods/$1" | jq --raw-output --compact-output "$2"; } # POD FILTER

# The filter gets an array of every pod but the mock.
pods() { # FILTER
    api "/api/v1/namespaces/$NAMESPACE/pods" |
        jq --raw-output --compact-output ".items | map(select(.metadata.name != \"github\")) | $1"
}

live_pods() { pods '.[].metadata | select(.deletionTimestamp | not) | .name'; }

container() { # POD CONTAINER FILTER
    pod "$1" ".status | (.containerStatuses + .initContainerStatuses)[] | select(.name == \"$2\") | $3"
}

exit_code() { container "$1" "$2" .state.terminated.exitCode; } # POD CONTAINER

# The kubelet removes a deleted pod's logs, so they are copied as they come.
follow() { # POD CONTAINER
    wait_for "$2 running" prints true container "$1" "$2" '.state | has("running")'
    api "/api/v1/namespaces/$NAMESPACE/pods/$1/log?container=$2&follow=true" --no-buffer --max-time 3600 \
        >"$TEST_DIR/$1.$2.log" &
    wait_for "the log of $2" test -s "$TEST_DIR/$1.$2.log"
}

# Sets POD to the only runner pod, and RUNNER_LOG to a growing copy of its runner's log.
find_pod() {
    local name
    wait_for "the pod" prints 1 pods length
    POD=$(live_pods)
    for name in $(pod "$POD" '.spec.containers[].name'); do follow "$POD" "$name"; done
    RUNNER_LOG=$TEST_DIR/$POD.runner.log
}

evict() { evict_pod "$POD"; }

evict_pod() { # POD [GRACE_PERIOD]
    api "/api/v1/namespaces/$NAMESPACE/pods/$1/eviction" --json "{\"apiVersion\": \"policy/v1\", \"kind\": \"Eviction\",
        \"metadata\": {\"name\": \"$1\"}, \"deleteOptions\": {\"gracePeriodSeconds\": ${2:-null}}}" >/dev/null
}

pods_with_a_failed_hook() {
    api "/api/v1/namespaces/$NAMESPACE/events?fieldSelector=reason=FailedPreStopHook" |
        jq --raw-output '[.items[].involvedObject.name] | unique[]'
}

wait_until_ended() { # POD
    wait_for "the end of $1" prints true pod "$1" '.status.phase | IN("Succeeded", "Failed")'
}

# POD ends by itself, far short of its grace period, and each of its containers exits 0.
expect_clean_end() {
    wait_until_ended "$POD"
    expect '[0]' pod "$POD" '[.status.containerStatuses[].state.terminated.exitCode] | unique'
}

# The usual end of a test, for after POD was told to stop.
expect_pod_to_drain() {
    expect_job_to_drain "$RUNNER_LOG"
    expect_clean_end
    if [ "$(pod "$POD" '.metadata.ownerReferences[0].kind')" = ReplicaSet ]; then
        wait_until_listening 1
        expect "$(live_pods)" verdict '.left_registered[]'
        stop_deployment
    fi
    expect_nothing_registered
}

stop_deployment() {
    local name
    kube scale deployment runner --replicas 0
    for name in $(pods '.[].metadata.name'); do wait_until_ended "$name"; done
}
