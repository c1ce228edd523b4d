# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's, or a job's.
# Several runners in one test, so that a stop and its control run side by side. Each pod, its runner and
# its job share one name.

# A step that goes on for so long after the stop has begun.
needs() { echo "until [ -e \"\$RUNNER_TEMP/runner-stop.json\" ]; do sleep 0.1; done; sleep $1"; } # SECONDS

# The pod of job.yaml, as a persistent runner, so that it has to deregister by its PAT.
start_busy_pod() { # NAME EDIT SCRIPT
    manifest job.yaml .spec.template.spec | as_pod "$1" |
        apply "runner(unset_env(\"RUNNER_EPHEMERAL\")) | $2"
    github jobs "$(jq --null-input --arg name "$1" --arg script "touch /tmp/busy; $3" \
        '{$name, runner: $name, steps: [$script, {name: "always", if: "always()", run: "true"}]}')" >/dev/null
}

wait_until_busy() { # NAME...
    local name
    for name; do
        follow "$name" runner
        wait_for "the job of $name" kube exec "$name" --container runner -- test -e /tmp/busy
    done
}

# A restart of the kubelet ends the copying of logs.
follow_again() { # NAME...
    local name
    for name; do
        wait_for "the new kubelet to know $name" kube logs "$name" --container runner
        follow "$name" runner
    done
}

# The kubelet removes the containers of a pod that it evicts itself, at times before it has read their exit codes.
# Only a supervisor that was killed writes no closing line.
runner_exit_code() { # NAME
    if [ "$(container "$1" runner .state.terminated.finishedAt)" = null ]; then
        grep -oP 'sidecars released; exit \K\d+' "$TEST_DIR/$1.runner.log" || { (($? == 1)) && echo 137; }
    else
        exit_code "$1" runner
    fi
}

expect_runner_gone() { # NAME
    wait_until_ended "$1"
    expect 0 runner_exit_code "$1"
    expect false verdict "any(.left_registered[]; . == \"$1\")"
}

expect_finished() { # NAME
    expect_result succeeded "$1"
    expect '[]' job_field "$1" .stop_annotations
    expect_runner_gone "$1"
}

expect_reported() { # NAME
    expect_ended_by_the_stop "$1"
    expect_runner_gone "$1"
}

expect_never_reported() { # NAME
    wait_until_ended "$1"
    expect stranded outcome "$1"
    expect 137 runner_exit_code "$1"
}
