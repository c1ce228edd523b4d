#!/bin/bash
# The stand-in's counterpart of the runner's config.sh.

if [[ $EUID == 0 && -z $RUNNER_ALLOW_RUNASROOT ]]; then
    echo "Must not run with sudo"
    exit 1
fi

cd "$(dirname "$0")" || exit 1
touch .env
echo "$PATH" >.path

[[ $1 == remove ]] || set -- configure "$@"
# Not exec: as with the real script, a signal to this shell leaves the Listener running.
bin/Runner.Listener "$@"
exit
