# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's.
# What each way of getting the binary into a pod costs: time at the start, and a flag of `kubectl drain`.

# Prints the pod of a stock scale set, as that way leaves it.
pod_by_way() { # WAY NAME
    local inject=(runner-supervisor inject --image "$SUPERVISOR_IMAGE") image=actions-runner
    case $1 in
    stock) inject=(cat) ;;
    image-volume) inject+=(--image-volume) ;;
    in-the-image) inject+=(--binary /usr/local/bin/runner-supervisor) image=supervised-runner ;;
    esac
    jq --null-input --arg image "cluster.test/$image:test" '{restartPolicy: "Never",
        containers: [{name: "runner", $image, command: ["/home/runner/run.sh"]}]}' | as_pod "$2" | "${inject[@]}"
}

# containerd has image volumes from 2.1 on.
node_has_image_volumes() {
    api /api/v1/nodes | jq --exit-status '.items[0].status.nodeInfo.containerRuntimeVersion
        | startswith("containerd:") and ([scan("[0-9]+") | tonumber] >= [2, 1])' >/dev/null
}

drain_wants_the_flag() { # POD
    kube label pod "$1" "cluster.test/drain=$NAMESPACE-$1" >/dev/null
    if kubectl drain "$(pod "$1" .spec.nodeName)" --pod-selector "cluster.test/drain=$NAMESPACE-$1" --force \
        --dry-run=client >"$TEST_DIR/drain.txt" 2>&1; then
        echo no
    else
        grep -q -- --delete-emptydir-data "$TEST_DIR/drain.txt" && echo yes
    fi
}

start_and_stop_one() { # WAY NAME
    local needs_flag=no
    [ "$1" != init-container ] || needs_flag=yes
    pod_by_way "$1" "$2" | apply_jit_pod "$2"
    wait_for "$2 online" grep -q "runner $2 is online" "$JOURNAL"
    wait_for "$2 ready" grep -q "\"$2\".*\"ready\":true" "$JOURNAL"
    expect "$needs_flag" drain_wants_the_flag "$2"
    if [ "$1" != stock ]; then kube logs "$2" --container runner | grep -c runner-supervisor:; fi
    evict_pod "$2"
    wait_until_ended "$2"
}

# The ways take turns, so that a change in the machine's load falls on all alike. The times are printed, not judged.
test_alone_start_up_by_each_way_to_the_binary() {
    local ways=(stock init-container in-the-image) way round
    if node_has_image_volumes; then ways+=(image-volume); fi
    start_github
    start_journal
    for ((round = 1; round <= ${ROUNDS:-1}; round++)); do
        for way in "${ways[@]}"; do start_and_stop_one "$way" "$way-$round"; done
    done
    from_journal '. as $journal | def median: sort | .[length / 2 | floor] * 100 | round / 100;
        def delays($way; event): [$journal[] | select(.new and (.pod | startswith($way))) | . as $pod
            | first($journal[] | select({line: ., name: $pod.pod} | event)).at - $pod.at];
        $ARGS.positional[] | [., (delays(.; .line.pod == .name and .line.ready), delays(.; .line.github == "runner \(.name) is online")
            | "\(median) s (\([min] | median) to \([max] | median))")] | "\(.[0]): ready after \(.[1]), online after \(.[2])"' \
        --args "${ways[@]}" >"$TEST_DIR/report"
    node_has_image_volumes || echo "image-volume was not played: the node's containerd is older than 2.1" >>"$TEST_DIR/report"
}
