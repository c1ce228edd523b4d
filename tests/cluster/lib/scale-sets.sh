# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's.
# ARC's scale sets, from its own chart. These functions make each pod as its controller would.

TEAM=tests/cluster/team

start_arc() {
    skip_without ARC_DIR
    start_github
    install_crd "$ARC_DIR/config/crd/bases/actions.github.com_autoscalingrunnersets.yaml"
    kube create -f "$TEAM/scripts.yaml"
}

render_scale_set() { # NAME HELM_OPTION...
    helm template "$1" "$ARC_DIR/charts/gha-runner-scale-set" --namespace "$NAMESPACE" \
        --kube-version "$(api /version | jq --raw-output .gitVersion)" \
        --set "githubConfigUrl=$GITHUB/my-org,githubConfigSecret=github" \
        --set "controllerServiceAccount.name=$CONTROLLER,controllerServiceAccount.namespace=$CONTROLLER" "${@:2}"
}

# Creates what the chart renders, but for the finalizers, which only the controller would remove.
install_scale_set() { # NAME HELM_OPTION...
    render_scale_set "$@" >"$TEST_DIR/$1.yaml"
    validate <"$TEST_DIR/$1.yaml"
    kube create --dry-run=client --output json -f "$TEST_DIR/$1.yaml" | jq 'del(.metadata.finalizers)' | kube create -f -
}

# Makes one pod, with the scale set's name.
scale_up() { # NAME [EDIT]
    kube get autoscalingrunnerset "$1" --output json | pod_of_scale_set "$1" | apply_jit_pod "$1" "${2:-.}"
}

# Takes the AutoscalingRunnerSet on stdin.
pod_of_scale_set() { # POD
    jq --arg pod "$1" '.metadata.name as $name | .spec.template
        | {apiVersion: "v1", kind: "Pod"} + . | .metadata.name = $pod | .metadata.labels += {
            "actions-ephemeral-runner": "True", "app.kubernetes.io/component": "runner",
            "app.kubernetes.io/part-of": "gha-runner-scale-set", "actions.github.com/scale-set-name": $name}'
}

# Takes the pod on stdin, and gives its runner a JIT config and the controller's other variables.
apply_jit_pod() { # NAME [EDIT]
    kube create secret generic "$1" --from-literal "jitToken=$(jit_config "$1")"
    apply_helper 'runner(.env += [
        {name: "ACTIONS_RUNNER_INPUT_JITCONFIG", valueFrom: {secretKeyRef: {$name, key: "jitToken"}}},
        {name: "GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT", value: "actions-runner-controller/test"},
        {name: "ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE", value: "1"}]) | '"${2:-.}" --arg name "$1"
}

# The cluster has no provisioner. This is the volume for the claim of that pod, in a directory that its runner owns.
provide_work_volume() { # POD
    local volume=$NAMESPACE-$1
    jq --null-input --arg path "/var/lib/cluster.test/$volume" '{restartPolicy: "Never",
        volumes: [{name: "work", hostPath: {$path, type: "DirectoryOrCreate"}}],
        containers: [{name: "chown", image: "service", command: ["chown", "1001:1001", "/work"],
            volumeMounts: [{name: "work", mountPath: "/work"}]}]}' | as_pod provisioner | apply_helper .
    wait_until_ended provisioner
    release_pod provisioner >/dev/null
    kube delete pod provisioner
    jq --null-input --arg name "$volume" --arg namespace "$NAMESPACE" --arg claim "$1-work" '{
        apiVersion: "v1", kind: "PersistentVolume", metadata: {$name}, spec: {
            storageClassName: "work", accessModes: ["ReadWriteOnce"], capacity: {storage: "1Gi"},
            claimRef: {$namespace, name: $claim}, hostPath: {path: "/var/lib/cluster.test/\($name)"}}}' | kubectl create -f -
    defer kubectl delete persistentvolume "$volume" --wait=false
}

team_journal() { container "$1" ship-journal '.state.terminated.message // ""'; } # POD

# All that team/values.yaml asks for took effect, and in order.
expect_the_teams_own_parts() { # POD...
    local name journal=(
        "init container" "wrapper: --pool two words on 0027" job-started "preStop: it's theirs" job-completed "wrapper: exit 0")
    for name; do
        expect "$(printf '%s\n' "${journal[@]}")" team_journal "$name"
        expect 'payments true' pod "$name" '.metadata | "\(.labels.team) \(.annotations["example.com/scrape"])"'
    done
}
