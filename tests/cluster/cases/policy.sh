# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's.
# The chart's admission policies, on the real API server and kubelet.

# A case is a line with a name and an edit of the spec of ARC's stock pod. The edit may use these too.
POLICY_EDITS='
def hook($preStop): .lifecycle.preStop = $preStop;
def copy($value): runner(set_env("RUNNER_TERMINATION_GRACE_PERIOD"; $value));
def from_secret($name): .env += [{$name, valueFrom: {secretKeyRef: {name: "github", key: "github_token"}}}];
def on($mountPath): .volumeMounts += [{name: "shared", $mountPath}];
def with_volume: .volumes += [{name: "shared", emptyDir: {}}];
def with_dind: .containers += [{name: "dind", image: "docker:dind"}];
def shared_dind: with_dind | with_volume | runner(on("/var/run")) | dind(on("/run/"));
def kubernetes_mode: .automountServiceAccountToken = true | runner(set_env("ACTIONS_RUNNER_CONTAINER_HOOKS"; "/home/runner/k8s/index.js")
    | .env += [{name: "ACTIONS_RUNNER_POD_NAME", valueFrom: {fieldRef: {fieldPath: "metadata.name"}}}]);
'

INJECTED_CASES='stock .
other-stock runner(.command = ["/actions-runner/run.sh"])
stock-with-args runner(.args = ["--once"])
stock-with-a-pat runner(from_secret("GITHUB_PAT"))
wrapper runner(.command = ["/bin/bash", "-c"] | .args = ["setup \"on\" $(A); exec ./run.sh"])
similar-path runner(.command = ["/runner-supervisor-team/start"])
own-parts with_volume | .initContainers = [{name: "setup", image: "setup"}] | runner(on("/opt") | set_env("A"; "0755"))
runner-second .containers |= [{name: "log", image: "log"}] + .
exec-hook runner(hook({exec: {command: ["sh", "-c", "echo \"$1\"", "a b"]}}))
sleep-hook runner(hook({sleep: {seconds: 5}}))
http-hook runner(hook({httpGet: {port: 80}}))
tcp-hook runner(hook({tcpSocket: {port: 80}}))
post-start runner(.lifecycle.postStart.exec.command = ["true"])
chosen-grace .terminationGracePeriodSeconds = 2000000
no-grace .terminationGracePeriodSeconds = 0
copy-seconds copy("900")
copy-duration copy("1H30m")
copy-words copy("1.5 hours 2min")
copy-fraction copy("100.5")
copy-empty copy("")
copy-nonsense copy("soon")
copy-too-long copy("99999999999999999999")
copy-agrees .terminationGracePeriodSeconds = 600 | copy("10m")
copy-disagrees .terminationGracePeriodSeconds = 600 | copy("900") | runner(set_env("A"; "b"))
copy-twice copy("100") | runner(.env += [.env[0] + {value: "200"}])
copy-pod copy("pod")
copy-expanded copy("$(A)")
copy-from-secret runner(from_secret("RUNNER_TERMINATION_GRACE_PERIOD"))
dind-shared shared_dind
dind-unshared with_dind
dind-half-shared with_dind | with_volume | dind(on("/run"))
dind-socket-dir with_dind | with_volume | (runner(on("/run/docker")) | dind(on("/run/docker")))
dind-sub-path shared_dind | dind(.volumeMounts[0].subPath = "a")
dind-mount-below shared_dind | .volumes += [{name: "b", emptyDir: {}}] | dind(.volumeMounts += [{name: "b", mountPath: "/run/runner-supervisor"}])
dind-own-state with_dind | with_volume | .containers[] |= (on("/state") | set_env("RUNNER_STATE_DIR"; "/state/a"))
dind-state-apart shared_dind | runner(set_env("RUNNER_STATE_DIR"; "/tmp/state"))
dind-exec-hook shared_dind | dind(hook({exec: {command: ["docker", "system", "prune"]}}))
dind-sleep-hook with_dind | dind(hook({sleep: {seconds: 5}}))
dind-http-hook with_dind | dind(hook({httpGet: {port: 80}}))
dind-each-sign shared_dind | .containers += [{name: "docker", image: "a"}, {name: "b", image: "my-dind"}, {name: "c", image: "c", args: ["dockerd"]}]
dind-native .initContainers = [{name: "dind", image: "docker:dind", restartPolicy: "Always"}]
kubernetes-mode kubernetes_mode
kubernetes-mode-grace kubernetes_mode | .terminationGracePeriodSeconds = 600
kubernetes-mode-own-template kubernetes_mode | runner(set_env("ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE"; "/template.yaml"))
kubernetes-mode-empty-template kubernetes_mode | runner(set_env("ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE"; ""))
docker-hooks runner(set_env("ACTIONS_RUNNER_CONTAINER_HOOKS"; "/docker/index.js"))
root .securityContext.runAsUser = 0
other-user .securityContext.runAsUser = 1001
pod-resources .resources.requests = {cpu: "1", memory: "1Gi"}
large with_dind | kubernetes_mode | with_volume | .containers[] |= reduce range(150) as $n (.; set_env("V\($n)"; "a") | on("/m/\($n)"))'

LEFT_ALONE_CASES='no-command runner(del(.command))
no-runner runner(.name = "other")
supervised runner(.command = ["/supervisor/runner-supervisor"])
supervised-behind-an-init runner(.command = ["tini", "--"] | .args = ["runner-supervisor", "--", "./run.sh"])
supervised-in-a-script runner(.command = ["sh", "-c", "setup; exec runner-supervisor"])
windows .os.name = "windows"
windows-node .nodeSelector["kubernetes.io/os"] = "windows"
volume-clash .volumes = [{name: "runner-supervisor", configMap: {name: "a"}}]
state-volume-clash with_dind | .volumes = [{name: "runner-supervisor-state", emptyDir: {}}]
container-clash .containers += [{name: "install-runner-supervisor", image: "a"}]
init-container-clash .initContainers = [{name: "install-runner-supervisor", image: "a"}]
mount-clash with_volume | runner(on("/opt/runner-supervisor"))
mount-below with_volume | runner(on("/opt/runner-supervisor/a"))
sidecar-mount-clash with_dind | with_volume | dind(on("/opt/runner-supervisor-state"))
read-only-opt with_volume | runner(on("/opt") | .volumeMounts[0].readOnly = true)
config-map-on-opt .volumes = [{name: "shared", configMap: {name: "a"}}] | runner(on("/opt/"))
copy-below-a-sleep copy("5") | .containers += [{name: "a", image: "a"} | hook({sleep: {seconds: 20}})]
small-pod .resources.requests.cpu = "50m"'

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
admitted() { # [NAMESPACE]
    kubectl --namespace "${1:-$NAMESPACE}" create --dry-run=server --output json -f - | jq --sort-keys '
        {name: .metadata.name, metadata: .metadata | {labels, annotations}, spec}
        | del(.. | arrays[] | objects | select(.name // "" | startswith("kube-api-access-")))'
}

grace_after_admission() { "$1" 'a .' | admitted | jq .spec.terminationGracePeriodSeconds; } # scale_set_pods|job_pods

start_policy() {
    install_chart --set "policy.enabled=true,policy.namespaces={$NAMESPACE},policy.gracePeriodSeconds=1800"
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

test_policy_and_inject_give_the_same_pods() {
    start_namespace
    start_policy
    scale_set_pods "$INJECTED_CASES" | admitted >"$TEST_DIR/policy.json"
    # As a post-renderer it gets the scale set, and ARC makes the pod of that.
    scale_set_pods "$INJECTED_CASES" |
        jq '.items[] |= {apiVersion: "actions.github.com/v1alpha1", kind: "AutoscalingRunnerSet", metadata, spec: {template: {metadata, spec}}}' |
        docker run --rm --interactive --network none "$SUPERVISOR_IMAGE" inject --image "$SUPERVISOR_IMAGE" --grace-period 1800 |
        jq '.items[] |= {apiVersion: "v1", kind: "Pod"} + .spec.template' >"$TEST_DIR/injected.json"
    admitted default <"$TEST_DIR/injected.json" >"$TEST_DIR/inject.json"
    diff --unified=8 --show-function-line '^  "name"' "$TEST_DIR/inject.json" "$TEST_DIR/policy.json"
    expect "$(wc -l <<<"$INJECTED_CASES")" grep -c '"install-runner-supervisor"' "$TEST_DIR/policy.json"
    expect_untouched <"$TEST_DIR/injected.json"
}

test_policy_leaves_alone_what_it_cannot_or_may_not_inject() {
    start_namespace
    start_policy
    scale_set_pods "$LEFT_ALONE_CASES" | expect_untouched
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
    # The pod's own containers use all of it.
    restrict_namespace requests.cpu=1,limits.cpu=1,requests.memory=1Gi,limits.memory=1Gi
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
