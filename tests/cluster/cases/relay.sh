# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's.
# What a pod learns from its node's relay, and what it does without an answer. The pods are ARC's if ARC_BIN_DIR is set.

# AWS ends a spot machine this many seconds after its warning, whatever grace period an eviction has granted.
SPOT_WARNING=120

test_alone_relay_gives_a_job_most_of_a_short_drain_and_watch_counts_it() {
    local deleted deadline stopped
    start_fleet
    plain_values | with_supervisor | add_scale_set runners
    start_job_on runners build
    await_stop_file build
    github knobs '{"latency": 0.15}'
    kube label pod "$POD" "cluster.test/drain=$NAMESPACE"
    defer kubectl uncordon "$(pod "$POD" .spec.nodeName)"
    kubectl drain "$(pod "$POD" .spec.nodeName)" --pod-selector "cluster.test/drain=$NAMESPACE" --grace-period 30 \
        --force --delete-emptydir-data --timeout "${PATIENCE:-300}s"

    deleted=$(time_of_deletion build)
    deadline=$(deadline_told_to build)
    stopped=$(time_of '.github // "" | contains("/_latch/build/: the client has left")')
    expect_between "the time that runner-stop.json promised" '0.85 * 30' 30 "$deadline - $deleted"
    expect_between "the time that the step had" "$deadline - $deleted - 0.01" 30 "$stopped - $deleted"
    # The kubelet kills the container 2 s after its hook has run out of time.
    expect_between "the time until the report" 0 32 "$(time_of_report build) - $deleted"
    expect_lost_with_its_log build drained
    expect_counts '1 runners lost drained' counts_of_watch
}

# The API server counts the new period from the first deletion, and the kubelet lets the hook run on for the old one.
test_alone_relay_passes_on_a_second_deletion_that_is_shorter() {
    local job evicted again
    start_fleet
    plain_values | with_supervisor | add_scale_set runners
    for job in ahead passed; do start_job_on runners "$job"; done
    for job in ahead passed; do evict_pod "$(pod_of_job "$job")"; done
    evicted=$(time_of_deletion ahead)
    sleep_until "$evicted + 10"
    again=$EPOCHREALTIME
    kube delete pod "$(pod_of_job ahead)" --grace-period 30 --wait=false
    kube delete pod "$(pod_of_job passed)" --grace-period 5 --wait=false

    expect_between "with a period that has passed, the time until the report" 0 10 "$(time_of_report passed) - $again"
    # No last call will come for this deadline, so the job gets half of the 20 s that are left.
    expect_between "with 30 s, the time until the report" 19 30 "$(time_of_report ahead) - $evicted"
    expect_lost_with_its_log ahead drained
    expect_ended_by_the_stop passed
    expect_counts '2 runners lost drained' counts_of_watch
}

test_alone_relay_tells_a_preemption_from_a_plain_deletion() {
    # Two pods cannot have one port of the node, so the scheduler preempts the runner that has it.
    local port='[{containerPort: 9999, hostPort: 9999}]'
    start_fleet
    plain_values | with_supervisor | add_scale_set runners
    plain_values "runner(.ports = $port)" | with_supervisor | add_scale_set in-the-way
    start_job_on runners deleted
    start_job_on in-the-way preempted
    kube delete pod "$(pod_of_job deleted)" --grace-period 15 --wait=false
    jq --null-input "{priorityClassName: \"system-cluster-critical\", containers: [{name: \"urgent\", image: \"service\", ports: $port}]}" |
        as_pod urgent | apply_helper .
    wait_for "the drain" grep -q draining "$TEST_DIR/preempted.runner.txt"
    let_job_go_on

    expect_result succeeded preempted
    expect_closing_record preempted saved preempted
    expect_lost_with_its_log deleted deleted
    expect_counts $'1 in-the-way saved preempted\n1 runners lost deleted' counts_of_watch
}

# The scale set `control` is not wired to the relay.
start_spot_node() {
    start_fleet aws
    plain_values | with_supervisor | add_scale_set runners
    plain_values | with_supervisor --no-relay | add_scale_set control
    start_job_on control control
    start_job_on runners build
}

# Each job has been reported when the machine goes, and the control's has not.
expect_reports_before_the_machine_goes() { # JOB...
    local job evicted
    sleep_until "$(time_of_deletion control) + $SPOT_WARNING"
    "$CLUSTER" kill "$(container "$(pod_of_job control)" runner .containerID)"
    for job; do
        expect failed outcome "$job"
        evicted=$(time_of_deletion "$job")
        expect_between "the time until $job was reported" "0.75 * $SPOT_WARNING" "$SPOT_WARNING" "$(time_of_report "$job") - $evicted"
    done
    wait_for "the control's end" from_journal "any(.pod == \"$(pod_of_job control)\" and .exit == 137)" --exit-status
    expect stranded outcome control
    # ARC keeps a runner until its job has a result.
    github give-up '{"job": "control"}'
}

test_alone_relay_gets_a_job_reported_before_its_spot_machine_goes() {
    local evicted
    start_spot_node
    await_stop_file build
    evict_pod "$POD"
    evict_pod "$(pod_of_job control)"
    evicted=$(time_of_deletion build)
    # An eviction alone is no reason to hurry while the relay says that the machine stays.
    expect_between "the time promised before the notice" 3500 3600 "$(deadline_told_to build) - $evicted"
    announce_reclaim "$(jq --null-input "$evicted + $SPOT_WARNING - now | floor")"
    expect_reports_before_the_machine_goes build
    expect_lost_with_its_log build reclaimed
}

test_alone_relay_that_is_down_still_leaves_a_job_reported_before_its_spot_machine_goes() {
    local job relay
    start_spot_node
    # After SIGTERM it would go on serving its pods.
    relay=$(relay_pod '.status.containerStatuses[0].containerID')
    kubectl --namespace kube-system delete daemonset runner-relay
    wait_for "the relay's SIGTERM" grep -q 'stopping once no pod listens' "$TEST_DIR/relay.log"
    "$CLUSTER" kill "$relay"
    plain_values | with_supervisor | add_scale_set later
    start_job_on later later
    wait_for "a warning at the start" grep 'WARN.*AWS' "$TEST_DIR/later.runner.txt"

    for job in build later control; do evict_pod "$(pod_of_job "$job")"; done
    expect_reports_before_the_machine_goes build later
    for job in build later; do
        expect_lost_with_its_log "$job" stopped
        job_field "$job" '.stop_annotations[0]' | grep 'source of spot notices did not answer'
    done
}

# After exit 0, ARC would register a runner and make a pod for it every few seconds.
test_alone_relay_with_a_standing_notice_makes_arc_back_off() {
    local set
    skip_without ARC_BIN_DIR
    start_fleet aws
    announce_reclaim 900
    wait_for "the notice at the relay" eval "http http://$(relay_pod .status.hostIP):$RELAY_PORT/notice | grep machine_ends"
    for set in wrapped managed; do github jobs "{\"name\": \"$set\", \"scale_set\": \"$set\", \"steps\": [\"true\"]}"; done
    plain_values | with_supervisor | render_values wrapped | create_scale_set wrapped
    plain_values 'runner(.command = ["/opt/runner-supervisor/runner-supervisor"])' | with_supervisor |
        render_values managed | create_scale_set managed

    for set in wrapped managed; do
        # ARC at times makes a second runner at first, and then removes it.
        wait_for "four pods for one runner of $set" from_journal 'map(select(.new and .scale_set == $set))
            | group_by(.pod) | first(.[] | select(length >= 4)) | .[3].at - .[0].at' --exit-status --arg set "$set"
        expect_between "the time from the first to the fourth pod of $set" '5 + 10 + 20 - 3' infinite "$SEEN"
        (($(grep -c "runner $set-.* registered" "$JOURNAL") <= 2))
        expect queued outcome "$set"
    done
}
