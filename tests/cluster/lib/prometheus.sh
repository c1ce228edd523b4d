# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's.
# A real Prometheus with the chart's alerts, which scrapes watch and the relay as the chart's PodMonitors would have it.

PROMETHEUS=http://127.0.0.1:9090

start_prometheus() {
    local directory=$PWD/$TEST_DIR
    find_targets
    cat >"$directory/prometheus.yaml" <<EOF
global: {scrape_interval: 30s, evaluation_interval: 5s}
rule_files: [$PWD/deploy/chart/alerts.yaml]
scrape_configs:
  - {job_name: watch, honor_labels: true, file_sd_configs: [{files: [$directory/watch.targets.json]}]}
  - {job_name: relay, static_configs: [{targets: ["$(relay_pod .status.podIP):$RELAY_PORT"]}]}
EOF
    # It is left as an orphan, for the reason that `stream` gives.
    defer kill "$(
        prometheus --config.file "$directory/prometheus.yaml" --storage.tsdb.path "$directory/prometheus" \
            --web.listen-address "${PROMETHEUS#*//}" >"$directory/prometheus.txt" 2>&1 &
        echo $!
    )"
    wait_for Prometheus http "$PROMETHEUS/-/ready"
}

# Debian builds Prometheus without its discovery for Kubernetes, so a file names the pod of watch.
find_targets() {
    watch_pod '[{targets: ["\(.status.podIP):9478"], labels: {pod: .metadata.name, namespace: .metadata.namespace}}]' \
        >"$TEST_DIR/targets.new"
    mv "$TEST_DIR/targets.new" "$TEST_DIR/watch.targets.json"
}

# The jobs that all pods of watch have counted in this namespace, as lines of COUNT SCALE_SET OUTCOME CAUSE.
counts_of_prometheus() {
    promql "$PROMETHEUS" "sum by (scale_set, outcome, cause)
        (last_over_time(runner_supervisor_watch_jobs_total{namespace=\"$NAMESPACE\"}[1h])) > 0" |
        jq --raw-output '.[] | "\(.value[1]) \(.metric | "\(.scale_set) \(.outcome) \(.cause)")"'
}
