# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's, or a container's.
# Legacy ARC. The controller does not run here: the tests shape the pod as it would.

# What ARC forces on the docker container: its own text from a checkout, or else a hook that waits in the same way.
forced_hook() {
    if [ -n "${ARC_DIR:-}" ]; then
        grep -oP '(?<=`)timeout .*Prestop hook.*(?=`)' "$ARC_DIR/controllers/actions.summerwind.net/runner_controller.go"
    else
        echo 'timeout "${RUNNER_GRACEFUL_STOP_TIMEOUT:-15}" sh -c "until [ ! -f /runner/.runner ]; do sleep 1; done"'
    fi
}

# Takes a pod spec with the containers `runner` and `docker` on stdin.
apply_legacy_pod() { # RESTART_POLICY ORGANIZATION
    local hook
    hook=$(forced_hook)
    as_pod | apply '
        .restartPolicy = $policy
        | .volumes = [{name: "runner", emptyDir: {}}, {name: "work", emptyDir: {}},
            {name: "var-run", emptyDir: {medium: "Memory", sizeLimit: "1M"}}]
        | .containers[].volumeMounts = [{name: "runner", mountPath: "/runner"},
            {name: "work", mountPath: "/runner/_work"}, {name: "var-run", mountPath: "/run"}]
        | runner(.env += ({
            RUNNER_ORG: $organization, RUNNER_REPO: "", RUNNER_ENTERPRISE: "", RUNNER_LABELS: "", RUNNER_GROUP: "",
            RUNNER_NAME: "runner", RUNNER_TOKEN: $token, RUNNER_WORKDIR: "/runner/_work", RUNNER_EPHEMERAL: "true",
            RUNNER_STATUS_UPDATE_HOOK: "false", DOCKER_ENABLED: "true", DOCKERD_IN_RUNNER: "false",
            DOCKER_HOST: "unix:///run/docker.sock"} | to_entries | map({name: .key, value})))
        | container("docker"; set_env("DOCKER_GROUP_GID"; "1001") + {
            image: "docker:dind", securityContext: {privileged: true},
            args: ["dockerd", "--host=unix:///run/docker.sock", "--group=$(DOCKER_GROUP_GID)"],
            lifecycle: {preStop: {exec: {command: ["/bin/sh", "-c", $hook]}}}})' \
        --arg policy "$1" --arg organization "$2" --arg token "$(registration_token)" --arg hook "$hook"
}

test_legacy_arc_runner_deployment_drains_the_job() {
    start_github
    manifest runner-deployment.yaml .spec.template.spec |
        jq '{terminationGracePeriodSeconds, containers: [.containers[0] + {image, env}, .containers[1] + {env: .dockerEnv}]}' |
        apply_legacy_pod Never "$(yq .spec.template.spec.organization deploy/runner-deployment.yaml)"
    find_pod
    start_docker_job
    evict
    expect_pod_to_drain
}

test_legacy_arc_runner_set_drains_the_job() {
    start_github
    manifest runner-set.yaml .spec.template.spec |
        apply_legacy_pod Always "$(yq .spec.organization deploy/runner-set.yaml)"
    find_pod
    start_docker_job
    evict
    expect_pod_to_drain
}

# The pid file names the supervisor itself, as after a container restart.
test_legacy_arc_with_dockerd_in_the_runner_stops_it_last() {
    start_github
    jq --null-input '{restartPolicy: "Never", terminationGracePeriodSeconds: 3600, volumes: [{name: "runner", emptyDir: {}}],
        containers: [{name: "runner", image: "supervised-legacy-dind", securityContext: {privileged: true},
            command: ["sh", "-c", "echo 1 | sudo tee /var/run/docker.pid && exec runner-supervisor"],
            volumeMounts: [{name: "runner", mountPath: "/runner"}]}]}' | as_pod | apply 'runner(
        set_env("DOCKERD_IN_RUNNER"; "true") | set_env("MTU"; "1400") | set_env("RUNNER_ORG"; "my-org")
        | set_env("RUNNER_TOKEN"; $token) | set_env("RUNNER_TERMINATION_GRACE_PERIOD"; "3600"))' \
        --arg token "$(registration_token)"
    find_pod
    start_docker_job
    expect 1400 kube exec "$POD" -- cat /sys/class/net/docker0/mtu
    evict
    expect_pod_to_drain
    wait_for "the order of the end" grep -qzP '(?s)deregistered runner.*Daemon shutdown complete.*sidecars released' "$RUNNER_LOG"
}
