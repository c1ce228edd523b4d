# shellcheck shell=bash
# The CronJob's pod, in the image that has nothing but the binary.

test_sweep_removes_only_the_offline_runners_that_it_is_given() {
    start_github
    jit_config runner-dead >/dev/null
    jit_config other-dead >/dev/null
    chart_object --set "github.url=$GITHUB/org,github.tokenSecret=github" \
        --set 'sweep.enabled=true,sweep.prefixes={runner-},sweep.interval=1s,sweep.delete=true' | run_cronjob_pod
    expect '["other-dead"]' verdict .left_registered
}
