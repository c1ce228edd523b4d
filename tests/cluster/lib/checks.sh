# shellcheck shell=bash
# Assertions, waits and clean-up. Any command that fails also fails the test.

SKIPPED=77
deferred=()

note() { printf '%4d s  %s\n' "$SECONDS" "$*"; }

fail() {
    note "FAILED: $*" >&2
    exit 1
}

allow_skip() { # VARIABLE that is not set
    case ${RIG_STRICT:-0}:$1 in
    0:* | machine:RIG_RUNNER_DIR) ;;
    *) fail "RIG_STRICT forbids this skip: $1 is not set" ;;
    esac
}

skip_without() { # VARIABLE
    [ -z "${!1:-}" ] || return 0
    allow_skip "$1"
    echo "$1 is not set" >"$TEST_DIR/skipped"
    exit "$SKIPPED"
}

prints() { [ "$("${@:2}")" = "$1" ]; } # TEXT CMD...

expect() { # TEXT CMD...
    local actual
    actual=$("${@:2}")
    [ "$actual" = "$1" ] || fail "${*:2}: expected '$1', got '$actual'"
    note "${*:2}: $1"
}

# Leaves in SEEN what the command printed when it succeeded.
wait_for() { # WHAT CMD...
    local end=$((SECONDS + ${PATIENCE:-300}))
    until SEEN=$("${@:2}" 2>&1); do
        ((SECONDS < end)) || fail "gave up waiting for $1: $SEEN"
        [ -d "${API_SOCKET%/*}" ] || fail "the suite was interrupted"
        sleep 0.5
    done
    note "saw $1"
}

# Runs a command when the test ends, however it ends; the latest first.
defer() { deferred=("${*@Q}" "${deferred[@]}"); }

run_deferred() {
    local command
    for command in "${deferred[@]}"; do eval "$command" >/dev/null 2>&1 || :; done
}
