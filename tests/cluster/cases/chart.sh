# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's.
# The chart's values, and a real `helm install` of it. policy.sh has the admission policies.

POLICY_API=admissionregistration.k8s.io

# Turns each part on, with text that YAML or the kubelet would take for something else. No node matches the relay.
awkward_values() {
    cat <<'END'
image: {pullSecrets: ["0755"]}
policy: {enabled: true, namespaces: ["123", "on"], gracePeriodSeconds: 2000000}
accounts: {enabled: true, namespaces: ["123", "on"]}
relay: {enabled: true, notice: aws, nodeSelector: {cluster.test/none: "true"}}
watch: {enabled: true, namespaces: ["123", "on"]}
github: {url: "http://127.0.0.1/org", tokenSecret: "no", caConfigMap: "1e3", env: [{name: A, value: "off"}]}
sweep: {enabled: true, prefixes: ["-a: $(HOME) #"], labels: ["null"], interval: 2000000}
rerun: {enabled: true, workflows: ["*", "![a-c].yml"], repositories: ["123"], events: [tag], ignoreJobs: ["a, $(b)"],
  maxAge: 2000000, maxPerHour: 3000000}
monitoring: {enabled: true, labels: {release: "1.10"}}
END
}

# kubectl reads YAML as the API server does.
rendered() { # FILTER
    kubectl annotate --local --output json -f "$TEST_DIR/rendered.yaml" read=yes | jq --slurp --compact-output "$1"
}

expect_values_to_stay_text() {
    helm_chart template --values <(awkward_values) --api-versions "$POLICY_API/v1/MutatingAdmissionPolicy" >"$TEST_DIR/rendered.yaml"
    expect "$(jq --compact-output '[.]' deploy/chart/dashboard.json)" \
        rendered 'map(select(.metadata.labels.grafana_dashboard == "1").data[] | fromjson)'
    expect '["123","on"]' rendered 'map(select(.kind == "RoleBinding") | .metadata.namespace, .subjects[].namespace) | unique'
    expect '[["123","on"]]' rendered 'map(.spec.matchConstraints.namespaceSelector.matchExpressions[0].values // empty) | unique'
    expect '["sweep","--interval=2000000","--prefix=-a: $$(HOME) #","--label=null"]' \
        rendered '.[].spec.jobTemplate.spec.template.spec.containers[0].args // empty'
    expect '["--namespace=123","--namespace=on"]' rendered '[.. | strings | select(startswith("--namespace"))]'
    expect '"--workflow=* --workflow=![a-c].yml --repo=123 --event=tag --ignore-job=a, $$(b) --max-age=2000000 --max-per-hour=3000000"' \
        rendered '.. | arrays | select(.[0] == "rerun")[2:-1] | join(" ")'
    expect '["0755","1.10","1e3","no","off"]' rendered '[.. | strings | select(IN("0755", "1.10", "1e3", "no", "off"))] | unique'
    expect 2 grep -c ' 2000000\( \|$\)' "$TEST_DIR/rendered.yaml"
    expect "[\"$POLICY_API/v1\"]" rendered 'map(select(.kind | startswith("Mutating")) | .apiVersion) | unique'
    expect "$(manifest chart/alerts.yaml | jq --sort-keys --compact-output '[.]')" rendered 'map(select(.kind == "PrometheusRule").spec)'
}

expect_mistakes_to_be_named() {
    local cause values
    while read -r cause values; do
        expect_refusal "$cause" helm_chart template --values <(awkward_values) --set "$values" \
            --api-versions "$POLICY_API/v1beta1/MutatingAdmissionPolicy"
    done <<'END'
polcy polcy.enabled=true
namespace policy.namespace=a
namespaces policy.namespaces=a
namespaces policy.namespaces={123}
namespaces policy.namespaces={a b}
policy.namespaces policy.namespaces=null
gracePeriodSeconds policy.gracePeriodSeconds=1h
accounts.namespaces accounts.namespaces=null
image.repository image.repository=
image.tag image.repository=registry.example.com:5000/a:1
notice relay.notice=true
notice relay.notice=eks
namespaces watch.namespaces={a b}
github.url github.url=
github.tokenSecret github.tokenSecret=
github.appSecret github.appSecret=both
sweep.prefixes sweep.prefixes=null,sweep.labels=null
rerun.workflows rerun.workflows=null
every rerun.every=often
maxAge rerun.maxAge=lately
maxPerHour rerun.maxPerHour=0
END
    expect_refusal 'runner-supervisor inject' helm_chart template --values <(awkward_values)
}

render_with() { # VALUES
    helm template ci deploy/chart --namespace ci --set image.repository=a --values - <<<"$1" \
        --api-versions "$POLICY_API/v1/MutatingAdmissionPolicy" >"$TEST_DIR/rendered.yaml"
}

expect_the_parts_to_follow_the_values() {
    local workloads='map(select(.spec.template) | .metadata | .namespace + "/" + .name)'
    local notice='[.. | objects | select(.name == "RUNNER_STOP_NOTICE").value]'
    local is_wired='any(.. | strings; contains("node:$(RUNNER_NODE_IP)"))' policy='enabled: true, namespaces: [ci]'
    render_with '{}'
    expect '["kube-system/runner-relay","ci/runner-watch"]' rendered "$workloads"
    expect '["auto"]' rendered "$notice"
    render_with "{relay: {notice: off}, policy: {$policy}}"
    expect '["off"]' rendered "$notice"
    expect true rendered "$is_wired"
    render_with "{relay: {notice: ''}, policy: {$policy, relay: false}}"
    expect '["auto"]' rendered "$notice"
    expect false rendered "$is_wired"
    # What --reuse-values makes of a release from before the relay was on by default.
    render_with "{relay: {enabled: false, notice: '', env: null}, watch: null, dashboard: null, policy: {$policy}, monitoring: {enabled: true}}"
    expect '[]' rendered "$workloads"
    expect false rendered "$is_wired"
    expect '["runner-supervisor","runner-supervisor-rerun"]' rendered '[.[].spec.groups[]?.name]'
}

expect_values_to_be_read_rightly() {
    NAMESPACE=123
    helm lint --strict deploy/chart
    expect '' helm template off deploy/chart --set relay.enabled=false,watch.enabled=false
    expect_the_parts_to_follow_the_values
    expect_values_to_stay_text
    expect_mistakes_to_be_named
}

test_chart_values_in_helm_4() { expect_values_to_be_read_rightly; }

test_chart_values_in_helm_3() {
    PATH=$PWD/target/tools/helm3/bin:$PATH
    helm version --short | grep '^v3'
    expect_values_to_be_read_rightly
}

test_chart_has_the_version_of_the_binary() {
    local version
    version=$(yq --input-format toml --output-format yaml .package.version Cargo.toml)
    expect "$version $version" yq '.version + " " + .appVersion' deploy/chart/Chart.yaml
}

# Alone, since other tests use the accounts' admission policy, which this release takes over and removes.
test_alone_chart_installs_and_its_pods_work_in_a_restricted_namespace() {
    start_github
    jit_config runner-dead >/dev/null
    restrict_namespace requests.cpu=1,requests.memory=1Gi
    install_chart --take-ownership --force-conflicts --wait --timeout "${PATIENCE:-300}s" --values - <<END
policy: {enabled: true, namespaces: [$NAMESPACE]}
accounts: {enabled: true, namespaces: [$NAMESPACE]}
relay: {enabled: true, notice: aws, nodeSelector: {cluster.test/none: "true"}}
github: {url: "$GITHUB/org", tokenSecret: github}
sweep: {enabled: true, prefixes: [runner-], interval: 1s, schedule: "0 0 29 2 *"}
rerun: {enabled: true, workflows: ["*"]}
END
    expect 1 kube get deployment runner-rerun --output 'jsonpath={.status.readyReplicas}'
    kubectl --namespace kube-system get daemonset runner-relay
    kube auth can-i patch pods --as "system:serviceaccount:$NAMESPACE:guarded-runner"
    kube create job first --from cronjob/runner-sweep
    kube wait job/first --for condition=Complete --timeout "${PATIENCE:-300}s"
    kube logs job/first | grep '^would-remove.*runner-dead'
    expect '["runner-dead"]' verdict .left_registered

    helm_chart upgrade --reuse-values --set rerun.enabled=false,relay.enabled=false,sweep.delete=true
    expect '' kubectl get deployments,daemonsets --all-namespaces --selector "app.kubernetes.io/instance=$NAMESPACE" --output name
    kube create job second --from cronjob/runner-sweep
    wait_for "the runner's removal" prints '[]' verdict .left_registered
}

can() { kubectl auth can-i "${@:2}" --as "system:serviceaccount:$1" || :; } # NAMESPACE:ACCOUNT VERB RESOURCE OPTION...
watch_metrics() { api "/api/v1/namespaces/$NAMESPACE/pods/$(kube get pods --selector app=runner-watch --output 'jsonpath={.items[0].metadata.name}'):9478/proxy/metrics"; }

expect_watch_to_be_connected() {
    kube rollout status deployment runner-watch --timeout "${PATIENCE:-300}s"
    wait_for "all of watch's connections" prints 1 eval "watch_metrics | awk '/^runner_supervisor_watch_connected/ { print \$2 }' | sort -u"
}

# Alone, since a cluster has one relay and one watch.
test_alone_chart_brings_the_relay_and_watch_with_only_the_rights_that_they_need() {
    start_namespace
    restrict_namespace requests.cpu=1,requests.memory=1Gi
    kube create secret generic registry
    expect_refusal 'copy it to kube-system' helm_chart install --set 'relay.enabled=true,image.pullSecrets={registry}'
    install_chart --set relay.enabled=true,watch.enabled=true --wait --timeout "${PATIENCE:-300}s"
    expect_watch_to_be_connected
    local account node
    node=$(kubectl --namespace kube-system get pods --selector app=runner-relay --output 'jsonpath={.items[0].status.hostIP}')
    wait_for "the relay's watch" eval "http http://$node:$RELAY_PORT/metrics | grep -xF 'runner_supervisor_blind{source=\"pod_watch\"} 0'"
    for account in kube-system:runner-relay "$NAMESPACE:runner-watch"; do
        expect yes can "$account" watch pods --all-namespaces
        expect no can "$account" patch pods
        expect no can "$account" list secrets
    done
    expect_refusal 'set relay.enabled and watch.enabled to false' \
        helm install second deploy/chart --namespace default --set image.repository=a --dry-run=server

    helm_chart upgrade --set "watch.enabled=true,watch.namespaces={$NAMESPACE}" --wait --timeout "${PATIENCE:-300}s"
    expect no can "$NAMESPACE:runner-watch" watch pods --namespace default
    wait_for "the old pod's end" prints 1 pods length
    expect_watch_to_be_connected
}
