# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's.
# One file of what happened in the test's namespace, as lines of JSON with the time of their arrival. It is fed by
# watches, since a pod's last status can last for less than the interval of any poll.

start_journal() {
    # A watch from the latest version fails if the API server's cache is behind etcd. One from 0 takes the cache as it is.
    local base=/api/v1/namespaces/$NAMESPACE watch='watch=true&resourceVersion=0'
    JOURNAL=$TEST_DIR/journal.jsonl
    POD_EVENTS=$TEST_DIR/pod-events.jsonl
    touch "$JOURNAL"
    stream "$base/pods?$watch" "$POD_EVENTS" cat
    stream "$base/pods?$watch" "$JOURNAL" jq --unbuffered --compact-output '.type as $type | .object
        | (.status.containerStatuses // [] | map(select(.name == "runner"))[0]) as $runner
        | {at: now, pod: .metadata.name, uid: .metadata.uid, new: ($type == "ADDED"), gone: ($type == "DELETED"),
            scale_set: .metadata.labels["actions.github.com/scale-set-name"], job_pod_of: .metadata.labels["runner-pod"],
            deleting: (.metadata.deletionTimestamp != null), phase: .status.phase, reason: .status.reason,
            ready: any(.status.conditions[]?; .type == "Ready" and .status == "True"), exit: $runner.state.terminated.exitCode}'
    stream "$base/events?$watch&fieldSelector=reason=Evicted" "$JOURNAL" \
        jq --unbuffered --compact-output '{at: now, evicted: .object.involvedObject.uid}'
    stream "$base/pods/github/log?follow=true" "$JOURNAL" jq --unbuffered --compact-output --raw-input \
        'select(test("  github  |/_latch/|/own-hook/|/last-step/")) | {at: now, github: sub("^ *\\S+ +\\S+ +"; "")}'
}

# Appends what the filter makes of an endless answer, until the test ends.
# It is left as an orphan: once pids wrap round, bash 5.2 can wait for the wrong child, which must not be an endless one.
stream() { # PATH FILE FILTER...
    defer kill "$(
        curl --silent --no-buffer --unix-socket "$API_SOCKET" "http://localhost$1" > >(exec "${@:3}" >>"$2") &
        echo $!
    )"
}

# Adds a line of the test's own. The object may use `now`.
mark() { jq --null-input --compact-output "{at: now} + $1" >>"$JOURNAL"; } # JQ_OBJECT

from_journal() { # FILTER JQ_OPTION...
    jq -L tests/cluster/never-worse --slurp --raw-output --compact-output "include \"judge\"; $1" "${@:2}" <"$JOURNAL"
}
