# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's, or a job's.
# ARC's scale sets, with the supervisor from `inject` and from the chart's policy.

# ARC's chart takes a minor version such as EKS's "31+" for 0, and then makes dind a plain container. No flag of Helm
# gives such a version, but any below 29 takes the same branch.
PLAIN_DIND=(--set containerMode.type=dind --kube-version 1.28.0)
INJECT=(--post-renderer runner-supervisor --post-renderer-args inject --post-renderer-args "--image=$SUPERVISOR_IMAGE")
IN_A_CONTAINER='{"container": "cluster.test/actions-runner:test"}'
WITH_A_SERVICE='{"container": "cluster.test/actions-runner:test", "services": ["cluster.test/service:test"]}'
ASK_THE_SERVICE='curl --fail --retry 30 --retry-connrefused --retry-delay 1 127.0.0.1:8080'

install_helm_plugin() {
    export HELM_DATA_HOME=$PWD/$TEST_DIR/helm
    helm plugin install deploy/helm-plugin
}

with_helm_3() { PATH=$PWD/target/tools/helm3/bin:$PATH "$@"; } # CMD...

# For each of plain, dind and plain-dind, a scale set with the team's values and a job that waits.
start_team_jobs() { # HELM_OPTION...
    install_scale_set plain --values "$TEAM/values.yaml" "$@"
    with_helm_3 install_scale_set dind --values "$TEAM/values.yaml" --set containerMode.type=dind "$@"
    install_scale_set plain-dind --values "$TEAM/values.yaml" "${PLAIN_DIND[@]}" "$@"
    scale_up plain
    scale_up dind
    scale_up plain-dind
    expect '["runner","dind"]' pod plain-dind '[.spec.containers[].name]'
    hold_job plain true true
    hold_docker_job dind
    hold_docker_job plain-dind
}

start_job_in_kubernetes_mode() { # NAME JOB_JSON SCRIPT HELM_OPTION...
    install_scale_set "$1" --values "$TEAM/values.yaml" --values "$TEAM/kubernetes.values.yaml" "${@:4}"
    provide_work_volume "$1"
    scale_up "$1"
    hold_job "$1" "[ \$(hostname) = $1-workflow ]; $3" "$3" "$2"
}

# The mock is on the runner's image, and would be taken for one.
check_pods() { kube get pods --field-selector metadata.name!=github --output yaml | runner-supervisor inject --check || :; }

expect_lost() { # NAME
    wait_until_ended "$1"
    [ "$(outcome "$1")" != succeeded ] || fail "the job of $1 survived, so this drain proves nothing"
}

test_alone_drain_spares_the_jobs_of_injected_scale_sets() {
    start_arc
    install_helm_plugin
    start_team_jobs "${INJECT[@]}"
    install_scale_set by-hand --values "$TEAM/by-hand.values.yaml" "${PLAIN_DIND[@]}" "${INJECT[@]}"
    scale_up by-hand
    hold_docker_job by-hand
    install_scale_set control --values "$TEAM/values.yaml"
    scale_up control
    hold_job control true true
    check_pods | tee "$TEST_DIR/check.log"
    grep -q '/control .*unprotected' "$TEST_DIR/check.log"
    expect 'runners: 4 protected, 1 with faults, 0 in doubt, 0 left out' tail -n 1 "$TEST_DIR/check.log"

    drain_under_the_held_jobs
    expect_survived plain dind plain-dind by-hand
    expect_the_teams_own_parts plain dind plain-dind
    expect_lost control
    expect_the_drain_to_end
}

test_alone_drain_spares_the_jobs_of_scale_sets_under_the_policy() {
    start_arc
    start_policy
    start_team_jobs
    expect 'runners: 3 protected, 0 with faults, 0 in doubt, 0 left out' check_pods
    drain_under_the_held_jobs
    expect_survived plain dind plain-dind
    expect_the_teams_own_parts plain dind plain-dind
    expect_the_drain_to_end
}

# The control's runner is supervised too, but nothing has lengthened the grace period of its job's pod.
test_alone_drain_spares_a_job_in_kubernetes_mode_with_inject() {
    skip_without RIG_RUNNER_DIR
    skip_without HOOKS_DIR
    start_arc
    install_helm_plugin
    start_job_in_kubernetes_mode injected "$IN_A_CONTAINER" true "${INJECT[@]}"
    install_scale_set novolume --values "$TEAM/values.yaml" --set containerMode.type=kubernetes-novolume "${INJECT[@]}"
    scale_up novolume
    hold_job novolume true true "$IN_A_CONTAINER"
    install_scale_set control --values "$TEAM/values.yaml" --values "$TEAM/kubernetes.values.yaml" "${INJECT[@]}"
    provide_work_volume control
    scale_up control 'runner(unset_env("ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE"))'
    hold_job control true true "$IN_A_CONTAINER"
    drain_under_the_held_jobs
    expect_survived injected novolume
    expect_the_teams_own_parts injected novolume
    expect_lost control
    expect_the_drain_to_end
}

test_alone_drain_spares_a_job_and_its_service_in_kubernetes_mode_under_the_policy() {
    skip_without RIG_RUNNER_DIR
    skip_without HOOKS_DIR
    start_arc
    start_policy
    start_job_in_kubernetes_mode served "$WITH_A_SERVICE" "$ASK_THE_SERVICE"
    drain_under_the_held_jobs
    expect_survived served
    expect_the_teams_own_parts served
    expect_the_drain_to_end
}

# Takes the pod spec on stdin.
apply_lone_pod() { as_pod | apply_jit_pod runner '.restartPolicy = "Never"'; }

test_scale_set_with_the_supervisor_added_by_hand_drains_the_job() {
    start_github
    yq --output-format json .template.spec "$TEAM/by-hand.values.yaml" | apply_lone_pod
    find_pod
    start_job true true
    evict
    expect_pod_to_drain
}

test_scale_set_with_inject_gives_a_job_all_of_a_shorter_deletion_and_then_reports_it() {
    local deleted
    start_github
    scale_set_pods 'runner .' | runner-supervisor inject --image "$SUPERVISOR_IMAGE" | jq '.items[0].spec' | apply_lone_pod
    find_pod
    start_job true true
    deleted=$SECONDS
    kube delete pod "$POD" --grace-period 30 --wait=false
    expect_ended_by_the_stop
    ((SECONDS - deleted >= 30))
    wait_until_ended "$POD"
    expect 143 exit_code "$POD" runner
}
