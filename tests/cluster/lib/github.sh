# shellcheck shell=bash
# The test's own mock GitHub, through the control API of `rig github`, and the jobs that tests give it.

PAT=rig-personal-token
# Longer than the supervisor's default timeout, ARC's hook and `docker stop` would each wait.
WELL_AFTER_SIGTERM=20

# Starts a namespace with a mock GitHub in it, and the Secret that deploy/ refers to.
start_github() {
    start_namespace
    kube create secret generic github --from-literal "github_token=$PAT"
    # The runner drops any port from its URL, so this is 80, which needs root.
    # A critical pod is not evicted under node pressure.
    # shellcheck disable=SC2016 # The kubelet expands $(IP).
    kube create -f - <<<'{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "github"}, "spec": {
        "dnsPolicy": "Default", "priorityClassName": "system-node-critical", "containers": [{"name": "github",
        "image": "cluster.test/actions-runner:test", "imagePullPolicy": "Never",
        "command": ["rig", "github", "--listen", "$(IP):80"], "securityContext": {"runAsUser": 0},
        "resources": {"requests": {"cpu": "10m"}},
        "env": [{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]}]}}'
    github_control=(api "/api/v1/namespaces/$NAMESPACE/pods/github/proxy")
    wait_for "the mock GitHub" github verdict
    GITHUB=http://$(pod github .status.podIP)
}

# The same as a container, on a docker network of the test's own.
start_github_in_docker() {
    NETWORK=test-$SRANDOM
    docker network create "$NETWORK"
    defer docker network rm "$NETWORK"
    # shellcheck disable=SC2016 # The container's shell expands it.
    docker run --detach --name "$NETWORK-github" --network "$NETWORK" --user 0 cluster.test/actions-runner:test \
        sh -c 'exec rig github --listen "$(hostname -i):80"'
    defer docker rm --force "$NETWORK-github"
    follow_container "$NETWORK-github" github
    GITHUB=http://$(docker inspect --format '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}' "$NETWORK-github")
    github_control=(http "$GITHUB")
    wait_for "the mock GitHub" github verdict
}

follow_container() { docker logs --follow "$1" >"$TEST_DIR/$2.log" 2>&1 & } # CONTAINER LOG_NAME

http() { curl --silent --show-error --fail --noproxy '*' --max-time 60 "$@"; }

github() { # COMMAND [JSON]
    "${github_control[0]}" "${github_control[1]}/_control/$1" ${2:+--data "$2"}
}

verdict() { github verdict | jq --raw-output --compact-output "$1"; } # FILTER
outcome() { verdict ".jobs[] | select(.name == \"${1:-build}\") | .outcome"; }
registration_token() { github token '{}' | jq --raw-output .token; }
jit_config() { github jit "{\"name\": \"$1\"}" | jq --raw-output .config; }
wait_until_listening() { wait_for "$1 runner(s) listening" prints "$1" verdict '.listening | length'; }

queue_job() { # NAME SCRIPT...
    github jobs "$(jq --null-input --arg name "$1" '{$name, steps: $ARGS.positional}' --args "${@:2}")" >/dev/null
}

# Queues the job `build`, and returns when it has run BEFORE and waits for `let_job_go_on`.
start_job() { # BEFORE AFTER
    latch=$(github faults '{"path": "/_latch/build/", "hold": true}' | jq .id)
    queue_job build "[ \$(id -u) != 0 ]; $1" "rig latch $GITHUB/_latch/build/" "$2"
    wait_for "the job at its latch" prints true verdict ".fault_hits[$latch] > 0 or .jobs[-1].outcome == \"failed\""
    expect stranded outcome # Which is what the mock calls a running job.
}

# shellcheck disable=SC2016 # The job's shell expands it.
IMPORT_IMAGE='tar -c -C / bin/busybox | docker import - job; echo shared >"$PWD/file"'
# shellcheck disable=SC2016
RUN_CONTAINER='docker run --rm --volume "$PWD:/work" job /bin/busybox grep shared /work/file'

# One container has to live through the stop, and another starts after it.
START_SERVICE="$IMPORT_IMAGE; docker run --detach --name service job /bin/busybox sleep 1d"
USE_SERVICE="docker exec service /bin/busybox true; docker rm --force service; $RUN_CONTAINER"

start_docker_job() { start_job "$START_SERVICE" "$USE_SERVICE"; }

let_job_go_on() { github clear "{\"id\": $latch}" >/dev/null; }

expect_result() { # OUTCOME [JOB]
    wait_for "the job's result" eval "outcome ${2:-build} | grep -vxE 'queued|stranded'"
    verdict '.jobs[].log' >"$TEST_DIR/jobs.log"
    expect "$1" outcome "${2:-build}"
}

job_field() { verdict ".jobs[] | select(.name == \"$1\") | $2"; } # JOB FILTER

# The job has failed, with exactly one annotation that names the stop.
expect_ended_by_the_stop() { # [JOB]
    expect_result failed "${1:-build}"
    expect 1 job_field "${1:-build}" '.stop_annotations | length'
}

expect_nothing_registered() { expect '[]' verdict .left_registered; }

# For after the stop request: the supervisor drains, and the job succeeds long afterwards.
expect_job_to_drain() { # RUNNER_LOG
    wait_for "the drain" grep -q draining "$1"
    sleep "$WELL_AFTER_SIGTERM"
    let_job_go_on
    expect_result succeeded
}
