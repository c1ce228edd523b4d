# shellcheck shell=bash
# Runs one function at a time in the background, on the CPU that nothing else wants. Source it.

background_pid='' background_name=''

# With sched_autogroup the kernel divides the CPU among sessions first, and a process's nice value counts only within
# its own. The tests' containers are sessions, so this must be one too, with a nice value of its own.
in_background() { # FUNCTION
    background_name=$1 background_log=$(mktemp)
    setsid nice -n 19 bash -euo pipefail -c "$(declare -f)
        echo 19 2>/dev/null >/proc/self/autogroup || :
        $1" >"$background_log" 2>&1 </dev/null &
    background_pid=$!
}

# Waits for it, shows its output, and fails if it has.
join_background() {
    local status=0
    wait "$background_pid" || status=$?
    background_pid=''
    cat "$background_log"
    rm "$background_log"
    ((status == 0)) || echo "== $background_name failed in the background" >&2
    return "$status"
}

stop_background() {
    [ -n "$background_pid" ] || return 0
    # Until setsid has run, there is no group of that number.
    kill -- "$background_pid" "-$background_pid" 2>/dev/null || :
    wait "$background_pid" || :
    rm "$background_log"
}
trap stop_background EXIT
