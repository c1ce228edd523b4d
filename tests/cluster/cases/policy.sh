# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's.
# The chart's admission policies, on the real API server and kubelet.

# Prints a List with a scale set's pod for each case.
scale_set_pods() { # CASES
    local name edit items=
    while read -r name edit; do items+="${items:+,} (.metadata.name = \"$name\" | .spec |= ($edit))"; done <<<"$1"
    jq --null-input "$POD_EDITS $POLICY_EDITS"'{apiVersion: "v1", kind: "List", items: [
        {apiVersion: "v1", kind: "Pod", metadata: {labels: {"actions-ephemeral-runner": "True"}},
            spec: {restartPolicy: "Never", containers: [{name: "runner", image: "actions-runner", command: ["/home/runner/run.sh"]}]}}
        | ('"$items"')]}'
}

job_pods() { scale_set_pods "$1" | jq '.items[].metadata.labels = {"runner-pod": "runner"}'; } # CASES
opted_out() { jq '.items[].metadata.labels["runner-supervisor/inject"] = "false"'; }

# What the API server would store of the pods on stdin, less what is new each time, such as the name of the token's volume.
# Only `inject` notes which variables it has set, and the order of volumes and mounts means nothing.
admitted() { # [NAMESPACE]
    kubectl --namespace "${1:-$NAMESPACE}" create --dry-run=server --output json -f - | jq --sort-keys '
        {name: .metadata.name, metadata: .metadata | {labels, annotations}, spec}
        | del(.. | arrays[] | objects | select(.name // "" | startswith("kube-api-access-")))
        | del(.metadata.annotations["runner-supervisor/env"]) | .metadata.annotations //= {}
        | (.. | objects | (.volumes, .volumeMounts) | arrays) |= sort_by(.name)'
}

grace_after_admission() { "$1" 'a .' | admitted | jq .spec.terminationGracePeriodSeconds; } # scale_set_pods|job_pods

start_policy() { # HELM_OPTION...
    install_chart --set "policy.enabled=true,policy.namespaces={$NAMESPACE},policy.gracePeriodSeconds=1800" "$@"
    wait_for "the runners' policy" prints 1800 grace_after_admission scale_set_pods
    wait_for "the jobs' policy" prints 1800 grace_after_admission job_pods
}

# The namespace default is not among the policy's.
expect_untouched() {
    local pods
    pods=$(cat)
    admitted default <<<"$pods" >"$TEST_DIR/without-policy.json"
    admitted <<<"$pods" | diff --unified "$TEST_DIR/without-policy.json" -
}

edit_policy() { kubectl get mutatingadmissionpolicy "$NAMESPACE" --output json | jq "$1" | kubectl replace -f -; } # FILTER

# `inject` gets each pod as a scale set, of which ARC would make that pod. INJECTOR is the command that runs the binary.
injected() { # INJECT_OPTION...
    jq '.items[] |= {apiVersion: "actions.github.com/v1alpha1", kind: "AutoscalingRunnerSet", metadata, spec: {template: {metadata, spec}}}' |
        "${INJECTOR[@]}" inject --image "$SUPERVISOR_IMAGE" --grace-period 1800 "$@" |
        jq '.items[] |= {apiVersion: "v1", kind: "Pod"} + .spec.template'
}

expect_the_same_pods() { # INJECT_OPTION...
    scale_set_pods "$INJECTED_CASES" | admitted >"$TEST_DIR/policy.json"
    scale_set_pods "$INJECTED_CASES" | injected "$@" >"$TEST_DIR/injected.json"
    admitted default <"$TEST_DIR/injected.json" >"$TEST_DIR/inject.json"
    diff --unified=8 --show-function-line '^  "name"' "$TEST_DIR/inject.json" "$TEST_DIR/policy.json"
    expect "$(wc -l <<<"$INJECTED_CASES")" grep -c '"--kubelet"' "$TEST_DIR/policy.json"
    expect_untouched <"$TEST_DIR/injected.json"
}

test_policy_and_inject_give_the_same_pods() {
    local INJECTOR=(docker run --rm --interactive --network none "$SUPERVISOR_IMAGE")
    start_namespace
    start_policy --set policy.relay=true
    expect_the_same_pods
    expect 'RUNNER_NODE_IP RUNNER_STOP_NOTICE RUNNER_POD_UID RUNNER_TERMINATION_GRACE_PERIOD' \
        jq --raw-output 'select(.name == "stock") | .spec.containers[0].env | map(.name) | join(" ")' "$TEST_DIR/policy.json"
}

test_policy_and_inject_give_the_same_pods_with_settings_and_the_binary_in_the_image() {
    local INJECTOR=(runner-supervisor) text=$'it\'s "a" \\ <b>  #\n{{c}} \u00e9'
    start_namespace
    jq --null-input --arg text "$text" '{policy: {binary: "/bin/runner-supervisor",
        env: {A: $text, RUNNER_LOG_FORMAT: "json", RUNNER_TERMINATION_GRACE_PERIOD: "30m"}}}' >"$TEST_DIR/values.json"
    start_policy --values "$TEST_DIR/values.json"
    # This release has no relay, and the policy follows that.
    expect_the_same_pods --no-relay --binary /bin/runner-supervisor \
        --env "A=$text" --env RUNNER_LOG_FORMAT=json --env RUNNER_TERMINATION_GRACE_PERIOD=30m
    expect_refusal 'is a credential' helm_chart template --set policy.enabled=true,policy.env.GITHUB_PAT=a
}

test_policy_and_inject_leave_the_same_pods_alone() {
    local INJECTOR=(runner-supervisor) case after
    start_namespace
    start_policy
    scale_set_pods "$LEFT_ALONE_CASES" | expect_untouched
    while read -r case; do
        after=$(scale_set_pods "$case" | injected 2>"$TEST_DIR/inject.log" || :)
        grep -E 'ERROR|left out' "$TEST_DIR/inject.log" || fail "inject does not name ${case%% *}"
        [ -z "$after" ] || diff <(scale_set_pods "$case" | jq --sort-keys .) <(jq --sort-keys . <<<"$after")
    done <<<"$LEFT_ALONE_CASES"
    scale_set_pods "$BY_HAND_CASES" | expect_untouched
    diff <(scale_set_pods "$BY_HAND_CASES" | jq '.items[].spec.containers[].command') \
        <(scale_set_pods "$BY_HAND_CASES" | injected | jq '.items[].spec.containers[].command')
    scale_set_pods 'a .' | opted_out | expect_untouched
    job_pods 'a .' | opted_out | expect_untouched
    scale_set_pods 'a .' | jq 'del(.items[].metadata.labels)' | expect_untouched
    expect '[30,null]' eval 'scale_set_pods "a ." | admitted default | jq --compact-output ".spec | [.terminationGracePeriodSeconds, .initContainers]"'
    expect 30 eval 'job_pods "a ." | admitted default | jq .spec.terminationGracePeriodSeconds'
}

test_policy_that_fails_in_its_last_step_leaves_the_pod_untouched() {
    start_namespace
    start_policy
    edit_policy '.spec.variables[-1].expression = "[{\"/spec/no/such/path\": dyn(1)}]"'
    wait_for "the broken policy" prints 30 grace_after_admission scale_set_pods
    scale_set_pods 'a with_dind' | expect_untouched
    # The control: it does fail, and what it leaves alone it leaves with no error.
    edit_policy '.spec.failurePolicy = "Fail"'
    wait_for "a refusal" eval '{ grace_after_admission scale_set_pods 2>&1 || :; } | grep /spec/no/such/path'
    scale_set_pods "$LEFT_ALONE_CASES" | expect_untouched
}

test_policy_gives_pods_that_a_restricted_namespace_and_a_quota_accept() {
    local strict='kubernetes_mode | .securityContext = {runAsNonRoot: true, seccompProfile: {type: "RuntimeDefault"}}
        | with_dind | .containers[] += {securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: ["ALL"]}},
            resources: {limits: {cpu: "500m", memory: "512Mi"}}}'
    start_namespace
    start_policy
    # The pod's own containers use all of it but the share of stop-job-pods.
    restrict_namespace requests.cpu=1050m,limits.cpu=1050m,requests.memory=1056Mi,limits.memory=1056Mi
    scale_set_pods "strict ${strict//$'\n'/}" | kube create --dry-run=server --output json -f - >"$TEST_DIR/pod.json"
    expect 'install-runner-supervisor Guaranteed' jq --raw-output '.spec.initContainers[0].name + " " + .status.qosClass' "$TEST_DIR/pod.json"
    expect_refusal 'violates PodSecurity' grace_after_admission scale_set_pods
}

test_policy_injects_a_stock_pod_which_then_drains_its_job() {
    start_github
    start_policy
    scale_set_pods 'runner .' | jq '.items[0]' |
        apply 'runner(set_env("ACTIONS_RUNNER_INPUT_JITCONFIG"; $config))' --arg config "$(jit_config runner)"
    find_pod
    start_job true true
    evict
    expect_pod_to_drain
}

test_policy_gives_a_jobs_pod_the_grace_period_and_each_container_a_hook() {
    start_namespace
    start_policy
    job_pods 'services with_dind | dind(.lifecycle.postStart.exec.command = ["true"])
chosen .terminationGracePeriodSeconds = 600 | with_dind | dind(hook({exec: {command: ["own"]}}))
none .terminationGracePeriodSeconds = 0' | admitted >"$TEST_DIR/pods.json"
    expect '[1800,{"preStop":{"sleep":{"seconds":1800}}},{"postStart":{"exec":{"command":["true"]}},"preStop":{"sleep":{"seconds":1800}}}]
[600,{"preStop":{"sleep":{"seconds":600}}},{"preStop":{"exec":{"command":["own"]}}}]
[0,null]' jq --compact-output '.spec | [.terminationGracePeriodSeconds, .containers[].lifecycle]' "$TEST_DIR/pods.json"
}

test_policy_keeps_a_jobs_service_through_an_eviction_but_not_past_the_hooks_deletion() {
    local name watcher
    local service='runner(.command = ["sh", "-c", "trap exit TERM; echo up; sleep 1d & wait"])'
    start_github
    start_policy
    for name in evicted deleted; do job_pods "$name $service" | jq '.items[0]' | apply_helper .; done
    job_pods "control $service" | opted_out | jq '.items[0]' | apply_helper .
    for name in evicted deleted control; do follow "$name" runner; done
    evict_pod evicted
    evict_pod control
    wait_until_ended control

    # As the container hooks delete it: the object goes at once, so only a process in the pod shows its end.
    kube patch pod deleted --type merge --patch '{"metadata": {"finalizers": null}}'
    kube exec deleted -- sh -c 'echo in; sleep 1d' >"$TEST_DIR/watcher.log" 2>&1 &
    watcher=$!
    wait_for "the process in the pod" grep -qx in "$TEST_DIR/watcher.log"
    api "/api/v1/namespaces/$NAMESPACE/pods/deleted?gracePeriodSeconds=0" --request DELETE >/dev/null
    wait_for "the end of the deleted pod's container" eval "! kill -0 $watcher"

    kube exec evicted -- true
    "$CLUSTER" kill "$(container evicted runner .containerID)"
}
