#!/bin/bash
# The stand-in's counterpart of the runner's run.sh.

helper=$(cd "$(dirname "$0")" && pwd)/run-helper.sh
readonly relaunch=2

if [[ -n $RUNNER_MANUALLY_TRAP_SIG ]]; then
    # Job control gives the helper a process group, and spares it an ignored SIGINT.
    set -m
    trap 'kill -INT -- "-$!"' INT TERM
fi

while :; do
    if [[ -n $RUNNER_MANUALLY_TRAP_SIG ]]; then
        "$helper" "$@" &
        wait -f $!
    else
        "$helper" "$@"
    fi
    status=$?
    ((status == relaunch)) || break
    echo "Restarting runner..."
done

echo "Exiting runner..."
wait
exit "$status"
