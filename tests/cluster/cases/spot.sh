# shellcheck shell=bash disable=SC2016,SC2034 # Variables in single quotes are jq's or a job's, and lib/ reads POD.
# A spot reclaim from the notice to the second attempt, and `rerun` as a Deployment and as a CronJob.

RELAY_PORT=9479
# On the node's loopback, so that only the host's network reaches it, as under a hop limit of 1. chart.values.yaml has it too.
CLOUD=127.0.0.1:9480
# What is left of it is 45 s for the job, and 15 s to report that.
WARNING=60

# The job's first attempt never ends, and saves its work when it sees the stop. The log is all that outlives its pod.
LONG_JOB='if [ "$GITHUB_RUN_ATTEMPT" = 1 ]; then
    touch /tmp/busy
    until [ -e "$RUNNER_TEMP/runner-stop.json" ]; do sleep 0.1; done
    echo "saved before $(cat "$RUNNER_TEMP/runner-stop.json")"
    sleep 1d
fi'

start_cloud() {
    jq --null-input --arg listen "$CLOUD" '{hostNetwork: true, containers: [{name: "cloud", image: "actions-runner",
        command: ["rig", "cloud", "--listen", $listen]}]}' | as_pod cloud | apply_helper .
    follow cloud cloud
}

start_relay() {
    local values=relay.enabled=true,relay.notice=aws,relay.namespace=$NAMESPACE
    helm_chart template --set "$values" | yq 'select(.kind != "DaemonSet")' >"$TEST_DIR/account.yaml"
    defer kubectl delete -f "$TEST_DIR/account.yaml"
    kubectl apply -f "$TEST_DIR/account.yaml"
    chart_object --set "$values" | jq 'select(.kind == "DaemonSet")' | apply_helper .
    kube rollout status daemonset runner-relay --timeout "${PATIENCE:-300}s"
}

rerun_object() { # VALUES
    chart_object --set "github.url=$GITHUB/org,rerun.enabled=true,rerun.workflows={ci.yml,test-*},rerun.apply=true,$1"
}

# The key is the mock's own, so that its App accepts it.
create_app_secret() {
    kube create secret generic github-app --from-literal github_app_id=4711 \
        --from-literal "github_app_private_key=$(github app-key '{}' | jq --raw-output .key)"
}

start_rerun_service() {
    create_app_secret
    rerun_object github.appSecret=github-app,rerun.every=1s | apply_helper .
    kube rollout status deployment runner-rerun --timeout "${PATIENCE:-300}s"
    RERUN_POD=$(pods '.[].metadata.name | select(startswith("runner-rerun"))')
}

rerun_metrics() { api "/api/v1/namespaces/$NAMESPACE/pods/$RERUN_POD:9478/proxy/metrics"; }

# The pod of job.yaml, for one job. With a short job it can end before the API has shown it as running.
start_runner() { # NAME [EDIT] [JQ_OPTION...]
    manifest job.yaml .spec.template.spec | as_pod "$1" | apply "without_dind | ${2:-.}" "${@:3}"
}

start_long_job() { # POD
    follow "$1" runner
    queue_job build "$LONG_JOB"
    wait_for "the job" kube exec "$1" --container runner -- test -e /tmp/busy
}

expect_second_attempt_to_succeed() {
    wait_for "the second attempt" prints '["failed","queued"]' verdict '[.jobs[] | select(.name == "build") | .outcome]'
    # This pod stands for one on another machine, where no notice stands.
    start_runner second 'runner(set_env("RUNNER_STOP_NOTICE"; "off"))'
    POD=second
    expect_clean_end
    expect '["failed","succeeded"]' verdict '[.jobs[] | select(.name == "build") | .outcome]'
}

# The kubelet gives a deleted pod at least a moment, and a machine that vanishes none.
kill_runner() { # POD
    "$CLUSTER" kill "$(container "$1" runner .containerID)"
    wait_until_ended "$1"
    expect 137 exit_code "$1" runner
}

# Alone, since the relay and the cloud take ports of the node.
test_alone_a_spot_reclaim_is_heard_through_the_relay_and_its_job_runs_again() {
    start_github
    start_cloud
    start_relay
    start_rerun_service
    start_runner first
    start_long_job first
    if kube exec first --container runner -- curl --silent --max-time 5 "http://$CLOUD/"; then
        fail "the pod reaches the metadata service"
    fi
    http "http://$(pod first .status.hostIP):$RELAY_PORT/metrics" | promtool check metrics

    # Whatever drains the node may take the relay first.
    kube delete daemonset runner-relay --wait=false
    local relay machine_end
    relay=$(pods '.[].metadata.name | select(startswith("runner-relay"))')
    wait_for "the relay's SIGTERM" eval "kube logs $relay | grep 'stopping once no pod listens'"
    machine_end=$((SECONDS + WARNING))
    kube exec cloud -- curl --silent --fail --data "{\"seconds\": $WARNING}" "http://$CLOUD/_control/reclaim"
    wait_for "the notice" grep -q "stop requested by a notice" "$TEST_DIR/first.runner.log"
    evict_pod first
    POD=first
    expect_clean_end
    ((SECONDS < machine_end)) || fail "the machine was gone first"
    expect 1 verdict '.jobs[0].stop_annotations | map(select(contains("machine is going away"))) | length'
    verdict '.jobs[0].log' | grep -E 'Z saved before \{"cause":"reclaimed","deadline":"20.*"reason":"notice"'

    expect_second_attempt_to_succeed
    expect_nothing_registered
    rerun_metrics >"$TEST_DIR/rerun.metrics"
    grep -qxF 'runner_supervisor_lost_jobs_total{cause="reclaimed"} 1' "$TEST_DIR/rerun.metrics"
    promtool check metrics <"$TEST_DIR/rerun.metrics"
    expect_alerts_to_name_only "$TEST_DIR/rerun.metrics" runner-supervisor-rerun
    wait_until_ended "$relay"
    expect 0 exit_code "$relay" relay
}

test_a_spot_machine_vanishes_with_no_warning_and_its_job_runs_again() {
    start_github
    start_rerun_service
    start_runner first
    start_long_job first
    kill_runner first
    expect stranded outcome
    # GitHub does this about ten minutes later.
    github give-up '{"job": "build"}'
    expect_second_attempt_to_succeed
    rerun_metrics | grep -xF 'runner_supervisor_lost_jobs_total{cause="lost_communication"} 1'
}

lose_a_job() {
    start_runner first 'runner(set_env("RUNNER_GRACEFUL_STOP_TIMEOUT"; "0"))'
    start_long_job first
    evict_pod first
    expect_ended_by_the_stop
}

test_the_rerun_cronjob_starts_a_lost_run_again() {
    start_github
    lose_a_job
    rerun_object 'github.tokenSecret=github,rerun.schedule=*/10 * * * *' | run_cronjob_pod
    expect_second_attempt_to_succeed
}
