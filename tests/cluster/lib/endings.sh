# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's, or a job's.
# The ways in which a runner's pod comes to its end. `play` takes a pod of one scale set through one of them.

# The last two resize the scale set, so they keep their place.
# shellcheck disable=SC2034 # The test reads it.
ALL_ENDINGS=(job-end eviction short-drain storage-limit sigkill idle-eviction scale-down)
# These are in seconds. The first is how long an evicted job has left to run.
REST_OF_THE_JOB=15
SHORT_GRACE_PERIOD=10
# GitHub itself waits for about ten minutes before it gives up on a runner that has gone silent.
GITHUBS_PATIENCE=5
# What has not happened this long after the stop counts as never. The slowest stock run takes about 65 s.
HORIZON=100

# Writes what was observed to $TEST_DIR/RUN.json. The run's job has the run's name.
play() { # SCALE_SET ENDING RUN
    SCALE_SET=$1 ENDING=$2 RUN=$3
    choose_runner
    "end_by_${ENDING//-/_}"
    watch_the_end
    record_run
    clear_up_after_run
}

mark_run() { mark "{run: \"$RUN\", $1}"; } # JQ_FIELDS
observed() { from_journal "observe(\$run) | $1" --exit-status --arg run "$RUN"; } # FILTER

choose_runner() {
    local arc=false
    if under_arc; then arc=true; fi
    find_idle_runner "$SCALE_SET"
    mark_run "ending: \"$ENDING\", scale_set: \"$SCALE_SET\", under_arc: $arc, chosen_at: now"
}

# Makes POD the pod that the run is about.
follow_runner() {
    POD_UID=$(from_journal 'map(select(.pod == $pod)) | last.uid' --exit-status --arg pod "$POD")
    mark_run "runner_pod: \"$POD\", runner_uid: \"$POD_UID\""
    JIT_CONFIG=$(api "/api/v1/namespaces/$NAMESPACE/secrets/$POD" | jq --raw-output '.data.jitToken | @base64d')
    copy_runners_log "$RUN"
}

copy_runners_log() { # NAME
    stream "/api/v1/namespaces/$NAMESPACE/pods/$POD/log?container=runner&follow=true" "$TEST_DIR/$1.runner.txt" cat
}

# Returns when the job's second step waits for `release_job`, and GitHub has the log of its first.
start_held_job() { # NAME [SCRIPT with which the last step begins]
    local first last="${2:-true}; echo 'said: the last step'; curl --silent --noproxy '*' $GITHUB/last-step/$1/" fields='{}'
    first=$(<tests/cluster/never-worse/first-step.sh)
    case $SHAPE in
    *dind) first+=$'\n'$START_SERVICE last="$USE_SERVICE; $last" ;;
    kubernetes*) fields=$IN_A_CONTAINER ;;
    esac
    fields+=" + ${JOB_FIELDS:-null}"
    if under_arc; then fields+=" + {scale_set: \"$SCALE_SET\"}"; else fields+=" + {runner: \"$POD\"}"; fi
    latch=$(github faults "{\"path\": \"/_latch/$1/\", \"hold\": true}" | jq .id)
    github jobs "$(jq --null-input --arg name "$1" "$fields"' + {$name, steps: $ARGS.positional}' --args "$first" \
        "echo 'said: the running step'; curl --silent --fail --noproxy '*' $GITHUB/_latch/$1/" "$last")" >/dev/null
    wait_for "the job $1 at its latch" grep -qE "/_latch/$1/: holding|job $1 ends" "$JOURNAL"
    job_field "$1" .log >"$TEST_DIR/$1.job.txt"
    expect stranded outcome "$1" # Which is what the mock calls a running job.
    wait_for "the first step's log" eval "job_field $1 .log | grep -c 'Z said: the first step'"
}

pod_of_job() { from_journal '.[].github // empty | capture("^job \($job) assigned to (?<name>.*)").name' --exit-status --arg job "$1"; }

# ARC at times makes two runners in place of one, and either may get the job.
start_the_runs_job() {
    start_held_job "$RUN"
    POD=$(pod_of_job "$RUN")
    follow_runner
    mark_run 'had_job: true'
}

release_job() {
    mark_run 'released_at: now'
    let_job_go_on
}

end_by_job_end() {
    start_the_runs_job
    mark_run 'stopped_at: now'
    release_job
}

end_by_eviction() {
    start_the_runs_job
    mark_run "stopped_at: now, time_on_offer: $REST_OF_THE_JOB"
    evict_pod "$POD"
    { sleep "$REST_OF_THE_JOB" && release_job; } &
}

# This is the call that `kubectl drain --grace-period` makes.
end_by_short_drain() {
    start_the_runs_job
    mark_run "stopped_at: now, time_on_offer: $SHORT_GRACE_PERIOD"
    evict_pod "$POD" "$SHORT_GRACE_PERIOD"
}

pass_the_storage_limit() { kube exec "$POD" --container runner -- dd if=/dev/zero of=/scratch/filler bs=1M count=2; }

end_by_storage_limit() {
    start_the_runs_job
    mark_run 'stopped_at: now'
    pass_the_storage_limit
    wait_for "the kubelet's eviction" observed .stopped
}

end_by_sigkill() {
    local id
    start_the_runs_job
    id=$(container "$POD" runner .containerID)
    mark_run 'stopped_at: now'
    "$CLUSTER" kill "$id"
}

# While a job is assigned, ARC scales up only once for each message from its listener. So with the controller, this is
# the second idle runner that is evicted during one job.
end_by_idle_eviction() {
    if under_arc; then
        resize "$SCALE_SET" 1 2
        start_held_job "$RUN-beside"
        find_idle_runner "$SCALE_SET"
        evict_pod "$POD"
        wait_for "the first eviction" from_journal "any(.uid == \"$POD_UID\" and .gone)" --exit-status
        choose_runner
    fi
    follow_runner
    mark_run 'stopped_at: now'
    evict_pod "$POD"
}

end_by_scale_down() {
    follow_runner
    mark_run 'stopped_at: now'
    if under_arc; then
        resize "$SCALE_SET" 0 1
    else
        github delete "{\"name\": \"$POD\"}"
        delete_pods_as_arc_would "$POD"
    fi
    wait_for "the runner's removal" observed .stopped
}

watch_the_end() {
    local horizon=$((SECONDS + HORIZON))
    until_the_horizon .runner_ended
    if observed '.had_job and .result == null' >/dev/null; then
        sleep "$GITHUBS_PATIENCE"
        [ "$(outcome "$RUN")" != stranded ] || github give-up "{\"job\": \"$RUN\"}"
    fi
    under_arc || delete_pods_as_arc_would "$POD"
    until_the_horizon is_over
}

until_the_horizon() { until observed "$1" >/dev/null || ((SECONDS > horizon)); do sleep 1; done; } # FILTER

record_run() {
    job_field "$RUN" .log >"$TEST_DIR/$RUN.job.txt"
    grep -F "$POD_UID" "$POD_EVENTS" | cat - "$TEST_DIR/$RUN.runner.txt" >"$TEST_DIR/$RUN.public.txt"
    from_journal 'observe($run) | with_log($log) | with_runners_output($public)
        | .shown = ({"the JIT config": $jit, "a token for jobs": $token} | map_values(select(inside($public))) | keys)' \
        --arg run "$RUN" --arg jit "$JIT_CONFIG" --arg token "$JOBS_TOKEN" \
        --rawfile log "$TEST_DIR/$RUN.job.txt" --rawfile public "$TEST_DIR/$RUN.public.txt" >"$TEST_DIR/$RUN.json"
}

# A pod that has stayed must not keep the next run from getting a runner.
clear_up_after_run() {
    [ -z "${latch:-}" ] || let_job_go_on
    observed .pod_gone >/dev/null || kube delete pod "$POD" --force --ignore-not-found
    if [ "$ENDING" = idle-eviction ] && under_arc; then expect_result succeeded "$RUN-beside"; fi
}
