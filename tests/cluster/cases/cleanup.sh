# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's, or a container's.
# A job that runs in a container, and is out of time. Only the real runner can run one.

# The runner always pulls a job's image, and the cluster has no registry.
IMAGE_WITHOUT_A_PULL='
    tar -c -C / bin | docker import - job
    mkdir /tmp/bin
    printf "#!/bin/sh\n[ \$1 = pull ] || exec /usr/bin/docker \"\$@\"\n" >/tmp/bin/docker
    chmod +x /tmp/bin/docker'

# Returns when the job's first step runs. That step copies runner-stop.json to _work/seen once it appears.
start_container_job() { # EDIT
    skip_without RIG_RUNNER_DIR
    start_github
    launch job.yaml 'runner(set_env("PATH"; "/tmp/bin:/usr/local/bin:/usr/bin:/bin")) | '"$1"
    wait_until_listening 1
    kube exec "$POD" --container runner -- sh -ec "$IMAGE_WITHOUT_A_PULL"
    github jobs '{"container": "job", "steps": [
        {"name": "work", "run": "trap \"exit 0\" INT TERM; echo $$ >/__w/step; while :; do cp $RUNNER_TEMP/runner-stop.json /__w/seen 2>/dev/null || :; sleep 1; done"},
        {"name": "deploy", "run": "true"},
        {"name": "still-running", "if": "always()", "run": "kill -0 $(cat /__w/step)"}]}'
    wait_for "the step" kube exec "$POD" --container runner -- test -s /home/runner/_work/step
}

test_a_container_job_that_is_out_of_time_cleans_up_and_fails() {
    start_container_job 'runner(set_env("RUNNER_GRACEFUL_STOP_TIMEOUT"; "0") | set_env("RUNNER_CLEANUP_TIMEOUT"; "30m"))'
    evict
    expect_ended_by_the_stop
    expect '["failed","skipped","succeeded","succeeded"]' verdict \
        '.jobs[0].steps | map({(.[0]): .[1]}) | add | [.work, .deploy, .["still-running"], .["Stop containers"]]'
    expect true job_field build '.summary | contains("The runner was taken away")'
    expect_clean_end
    expect_nothing_registered
}

test_a_container_job_sees_the_stop_file_and_is_annotated_in_an_abort() {
    start_container_job .
    evict
    wait_for "the step to see the stop" kube exec "$POD" --container runner -- grep prestop /home/runner/_work/seen
    kube exec "$POD" --container runner -- sh -c 'kill -QUIT 1'
    expect_ended_by_the_stop
    expect true job_field build '.summary | contains("The runner was taken away")'
    expect_clean_end
}

test_a_container_job_is_annotated_at_the_last_call() {
    start_container_job .
    kube delete pod "$POD" --grace-period 5 --wait=false
    expect_ended_by_the_stop
    wait_until_ended "$POD"
    expect 0 exit_code "$POD" runner
}
