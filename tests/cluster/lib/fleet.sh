# shellcheck shell=bash disable=SC2016,SC2034 # Variables in single quotes are jq's, and other files read what is set here.
# The README's set-up: the chart with its defaults, and scale sets whose values have passed through `inject`.
# A cluster has one relay and one watch, so this is for test_alone_* tests.

# Beside the image, this sets only the address of the mock cloud.
install_default_chart() {
    defer helm uninstall "$NAMESPACE" --namespace "$NAMESPACE"
    helm install "$NAMESPACE" deploy/chart --namespace "$NAMESPACE" --wait --timeout "${PATIENCE:-300}s" \
        --set "image.repository=${SUPERVISOR_IMAGE%:*},image.tag=${SUPERVISOR_IMAGE#*:}" \
        --values <(yq 'del(.[].enabled)' tests/cluster/chart.values.yaml)
    # Helm takes a DaemonSet for ready while as many of its pods are missing as a rollout allows.
    kubectl --namespace kube-system rollout status daemonset runner-relay --timeout "${PATIENCE:-300}s"
    stream "/api/v1/namespaces/kube-system/pods/$(relay_pod .metadata.name)/log?follow=true" "$TEST_DIR/relay.log" cat
    follow_watch
}

# The filter gets the one pod with that label that is not being deleted.
pod_of_app() { # NAMESPACE APP FILTER
    api "/api/v1/namespaces/$1/pods?labelSelector=app=$2" |
        jq --raw-output --exit-status ".items[] | select(.metadata.deletionTimestamp | not) | $3"
}

relay_pod() { pod_of_app kube-system runner-relay "$1"; } # FILTER
watch_pod() { pod_of_app "$NAMESPACE" runner-watch "$1"; } # FILTER

follow_watch() { stream "/api/v1/namespaces/$NAMESPACE/pods/$(watch_pod .metadata.name)/log?follow=true" "$TEST_DIR/watch.log" cat; }

# With `aws`, the machine's DMI names that cloud, and the mock plays its metadata service.
start_fleet() { # [aws]
    if under_arc; then start_controller; fi
    start_shape plain
    if [ "${1:-}" = aws ]; then
        start_cloud
        defer "$CLUSTER" vendor
        "$CLUSTER" vendor 'Amazon EC2'
    fi
    install_default_chart
}

announce_reclaim() { http --data "{\"seconds\": $1}" "http://$CLOUD/_control/reclaim"; } # SECONDS

plain_values() { shapes ".plain | .githubConfigUrl = \"$GITHUB/my-org\" | ${1:-.}"; } # [EDIT]
with_supervisor() { runner-supervisor inject --image "$SUPERVISOR_IMAGE" "$@"; } # INJECT_OPTION...

# Takes values on stdin. The scale set keeps one idle runner, and grows with its jobs.
add_scale_set() { render_values "$1" --set maxRunners=30 | create_scale_set "$1"; } # NAME

# Gives the scale set a job that waits for `let_job_go_on`, and sets POD to the pod that runs it.
start_job_on() { # SCALE_SET JOB [SCRIPT with which its last step begins]
    SCALE_SET=$1
    under_arc || find_idle_runner "$1"
    start_held_job "${@:2}"
    POD=$(pod_of_job "$2")
    copy_runners_log "$2"
}

# The time at which the journal first shows this.
time_of() { # CONDITION
    wait_for "$1" from_journal "first(.[] | select($1)).at" --exit-status >&2
    echo "$SEEN"
}

time_of_deletion() { time_of ".pod == \"$(pod_of_job "$1")\" and .deleting"; } # JOB
time_of_report() { time_of ".github // \"\" | startswith(\"job $1 ends\")"; }  # JOB

expect_between() { # WHAT LEAST MOST SECONDS, as a sum for jq
    local value
    value=$(jq --null-input "($4) * 100 | round / 100")
    jq --null-input --exit-status "$2 <= $value and $value <= $3" >/dev/null || fail "$1: $value s, which is not from $2 to $3"
    echo "    $1: $value s" | tee --append "$TEST_DIR/report"
}

sleep_until() { sleep "$(jq --null-input "[$1 - now, 0] | max")"; } # TIME, as a sum for jq

last_message_of() { # JOB
    jq --slurp --raw-output --exit-status --arg pod "$(pod_of_job "$1")" '[.[].object | select(.metadata.name == $pod)
        | .status.containerStatuses[]? | select(.name == "runner").state.terminated | select(.finishedAt).message // empty] | last' "$POD_EVENTS"
}

expect_closing_record() { # JOB OUTCOME CAUSE
    wait_for "the closing record of $1" last_message_of "$1"
    expect "$2 $3" jq --raw-output '.job | "\(.outcome) \(.cause)"' <<<"${SEEN##*$'\n'}"
}

# The job was ended in the ordinary way, in which the runner uploads the log of the step that was running.
expect_lost_with_its_log() { # JOB CAUSE
    expect_ended_by_the_stop "$1"
    job_field "$1" .log | grep 'Z said: the running step'
    expect_closing_record "$1" lost "$2"
}

# Starts to wait in POD for runner-stop.json, as a step would, and keeps what that says when it first appears.
await_stop_file() { # JOB
    kube exec "$POD" --container runner -- sh -c \
        'echo waiting; until cat _work/_temp/runner-stop.json 2>/dev/null; do sleep 0.05; done' >"$TEST_DIR/$1.told" &
    wait_for "the reader of runner-stop.json" test -s "$TEST_DIR/$1.told"
}

deadline_told_to() { # JOB
    wait_for "runner-stop.json" grep deadline "$TEST_DIR/$1.told" >&2
    date --date "$(jq --raw-output .deadline <<<"$SEEN")" +%s.%N
}

# Each of watch's counters of jobs that is not 0, as lines of COUNT SCALE_SET OUTCOME CAUSE.
counts_of_watch() { # [ADDRESS]
    http "http://${1:-$(watch_pod .status.podIP)}:9478/metrics" | jq --raw-input --raw-output '
        capture("^runner_supervisor_watch_jobs_total(?<labels>.*) (?<count>[1-9].*)")
        | (.labels | [capture("(?<key>\\w+)=\"(?<value>[^\"]*)"; "g")] | from_entries) as $labels
        | "\(.count) \($labels | "\(.scale_set) \(.outcome) \(.cause)")"'
}

# Waits until the command has counted as many jobs as the lines say, and then holds it to exactly those lines.
expect_counts() { # LINES CMD...
    wait_for "the last count" has_counted "$(sum_of_counts <<<"$1")" "${@:2}"
    diff <(sort <<<"$1") <("${@:2}" | sort)
}

sum_of_counts() { awk '{ sum += $1 } END { print sum + 0 }'; }
has_counted() { (($("${@:2}" | tee /dev/stderr | sum_of_counts) >= $1)); } # JOBS CMD...
