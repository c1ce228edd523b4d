# shellcheck shell=bash
# Runners under docker alone.

test_docker_stop_drains_the_job() {
    local runner
    start_github_in_docker
    runner=$(docker run --detach --network "$NETWORK" --stop-timeout 3600 --env RUNNER_TERMINATION_GRACE_PERIOD=3600 \
        --env RUNNER_ORG=my-org --env "GITHUB_PAT=$PAT" --env "GITHUB_URL=$GITHUB" cluster.test/supervised-runner:test)
    defer docker rm --force "$runner"
    follow_container "$runner" runner
    start_job true true
    timeout "${PATIENCE:-300}" docker stop "$runner" &
    expect_job_to_drain "$TEST_DIR/runner.log"
    wait $!
    expect 0 docker inspect --format '{{.State.ExitCode}}' "$runner"
    expect_nothing_registered
}

compose() {
    env RUNNER_ORG=my-org GITHUB_PAT="$PAT" GITHUB_URL="$GITHUB" NETWORK="$NETWORK" \
        RUNNER_IMAGE=cluster.test/supervised-runner:test DIND_IMAGE=cluster.test/supervised-dind:test \
        timeout "${PATIENCE:-300}" docker-compose --project-name "$NETWORK" \
        --file docker/compose.yaml --file tests/cluster/compose.override.yaml "$@"
}

test_docker_compose_down_drains_the_job() {
    start_github_in_docker
    defer compose down --volumes --timeout 0
    compose up --detach --pull never
    follow_container "$(compose ps --quiet runner)" runner
    follow_container "$(compose ps --quiet dind)" dind
    start_docker_job
    compose down &
    expect_job_to_drain "$TEST_DIR/runner.log"
    wait $!
    wait_for "the runner's exit" grep -q 'exit 0' "$TEST_DIR/runner.log"
    expect_nothing_registered
}
