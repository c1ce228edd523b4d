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

test_the_guard_works_with_a_runners_own_account_which_keeps_its_rights() {
    local own=set-gha-rs-kube-mode change='{"metadata": {"annotations": {"a": "b"}}}'
    start_github
    give_the_hooks_rights "$own"
    apply_accounts "$own"
    launch deployment.yaml "$GUARDED"' | .serviceAccountName = $own' --arg own "$own"
    start_job true true
    wait_for "the guard" prints '["true","false","2147483647"]' guard
    wait_for "another pod to be out of reach" prints 422 patch_as_runner github "$change"
    expect 422 patch_as_runner "$POD" '{"metadata": {"labels": {"a": "b"}}}'

    # What the container hooks do.
    local as=(--as "system:serviceaccount:$NAMESPACE:$own")
    kube "${as[@]}" run workflow --image cluster.test/service:test --image-pull-policy Never
    kube "${as[@]}" exec github -- true
    kube "${as[@]}" delete pod workflow --grace-period 0 --force

    # An account that is not listed is not narrowed.
    kube create role operator --verb get,patch --resource pods
    kube create rolebinding operator --role operator --serviceaccount "$NAMESPACE:operator"
    wait_for "the other account's patch" \
        kube --as "system:serviceaccount:$NAMESPACE:operator" patch pod github --type merge --patch "$change"
    let_job_go_on
    expect_result succeeded
    stop_deployment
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
