# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's.
# The chart of deploy/chart, as a release that is named after the test's namespace.

SUPERVISOR_IMAGE=cluster.test/runner-supervisor:test

# A cluster has one relay and one watch, so they are off unless a test that runs alone turns them on.
helm_chart() { # COMMAND HELM_OPTION...
    helm "$1" "$NAMESPACE" deploy/chart --namespace "$NAMESPACE" --values tests/cluster/chart.values.yaml \
        --set "image.repository=${SUPERVISOR_IMAGE%:*},image.tag=${SUPERVISOR_IMAGE#*:}" "${@:2}"
}

install_chart() { # HELM_OPTION...
    defer helm uninstall "$NAMESPACE" --namespace "$NAMESPACE"
    helm_chart install "$@"
}

# Prints as JSON the one object that the values turn on, for a test that has to edit it.
chart_object() { helm_chart template "$@" | yq --output-format json; } # HELM_OPTION...

# Not installed, since tests that run side by side share the accounts' admission policy.
apply_accounts() { # [ACCOUNT]
    helm_chart template --set "accounts.enabled=true,accounts.namespaces={$NAMESPACE}${1:+,accounts.names={$1\}}" | kubectl apply -f -
}

# Runs the pod of the CronJob on stdin once, to its end.
run_cronjob_pod() {
    jq '.spec.suspend = true' | kube create --dry-run=server --output json -f - |
        jq .spec.jobTemplate.spec.template.spec | as_pod pass | apply_helper .
    # shellcheck disable=SC2034 # The other files read it.
    POD=pass
    expect_clean_end
}

# Has the API server refuse a pod that misses the restricted level, or the requests and limits that a quota wants.
restrict_namespace() { # QUOTA
    kubectl label namespace "$NAMESPACE" pod-security.kubernetes.io/enforce=restricted
    kube create quota strict --hard "$1"
    wait_for "the quota's status" eval 'kube get quota strict --output json | jq --exit-status .status.used'
}

expect_refusal() { # TEXT CMD...
    local output
    if output=$("${@:2}" 2>&1); then fail "${*:2}: succeeded"; fi
    [[ $output == *"$1"* ]] || fail "${*:2}: expected '$1' in: $output"
    note "${*:2}: refused with $1"
}
