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

# Prints what Prometheus answers to a query of the dashboard, as Grafana would ask it for the last hour and all scale sets.
dashboard_query() { # PROMETHEUS_URL TARGET
    local query step=5 route=query end=$EPOCHSECONDS
    query=$(jq --raw-output --arg step "${step}s" '.expr | gsub("\\$__interval"; $step) | gsub("\\$(namespace|scale_set)"; ".*")' <<<"$2")
    if jq --exit-status .range <<<"$2" >/dev/null; then route=query_range; fi
    http "$1/api/v1/$route" --data-urlencode "query=$query" --data "start=$((end - 3600))&end=$end&step=$step" | jq .data.result
}

# The sum of all that a panel shows.
panel_total() { # PROMETHEUS_URL TITLE
    dashboard_query "$1" "$(jq --arg title "$2" '.panels[] | select(.title == $title).targets[0]' deploy/chart/dashboard.json)" |
        jq '[.[].values[][1] | tonumber] | add // 0'
}

has_data() { "$@" | jq --exit-status 'length > 0'; } # CMD...
promql() { http "$1/api/v1/query" --data-urlencode "query=$2" | jq .data.result; } # PROMETHEUS_URL QUERY

# Takes a Prometheus that has the chart's alerts and scrapes watch and a relay, once jobs have been saved and lost.
expect_dashboard_to_show() { # PROMETHEUS_URL SAVED LOST
    local title target query
    wait_for "$2 saved jobs" prints "$2" panel_total "$1" 'Jobs saved'
    wait_for "$3 lost jobs" prints "$3" panel_total "$1" 'Jobs lost'
    for title in ', by cause' ', by scale set' ' over time'; do
        expect "$2" panel_total "$1" "Saved$title"
        expect "$3" panel_total "$1" "Lost$title"
    done
    while read -r target; do
        has_data dashboard_query "$1" "$target" || fail "no data for $target"
    done < <(jq --compact-output '.panels[].targets[], (.templating.list[].query
        | capture("^label_values\\((?<series>.*), (?<name>\\w+)\\)$") | {expr: "\(.series) unless on (\(.name)) vector(1)"})' deploy/chart/dashboard.json)

    # An alert has data only while it fires, but each of its selectors must always match a series.
    while read -r query; do
        wait_for "a series of $query" has_data promql "$1" "$query"
    done < <(manifest chart/alerts.yaml | jq --raw-output '[.groups[] | select(.name | test("-(watch|relay)$")).rules[].expr
        | scan("runner_supervisor[_:]\\w+(?::\\w+)?(?:\\{[^}]*})?")] | unique[]')
    wait_for "an alert for a lost job" has_data promql "$1" 'ALERTS{alertname=~"RunnerJob(Lost|Unreported)", alertstate="firing"}'
    expect '["ok"]' eval "http $1/api/v1/rules | jq --compact-output '[.data.groups[].rules[].health | select(. != \"unknown\")] | unique'"
}

expect_refusal() { # TEXT CMD...
    local output
    if output=$("${@:2}" 2>&1); then fail "${*:2}: succeeded"; fi
    [[ $output == *"$1"* ]] || fail "${*:2}: expected '$1' in: $output"
    note "${*:2}: refused with $1"
}
