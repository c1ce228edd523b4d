# shellcheck shell=bash disable=SC2034 # lib/ reads POD.
# The CronJob's pod, in the image that has nothing but the binary.

test_sweep_removes_only_the_offline_runners_that_it_is_given() {
    start_github
    jit_config runner-dead >/dev/null
    jit_config other-dead >/dev/null
    manifest sweep.yaml .spec.jobTemplate.spec.template.spec | jq '.containers[0].name = "runner"' | as_pod |
        apply 'runner(.args |= map(if . == "5m" then "1s" end))'
    POD=runner
    expect_clean_end
    expect '["other-dead"]' verdict .left_registered
}
