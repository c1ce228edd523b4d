#!/bin/bash
# The stand-in's counterpart of the runner's run.sh.

helper=$(cd "$(dirname "$0")" && pwd)/run-helper.sh
readonly relaunch=2

if [[ -n $RUNNER_MANUALLY_TRAP_SIG ]]; then
    # Job control gives the helper its own process group, and keeps `&` from making it ignore SIGINT.
    set -m
    trap 'kill -INT -- "-$!"' INT TERM
fi

while :; do
    if [[ -n $RUNNER_MANUALLY_TRAP_SIG ]]; then
        "$helper" "$@" &
        # Under job control, `wait` also returns when the helper is stopped, with 128 plus the signal's number.
        wait $!
    else
        "$helper" "$@"
    fi
    status=$?
    ((status == relaunch)) || break
    echo "Restarting runner..."
done

echo "Exiting runner..."
if [[ -n $RUNNER_MANUALLY_TRAP_SIG ]]; then
    trap - INT TERM
    wait $!
    exit "$status"
fi
[[ $status:$ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE != 7:1 ]] || exit 7
