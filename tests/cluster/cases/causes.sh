# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's, or a job's.
# Each cause of a lost job, brought about for real. The annotation, the closing record and watch must all name it.
# The pods are ARC's if ARC_BIN_DIR is set.

# The steps' parent is the Worker.
KILL_THE_WORKER='kill -KILL $PPID'

in_runner() { kube exec "$POD" --container runner -- "$@"; } # CMD...
write_megabytes() { in_runner dd if=/dev/zero "of=$2" bs=1M "count=$1"; } # COUNT FILE

line_of_watch() { # JOB
    grep '^{' "$TEST_DIR/watch.log" | jq --raw-output --exit-status --arg pod "$(pod_of_job "$1")" \
        'select(.pod == $pod) | "\(.outcome) \(.cause)"'
}

# The kubelet removes the containers of a pod that it evicts, at times before it has read their last messages. The log of
# the pod then shows the cause that the record had.
cause_of_record() { # JOB
    local record
    if record=$(last_message_of "$1" | grep '^{'); then
        jq --raw-output '.job | "\(.outcome) \(.cause)"' <<<"$record"
    else
        echo "    $1: the kubelet dropped the closing record" >>"$TEST_DIR/report"
        grep -oP 'the kubelet is evicting the pod.*\(cause: \K\w+' "$TEST_DIR/$1.runner.txt" | sed 's/^/lost /'
    fi
}

expect_lost_for() { # JOB CAUSE PATTERN of its annotation
    local annotation
    expect_ended_by_the_stop "$1"
    annotation=$(job_field "$1" '.stop_annotations[0]')
    echo "    $1: $annotation" >>"$TEST_DIR/report"
    grep -E "$3" <<<"$annotation"
    case $2 in
    out_of_*) [[ $annotation != *again* ]] ;;
    *) [[ $annotation == 'runner-supervisor: '*'It may pass if it is run again.' ]] ;;
    esac
    wait_for "the line of watch for $1" line_of_watch "$1"
    expect "lost $2" line_of_watch "$1"
    expect "lost $2" cause_of_record "$1"
}

test_alone_causes_show_alike_in_the_annotation_the_record_and_watch() {
    # Two pods cannot have one port of the node, so the scheduler preempts the runner that has it.
    local port='[{containerPort: 9999, hostPort: 9999}]' limited='runner(.resources.limits["ephemeral-storage"] = "100Mi")'
    # With two limits the pod's is their sum, so a container can pass its own first.
    local sidecar='.template.spec.containers += [{name: "web", image: image("service"), resources: {limits: {"ephemeral-storage": "1Gi"}}}]'
    start_fleet aws
    plain_values "$limited"' | runner(.resources.limits.memory = "600Mi") | add_volume("tmp"; "/tmp"; {medium: "Memory", sizeLimit: "8Mi"})' |
        with_supervisor --grace-period 10s | add_scale_set runners
    plain_values "$limited | $sidecar" | with_supervisor | add_scale_set two-limits
    plain_values "runner(.ports = $port)" | with_supervisor --grace-period 10s | add_scale_set in-the-way

    # The kubelet takes a while to notice these, and the next ones start meanwhile.
    start_job_on runners pod-limit
    write_megabytes 200 filler
    start_job_on two-limits container-limit
    write_megabytes 200 filler
    start_job_on runners volume-limit
    pass_the_storage_limit
    start_job_on runners drained
    evict_pod "$POD"
    start_job_on runners deleted
    kube delete pod "$POD" --wait=false
    start_job_on runners stopped
    kube patch pod "$POD" --patch '{"spec": {"activeDeadlineSeconds": 1}}'
    start_job_on in-the-way preempted
    jq --null-input "{priorityClassName: \"system-cluster-critical\", containers: [{name: \"urgent\", image: \"service\", ports: $port}]}" |
        as_pod urgent | apply_helper .
    start_job_on runners full-volume 'cat /dev/zero >/tmp/filler'
    let_job_go_on
    start_job_on runners memory "$USE_ALL_MEMORY"
    let_job_go_on
    start_job_on runners worker "$KILL_THE_WORKER"
    let_job_go_on

    expect_lost_for pod-limit out_of_disk '^Out of disk: .*its storage limit, which is 100 MiB'
    expect_lost_for container-limit out_of_disk '^Out of disk: .*one of its containers, which is 100 MiB'
    expect_lost_for volume-limit out_of_disk '^Out of disk: .*one of its volumes, which is 1 MiB'
    expect_lost_for drained drained 'its pod was evicted'
    expect_lost_for deleted deleted 'its pod was deleted'
    expect_lost_for stopped stopped 'Kubernetes stopped its pod'
    expect_lost_for preempted preempted 'its pod was preempted'
    expect_lost_for full-volume out_of_disk '^Out of disk: .*/tmp.* 8 MiB'
    expect_lost_for memory out_of_memory '^Out of memory: .*600 MiB'
    expect_lost_for worker runner_failed 'crashed or was killed'

    # A notice reaches each pod of the node, so it comes last.
    start_job_on runners reclaimed
    announce_reclaim 10
    expect_lost_for reclaimed reclaimed 'its machine is going away'
}

has_no_pods() { prints 0 eval 'api /api/v1/pods | jq ".items | length"'; }

# A kubelet would not find the files of a pod that it had started on another disk.
use_disk() { # [SIZE] [YAML...]
    wait_for "the end of every pod" has_no_pods
    "$CLUSTER" stop-kubelet
    "$CLUSTER" small-disk "${1:-}"
    "$CLUSTER" restart-kubelet "${@:2}"
}

test_alone_causes_of_the_node_show_alike_too() {
    local address
    use_disk 256m 'evictionHard: {nodefs.available: 64Mi}'
    defer use_disk
    start_fleet
    plain_values 'add_volume("tmp"; "/tmp"; {})' | with_supervisor | add_scale_set runners

    # This leaves 32 MB, since a kubelet cannot even remove a pod from a disk that is full.
    start_job_on runners pressure
    in_runner sh -c 'dd if=/dev/zero of=/tmp/filler bs=1M count=$(($(df -m /tmp | awk "NR == 2 { print \$4 }") - 32))'
    expect_lost_for pressure node_pressure 'ran short of disk space, so Kubernetes ended the job'

    # All pods of a deleted node are removed, but their containers go on. The token of watch lasts while its pod is there.
    start_job_on runners lost-node
    address=$(watch_pod .status.podIP)
    kube patch pod "$(watch_pod .metadata.name)" --patch '{"metadata": {"finalizers": ["cluster.test/keep"]}}'
    if under_arc; then defer remove_leftover_scale_sets; fi
    defer "$CLUSTER" restart-kubelet
    "$CLUSTER" stop-kubelet
    kubectl delete node node
    # Only ARC's EphemeralRunner shows that a runner with no closing record had a job.
    expect_counts $'1 runners lost node_pressure\n'"1 runners $(under_arc && echo unreported || echo unknown) node_lost" \
        eval "counts_of_watch $address | grep ' runners '" # The mock GitHub has a runner's image, and is lost too.
}
