# shellcheck shell=bash disable=SC2016,SC2034 # Variables in single quotes are jq's, and lib/ reads what is set here.
# rerun beside the README's set-up. The pods are ARC's if ARC_BIN_DIR is set.

add_rerun_to_the_chart() {
    create_app_secret
    helm upgrade "$NAMESPACE" deploy/chart --namespace "$NAMESPACE" --reuse-values --wait --timeout "${PATIENCE:-300}s" --values - <<END
github: {url: "$GITHUB/org", appSecret: github-app}
rerun: {enabled: true, workflows: ["*", "!deploy*"], repositories: [repo], every: 1s, apply: true}
END
    RERUN_POD=$(pod_of_app "$NAMESPACE" runner-rerun .metadata.name)
}

# Each of the lines as its verdict and its last field, in the order of the runs.
lines_of_rerun() { kube logs "$RERUN_POD" | awk -F '\t' 'NF == 5 { print $2, $1, $5 }' | sort -n | cut -d ' ' -f 2-; }
has_lines_of_rerun() { (($(lines_of_rerun | wc -l) >= $1)); } # COUNT

attempts_of() { verdict "[.jobs[] | select(.name == \"$1\").outcome]"; } # JOB

# The first attempt's step still waits at its latch, so the second passes once that opens.
expect_the_second_attempt_to_pass() { # SCALE_SET JOB
    let_job_go_on
    under_arc || find_idle_runner "$1"
    wait_for "the second attempt of $2" prints '["failed","succeeded"]' attempts_of "$2"
}

test_alone_rerun_repeats_a_reclaimed_job_once_and_leaves_a_deployment_and_a_job_out_of_memory() {
    start_fleet aws
    add_rerun_to_the_chart
    plain_values 'runner(.resources.limits.memory = "600Mi")' | with_supervisor | add_scale_set runners

    start_job_on runners memory "$USE_ALL_MEMORY"
    let_job_go_on
    expect_lost_for memory out_of_memory '^Out of memory: '
    JOB_FIELDS='{environment: "production"}' start_job_on runners deploy
    start_job_on runners build
    announce_reclaim 10
    expect_lost_for deploy reclaimed 'its machine is going away'
    wait_for "the second attempt" eval "attempts_of build | grep ,"
    job_field build 'select(.attempt == 1).stop_annotations[]' | grep '^runner-supervisor: .*its machine is going away'
    # From here on the node stands for another machine, which has no notice.
    http --data '{}' "http://$CLOUD/_control/withdraw"
    wait_for "the end of the notice" eval "http http://$(relay_pod .status.podIP):$RELAY_PORT/metrics | grep '_relay_notice 0'"
    expect_the_second_attempt_to_pass runners build

    wait_for "three lines of rerun" has_lines_of_rerun 3
    lines_of_rerun | sed 's/^/    /' >>"$TEST_DIR/report"
    diff - <(lines_of_rerun) <<'END'
skipped out_of_memory: job "memory" outgrew its runner, and would again
skipped deployment: job "deploy" had begun a deployment to "production"
rerun attempt 1 lost "build" (reclaimed)
END
    expect '["failed"]["failed"]' echo "$(attempts_of memory)$(attempts_of deploy)"
    diff - <(rerun_metrics | grep -E '_(lost_jobs|reruns.*)_total.* [1-9]' | sort) <<'END'
runner_supervisor_lost_jobs_total{cause="out_of_memory"} 1
runner_supervisor_lost_jobs_total{cause="reclaimed"} 2
runner_supervisor_reruns_skipped_total{reason="deployment"} 1
runner_supervisor_reruns_skipped_total{reason="out_of_memory"} 1
runner_supervisor_reruns_total{result="rerun"} 1
END
    expect_counts $'1 runners lost out_of_memory\n2 runners lost reclaimed' eval "counts_of_watch | grep ' lost '"
}

# The mock reads no workflows, so the step is given to the scale set that the workflow names, with its expressions
# filled in. The runner's image has no supervisor of its own.
test_alone_rerun_workflow_runs_on_a_scale_set() {
    local scale_set script first
    start_fleet
    scale_set=$(manifest rerun-workflow.yaml '.jobs.rerun["runs-on"]' | jq --raw-output .)
    script=$(manifest rerun-workflow.yaml '.jobs.rerun.steps[0]' | jq --raw-output --arg url "$GITHUB" --arg token "$PAT" '
        {"github.event.workflow_run.id": "1", "github.server_url": $url, "github.repository": "org/repo",
            "github.token": $token} as $values
        | [(.env | to_entries[] | "export \(.key)=\(.value | gsub("\\$\\{\\{ (?<name>[^ ]+) }}"; $values[.name]))"), .run]
        | join("\n")')
    plain_values | with_supervisor --grace-period 10s | add_scale_set "$scale_set"
    start_job_on "$scale_set" build
    first=$latch
    evict_pod "$POD"
    expect_ended_by_the_stop build

    start_job_on "$scale_set" rerun "if command -v runner-supervisor; then exit 1; fi"$'\n'"$script"
    let_job_go_on
    expect_result succeeded rerun
    job_field rerun .log | grep -F 'attempt 1 lost "build" (drained)'
    latch=$first
    expect_the_second_attempt_to_pass "$scale_set" build
}
