#!/bin/bash
# Runs the Listener once. Exits 2 to ask run.sh for another launch.

if [[ $EUID == 0 && -z $RUNNER_ALLOW_RUNASROOT ]]; then
    echo "Must not run interactively with sudo"
    exit 1
fi

if [[ $RUNNER_WAIT_FOR_DOCKER_IN_SECONDS =~ ^[1-9][0-9]*$ ]]; then
    echo "Waiting for docker to be ready."
    for _ in $(seq "$RUNNER_WAIT_FOR_DOCKER_IN_SECONDS"); do
        docker ps >/dev/null 2>&1 && echo "Docker is ready." && break
        sleep 1
    done
fi

say() { echo "Runner listener exit $*"; }
final="stop the service, no retry needed."

"$(dirname "$0")/bin/Runner.Listener" run "$@"
status=$?

case $status:$ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE in
0:*) say "with 0 return code, $final" ;;
1:*) say "with terminated error, $final" ;;
5:*) say "with Session Conflict error, $final" ;;
7:1)
    say "with deprecated version exit code: 7."
    exit 7
    ;;
2:*)
    say "with retryable error, re-launch runner in 5 seconds."
    sleep 5
    exit 2
    ;;
[34]:*)
    say "because of updating, re-launch runner after successful update"
    SECONDS=0
    until [[ -f update.finished ]] || ((SECONDS > 30)); do sleep 1; done
    rm update.finished 2>/dev/null && echo "Update finished successfully."
    exit 2
    ;;
*) echo "Exiting with unknown error code: $status" ;;
esac
