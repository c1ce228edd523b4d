# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's, or a job's.
# What watch counts of a mix of jobs, under ARC's controller, as a real Prometheus sees it.

# Each line is the number of jobs, their scale set, what happens to them, and the outcome and the cause that are right.
# A job of the scale set `stock` has no supervisor.
MIX='6 protected succeeds finished none
1 protected fails finished none
4 protected outlives-an-eviction saved drained
3 protected meets-a-short-drain lost drained
1 protected is-deleted lost deleted
2 protected fills-a-volume lost out_of_disk
1 protected is-killed unreported runner_failed
1 protected is-killed-for-memory unreported out_of_memory
1 protected loses-a-step-for-memory lost out_of_memory
2 stock succeeds finished none
2 stock meets-a-short-drain lost drained
1 stock fills-a-volume lost out_of_disk
1 stock is-killed unreported runner_failed
1 stock is-killed-for-memory unreported out_of_memory
1 protected outlives-a-notice saved reclaimed
2 protected outlasts-its-machine lost reclaimed'

# A real runner needs a core while it starts, and another one needs a core to report its job in time.
JOBS_AT_ONCE=2
# `tail` keeps a line that never ends, and the kernel's choice must fall on it.
USE_ALL_MEMORY='echo 1000 >/proc/$$/oom_score_adj; tail /dev/zero'

# Prints a line of JOB SCALE_SET FATE OUTCOME CAUSE for each job.
jobs_of_the_mix() { awk '{ for (n = 1; n <= $1; n++) print $2 "-" $3 "-" n, $2, $3, $4, $5 }' <<<"$MIX"; }

# Takes such lines on stdin.
right_counts() { awk '{ count[$2 " " $4 " " $5]++ } END { for (key in count) print count[key], key }'; }

start_job_of_the_mix() { # JOB SCALE_SET FATE
    local last=true
    case $3 in
    fails) last=false ;;
    loses-a-step-for-memory) last=$USE_ALL_MEMORY ;;
    esac
    start_job_on "$2" "$1" "$last"
    # Only this tells that a stock runner has a job, and ARC's listener writes it a moment after the job has begun.
    wait_for "the run on $POD" eval "kube get ephemeralrunner $POD --output json | jq --exit-status .status.workflowRunId"
}

meet_fate() { # JOB SCALE_SET FATE
    local result=failed
    start_job_of_the_mix "$@"
    case $3 in
    succeeds) let_job_go_on && result=succeeded ;;
    fails | loses-a-step-for-memory) let_job_go_on ;;
    outlives-an-eviction)
        evict_pod "$POD"
        wait_for "the drain" grep -q draining "$TEST_DIR/$1.runner.txt"
        let_job_go_on && result=succeeded
        ;;
    meets-a-short-drain) evict_pod "$POD" 15 ;;
    is-deleted) kube delete pod "$POD" --grace-period 15 --wait=false ;;
    fills-a-volume) pass_the_storage_limit ;;
    is-killed*)
        # On cgroup v2 the kernel kills the whole container. On v1 it kills one process, so the test kills the rest.
        if [ "$3" = is-killed-for-memory ]; then kube exec "$POD" --container runner -- sh -c "$USE_ALL_MEMORY" || (($? == 137)); fi
        kill_runner "$POD"
        expect stranded outcome "$1"
        return
        ;;
    esac
    expect_result "$result" "$1"
}

# A notice reaches each protected pod of the node, so these jobs come last. The one that is to finish starts last of all.
meet_the_notice() {
    local job set fate
    while read -r job set fate _; do
        start_job_of_the_mix "$job" "$set" "$fate"
    done < <(jobs_of_the_mix | grep reclaimed$ | tac)
    announce_reclaim 30
    wait_for "the drain" grep -q draining "$TEST_DIR/protected-outlives-a-notice-1.runner.txt"
    let_job_go_on
    expect_result succeeded protected-outlives-a-notice-1
}

# Prints a line of POD REPOSITORY RUN OUTCOME CAUSE for each job that was lost or saved. The mock numbers its runs from 1.
losses_and_saves() {
    local job outcome cause
    jobs_of_the_mix | while read -r job _ _ outcome cause; do
        [ "$outcome" = finished ] || echo "$(pod_of_job "$job") org/repo $(verdict "[.jobs[].name] | index(\"$job\") + 1") $outcome $cause"
    done | sort
}

expect_one_line_and_one_event_for_each_loss_or_save() {
    losses_and_saves >"$TEST_DIR/right.txt"
    grep '^{' "$TEST_DIR/watch.log" | jq --raw-output 'select(.outcome != "finished") | "\(.pod) \(.repository) \(.run_id) \(.outcome) \(.cause)"' |
        sort | diff "$TEST_DIR/right.txt" -
    kube get events --output json | jq --raw-output '.items[] | select(.reason | test("^Job")) | select((.count // 1) == 1)
        | "\(.involvedObject.name) \(.reason | ltrimstr("Job") | ascii_downcase)"' | sort | diff <(cut -d' ' -f1,4 "$TEST_DIR/right.txt") -
}

test_alone_watch_counts_each_of_30_jobs_once_and_prometheus_sees_them() {
    local limited='runner(.resources.limits.memory = "600Mi")' player players=() job old
    skip_without ARC_BIN_DIR
    expect 30 sum_of_counts <<<"$MIX"
    start_fleet aws
    plain_values "$limited" | with_supervisor | add_scale_set protected
    plain_values "$limited" | add_scale_set stock
    start_prometheus

    for ((player = 0; player < JOBS_AT_ONCE; player++)); do
        jobs_of_the_mix | grep -v reclaimed$ | awk "NR % $JOBS_AT_ONCE == $player" | while read -r job set fate _; do
            meet_fate "$job" "$set" "$fate" </dev/null
        done &
        players+=($!)
    done
    for player in "${players[@]}"; do wait "$player"; done
    meet_the_notice
    expect_counts "$(jobs_of_the_mix | right_counts)" counts_of_prometheus
    expect_one_line_and_one_event_for_each_loss_or_save
    expect_dashboard_to_show "$PROMETHEUS" "$(jobs_of_the_mix | grep -c ' saved ')" "$(jobs_of_the_mix | grep -cE ' (lost|unreported) ')"

    # The new pod of watch finds a job that is running, and the killed pods, which ARC keeps until their jobs have a result.
    start_job_of_the_mix last stock succeeds
    old=$(watch_pod .metadata.name)
    kube delete pod "$old"
    kube wait pods --selector app=runner-watch --for condition=Ready --timeout "${PATIENCE:-300}s"
    follow_watch
    find_targets
    for job in $(jobs_of_the_mix | awk '$4 == "unreported" { print $1 }'); do
        expect Failed pod "$(pod_of_job "$job")" .status.phase
        github give-up "{\"job\": \"$job\"}"
    done
    wait_for "the killed pods to go" prints 0 pods 'map(select(.status.containerStatuses[0].state.terminated.exitCode == 137)) | length'
    let_job_go_on
    expect_counts '1 stock finished none' counts_of_watch
    expect_counts "$({ jobs_of_the_mix && echo last stock succeeds finished none; } | right_counts)" counts_of_prometheus
    expect_one_line_and_one_event_for_each_loss_or_save
}
