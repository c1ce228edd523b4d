# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's.
# ARC scale sets. The controller does not run here: the tests make the pod and add its JIT config, as it would.

# Takes the pod spec on stdin.
apply_scale_set_pod() {
    as_pod | apply 'del(.serviceAccountName) | .restartPolicy = "Never"
        | runner(set_env("ACTIONS_RUNNER_INPUT_JITCONFIG"; $config))' --arg config "$(jit_config runner)"
}

# Prints the pod spec that the chart makes of a values file, once the CRD has accepted the resource.
render_chart() { # FILE
    helm template runners "$ARC_DIR/charts/gha-runner-scale-set" --values "deploy/$1" --namespace "$NAMESPACE" \
        --kube-version "$(api /version | jq --raw-output .gitVersion)" \
        --set controllerServiceAccount.name=arc,controllerServiceAccount.namespace=arc >"$TEST_DIR/chart.yaml"
    install_crd "$ARC_DIR/config/crd/bases/actions.github.com_autoscalingrunnersets.yaml" >&2
    validate <"$TEST_DIR/chart.yaml" >&2
    yq --output-format json 'select(.kind == "AutoscalingRunnerSet") | .spec.template.spec' "$TEST_DIR/chart.yaml"
}

test_scale_set_values_install_the_supervisor_over_the_stock_image() {
    start_github
    manifest scale-set.values.yaml .template.spec | apply_scale_set_pod
    find_pod
    start_job true true
    evict
    expect_pod_to_drain
}

test_scale_set_rendered_by_the_chart_drains_the_job() {
    skip_without ARC_DIR
    start_github
    render_chart scale-set.values.yaml | apply_scale_set_pod
    find_pod
    start_job true true
    evict
    expect_pod_to_drain
}

test_scale_set_with_dind_rendered_by_the_chart_drains_the_job() {
    skip_without ARC_DIR
    start_github
    render_chart scale-set-dind.values.yaml | apply_scale_set_pod
    find_pod
    start_docker_job
    evict
    expect_pod_to_drain
}

test_scale_set_values_give_a_job_all_of_a_shorter_deletion_and_then_report_it() {
    local deleted
    start_github
    manifest scale-set.values.yaml .template.spec | apply_scale_set_pod
    find_pod
    start_job true true
    deleted=$SECONDS
    kube delete pod "$POD" --grace-period 30 --wait=false
    expect_ended_by_the_stop
    ((SECONDS - deleted >= 30))
    expect_clean_end
}
