# shellcheck shell=bash disable=SC2016,SC2034 # Variables in single quotes are jq's, and other files read what is set here.
# A job whose dind or whose own pod goes is told so, and the closing record and watch say the same.

add_shape() { # SHAPE [EDIT]
    SHAPE=$1
    shapes ".[\"$1\"] | .githubConfigUrl = \"$GITHUB/my-org\" | ${2:-.}" | with_supervisor | add_scale_set "$1"
}

await_runner() { under_arc || find_idle_runner "$SHAPE"; }

# Gives a job to an idle runner of the last shape, and sets POD. WAIT in a step lasts until `let_job_go_on`.
give_job() { # NAME FIELDS STEP...
    local steps=("${@:3}") fields=$2
    if under_arc; then fields+=" + {scale_set: \"$SHAPE\"}"; else fields+=" + {runner: \"$POD\"}"; fi
    latch=$(github faults "{\"path\": \"/_latch/$1/\", \"hold\": true}" | jq .id)
    github jobs "$(jq --null-input --arg name "$1" "$fields"' + {$name, steps: $ARGS.positional}' --args \
        "${steps[@]//WAIT/curl --silent --fail --noproxy \'*\' $GITHUB/_latch/$1/}")" >/dev/null
    wait_for "a runner for $1" pod_of_job "$1"
    POD=$SEEN
    copy_runners_log "$1"
}

wait_until_job_waits() { wait_for "the job $1 at its latch" grep -q "/_latch/$1/: holding" "$JOURNAL"; } # JOB

expect_told() { # JOB CAUSE TEXT
    expect_ended_by_the_stop "$1"
    job_field "$1" '.stop_annotations[0]' | grep "$3"
    expect_closing_record "$1" lost "$2"
}

expect_own_failure() { # JOB
    expect_result failed "$1"
    expect 0 job_field "$1" '.stop_annotations | length'
}

kill_dind() { "$CLUSTER" kill "$(container "$POD" dind .containerID)"; }

test_alone_a_job_is_told_that_its_dind_went() {
    skip_without ARC_DIR
    start_fleet
    add_shape dind

    await_runner
    give_job running '{}' "$IMPORT_IMAGE" 'docker run --name held job /bin/busybox sleep 1d'
    wait_for "the container" kube exec "$POD" --container dind -- docker top held
    kill_dind
    expect_told running docker_lost 'docker daemon'

    # This is what the kubelet does after a failed liveness probe.
    await_runner
    give_job restarted '{}' "$IMPORT_IMAGE; docker run --detach --init --network host job /bin/busybox httpd -f -p 8080" \
        'WAIT; curl --noproxy "*" localhost:8080'
    wait_until_job_waits restarted
    kube exec "$POD" --container dind -- kill 1
    wait_for "the next dind" prints '1 true' container "$POD" dind '"\(.restartCount) \(.started)"'
    let_job_go_on
    expect_told restarted docker_lost 'docker daemon'

    await_runner
    give_job unrelated '{}' "$IMPORT_IMAGE; $RUN_CONTAINER" 'WAIT; exit 1'
    wait_until_job_waits unrelated
    kill_dind
    wait_for "the outage in the log" eval "kube logs $POD --container runner | grep 'has gone'"
    let_job_go_on
    expect_own_failure unrelated
    expect_counts $'2 dind lost docker_lost\n1 dind finished none' counts_of_watch
}

# Changes what the namespace gives a container that asks for nothing, as a job's does.
default_resources() { # FIELD JSON
    kube patch limitrange "$(kube get limitranges --output 'jsonpath={.items[0].metadata.name}')" --type merge \
        --patch "{\"spec\": {\"limits\": [{\"type\": \"Container\", \"defaultRequest\": {\"cpu\": \"10m\"}, \"$1\": $2}]}}"
}

# Hooks up to 0.7 put the job's pod on the runner's node, and later ones leave it to the scheduler.
test_alone_a_job_is_told_what_became_of_its_own_pod() {
    skip_without ARC_DIR
    skip_without RIG_RUNNER_DIR
    skip_without HOOKS_DIR
    # The limits that are set here for a job's pod would also hit the runners that a controller makes meanwhile.
    local ARC_BIN_DIR='' shape
    local -A without_room=([kubernetes]='refused it' [kubernetes-novolume]='no machine had room')
    start_fleet
    provide_volume_pool
    for shape in kubernetes kubernetes-novolume; do
        add_shape "$shape" 'runner(.env += [{name: "ACTIONS_RUNNER_IMAGE", value: image("actions-runner")},
            {name: "RUNNER_LOG_LEVEL", value: "debug"}, {name: "ACTIONS_RUNNER_PREPARE_JOB_TIMEOUT_SECONDS", value: "20"}])'
        await_runner
        give_job "$shape-evicted" "$IN_A_CONTAINER" WAIT
        wait_until_job_waits "$shape-evicted"
        evict_pod "$POD-workflow" 1
        expect_told "$shape-evicted" runner_failed 'was removed'

        await_runner
        default_resources defaultRequest '{"cpu": "1000"}'
        give_job "$shape-no-room" "$IN_A_CONTAINER" true
        expect_told "$shape-no-room" runner_failed "${without_room[$shape]}"
        default_resources default '{}'
    done

    await_runner
    give_job failing "$IN_A_CONTAINER" 'exit 137'
    expect_own_failure failing

    await_runner
    give_job wrong-image '{container: "localhost:1/none:1"}' true
    expect_own_failure wrong-image

    await_runner
    kube create quota full --hard pods=0
    wait_for "the quota's status" eval "kube get quota full --output 'jsonpath={.status.used.pods}' | grep ."
    give_job over-quota "$IN_A_CONTAINER" true
    expect_told over-quota runner_failed quota
    kube delete quota full

    await_runner
    default_resources default '{"ephemeral-storage": "1Gi"}'
    give_job filling "$IN_A_CONTAINER" 'fallocate -l 1100M filler; sleep 1d'
    expect_told filling out_of_disk '1 GiB'
    expect_counts "2 kubernetes lost runner_failed
3 kubernetes-novolume lost runner_failed
1 kubernetes-novolume lost out_of_disk
2 kubernetes-novolume finished none" counts_of_watch
}
