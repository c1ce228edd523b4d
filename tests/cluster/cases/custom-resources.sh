# shellcheck shell=bash
# The custom resources of deploy/, against their owners' CRDs.

test_legacy_arc_crds_accept_the_resources() {
    skip_without ARC_DIR
    start_namespace
    install_crd "$ARC_DIR/config/crd/bases/actions.summerwind.dev_runnerdeployments.yaml"
    install_crd "$ARC_DIR/config/crd/bases/actions.summerwind.dev_runnersets.yaml"
    expect_valid runner-deployment.yaml
    expect_valid runner-set.yaml
}

test_keda_crds_accept_the_scaled_job() {
    skip_without KEDA_DIR
    start_namespace
    install_crd "$KEDA_DIR/config/crd/bases/keda.sh_scaledjobs.yaml"
    install_crd "$KEDA_DIR/config/crd/bases/keda.sh_triggerauthentications.yaml"
    expect_valid scaled-job.yaml
}

# Takes a resource with no supervisor on stdin.
expect_valid_once_injected() {
    runner-supervisor inject --image "$SUPERVISOR_IMAGE" | validate
    grep -q install-runner-supervisor "$TEST_DIR/resources"
}

test_legacy_arc_crds_accept_what_inject_makes() {
    skip_without ARC_DIR
    start_namespace
    install_crd "$ARC_DIR/config/crd/bases/actions.summerwind.dev_runnerdeployments.yaml"
    install_crd "$ARC_DIR/config/crd/bases/actions.summerwind.dev_runnersets.yaml"
    yq '.spec.template.spec |= pick(["organization"])' deploy/runner-deployment.yaml | expect_valid_once_injected
    yq '.spec.template.spec = {}' deploy/runner-set.yaml | expect_valid_once_injected
}

test_keda_crds_accept_what_inject_makes() {
    skip_without KEDA_DIR
    start_namespace
    install_crd "$KEDA_DIR/config/crd/bases/keda.sh_scaledjobs.yaml"
    yq 'select(.kind == "ScaledJob") | .spec.jobTargetRef.template.spec.containers =
        [{"name": "runner", "image": "actions-runner", "command": ["/start.sh"]}]' deploy/scaled-job.yaml | expect_valid_once_injected
}
