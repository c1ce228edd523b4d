# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's, or a container's.
# Cleanup steps of a job that runs in a container. Only the real runner can run one.

# The runner always pulls a job's image, and the cluster has no registry.
IMAGE_WITHOUT_A_PULL='
    tar -c -C / bin | docker import - job
    mkdir /tmp/bin
    printf "#!/bin/sh\n[ \$1 = pull ] || exec /usr/bin/docker \"\$@\"\n" >/tmp/bin/docker
    chmod +x /tmp/bin/docker'

test_a_container_job_that_is_out_of_time_cleans_up_and_fails() {
    skip_without RIG_RUNNER_DIR
    start_github
    launch job.yaml 'runner(set_env("PATH"; "/tmp/bin:/usr/local/bin:/usr/bin:/bin")
        | set_env("RUNNER_GRACEFUL_STOP_TIMEOUT"; "0") | set_env("RUNNER_CLEANUP_TIMEOUT"; "30m"))'
    wait_until_listening 1
    kube exec "$POD" --container runner -- sh -ec "$IMAGE_WITHOUT_A_PULL"
    github jobs '{"container": "job", "steps": [
        {"name": "work", "run": "trap \"exit 0\" INT TERM; echo $$ >/__w/step; while :; do sleep 1; done"},
        {"name": "deploy", "run": "true"},
        {"name": "still-running", "if": "always()", "run": "kill -0 $(cat /__w/step)"}]}'
    wait_for "the step" kube exec "$POD" --container runner -- test -s /home/runner/_work/step
    evict
    expect_result failed
    expect '["failed","skipped","succeeded","succeeded"]' verdict \
        '.jobs[0].steps | map({(.[0]): .[1]}) | add | [.work, .deploy, .["still-running"], .["Stop containers"]]'
    expect_clean_end
    expect_nothing_registered
}
