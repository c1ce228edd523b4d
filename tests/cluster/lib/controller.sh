# shellcheck shell=bash
# ARC's real controller, from its own chart and the binaries in ARC_BIN_DIR. It would act on every test's scale sets,
# so it is for test_alone_* tests.

# The account that ARC's scale-set chart grants a role to.
CONTROLLER=arc

start_controller() {
    local chart=$ARC_DIR/charts/gha-runner-scale-set-controller crd
    for crd in "$chart"/crds/*.yaml; do install_crd "$crd"; done
    remove_leftover_scale_sets
    kubectl create namespace "$CONTROLLER" --dry-run=client --output json | kubectl apply -f -
    share_cpu_evenly "$CONTROLLER"
    helm template "$CONTROLLER" "$chart" --namespace "$CONTROLLER" \
        --set "image.repository=cluster.test/arc,image.tag=test,serviceAccount.name=$CONTROLLER" \
        --set flags.logLevel=info >"$TEST_DIR/controller.yaml"
    defer kubectl delete -f "$TEST_DIR/controller.yaml"
    kubectl apply -f "$TEST_DIR/controller.yaml"
    defer save_controller_log
    kubectl --namespace "$CONTROLLER" wait deployment --all --for condition=Available --timeout "${PATIENCE:-300}s"
}

# The controller works on one scale set at a time, and spends 30 s on each whose mock GitHub has gone.
remove_leftover_scale_sets() {
    local namespace name
    kubectl delete autoscalingrunnersets --all --all-namespaces --wait=false
    kubectl get autoscalingrunnersets --all-namespaces --no-headers | while read -r namespace name _; do
        kubectl --namespace "$namespace" patch autoscalingrunnerset "$name" --type merge --patch '{"metadata": {"finalizers": null}}'
    done
}

save_controller_log() {
    kubectl --namespace "$CONTROLLER" logs --selector app.kubernetes.io/name=gha-rs-controller --tail -1 >"$TEST_DIR/controller.txt"
}

# Gives each container that asks for no CPU the request that `apply` gives, so that its pod does not starve.
share_cpu_evenly() { # NAMESPACE
    kubectl --namespace "$1" apply -f - <<<'{"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "cpu"},
        "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "10m"}}]}}'
}

# ARC 0.14.2 can create a new scale set's EphemeralRunnerSet twice, and leave its listener with the name of one that it
# has deleted. Such a listener fails for ever, so it is deleted here, and ARC makes another.
has_scaled_up() { # SCALE_SET
    local own=(--selector "actions.github.com/scale-set-name=$1,actions.github.com/scale-set-namespace=$NAMESPACE") set
    if kube get ephemeralrunners "${own[@]}" --output name | grep .; then return; fi
    sleep 2
    set=$(kubectl --namespace "$CONTROLLER" get autoscalinglisteners "${own[@]}" --output 'jsonpath={.items[*].spec.ephemeralRunnerSetName}')
    kube get ephemeralrunnersets ${set:+"$set"} || kubectl --namespace "$CONTROLLER" delete autoscalinglisteners "${own[@]}"
    return 1
}
