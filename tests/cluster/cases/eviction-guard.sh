# shellcheck shell=bash disable=SC2016 # Variables in single quotes are the job's.
# The guard against the real API server, with the chart's account.

GUARDED='without_dind | .automountServiceAccountToken = true | runner(set_env("RUNNER_EVICTION_GUARD"; "true"))'
COST=controller.kubernetes.io/pod-deletion-cost

guard() {
    pod "$POD" ".metadata.annotations | [.[\"karpenter.sh/do-not-disrupt\", \"cluster-autoscaler.kubernetes.io/safe-to-evict\", \"$COST\"]]"
}

# What the API server tells the runner's own token, which a job has too.
patch_as_runner() { # POD JSON
    kube exec "$POD" -- sh -c 'cd /var/run/secrets/kubernetes.io/serviceaccount && curl --silent --output /dev/null \
        --write-out "%{http_code}" --cacert ca.crt --request PATCH --header "Authorization: Bearer $(cat token)" \
        --header "Content-Type: application/merge-patch+json" --data "$2" \
        "https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/api/v1/namespaces/$(cat namespace)/pods/$1?dryRun=All"' sh "$@"
}

test_the_guard_protects_the_pod_only_while_a_job_runs() {
    start_github
    apply_accounts
    launch deployment.yaml "$GUARDED"' | .serviceAccountName = "guarded-runner"'
    wait_until_listening 1
    kube annotate pod "$POD" "$COST=7"
    start_job true true
    wait_for "the guard" prints '["true","false","2147483647"]' guard
    wait_for "another pod to be out of reach" prints 422 patch_as_runner github '{"metadata": {"annotations": {"a": "b"}}}'
    expect 422 patch_as_runner "$POD" '{"metadata": {"labels": {"a": "b"}}}'
    expect 200 patch_as_runner "$POD" '{"metadata": {"annotations": {"a": "b"}}}'
    let_job_go_on
    expect_result succeeded
    wait_for "what the pod had before" prints '[null,null,"7"]' guard
    stop_deployment
    expect_nothing_registered
}

test_the_guard_without_its_permission_warns_and_the_job_runs() {
    start_github
    launch job.yaml "$GUARDED"
    start_job true true
    wait_for "the warning" grep -q 'cannot annotate the pod: the API server answered 403' "$RUNNER_LOG"
    let_job_go_on
    expect_result succeeded
    expect_clean_end
}
