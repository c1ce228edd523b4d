#!/bin/bash
# suite.sh [WORD...]: runs the tests of cases/ side by side, each in a subshell and a namespace of its own.
# Those named test_alone_* disturb the whole node, and run afterwards, one at a time.
# What a test writes to $TEST_DIR/report is printed under its verdict.
set -Eeuo pipefail
shopt -s inherit_errexit

for file in tests/cluster/{lib,cases}/*.sh; do
    # shellcheck source=/dev/null
    source "$file"
done

results=target/cluster/tests
rm -rf "$results"
mkdir -p "$results"

# Tests poll, and curl through this costs a small part of what starting kubectl does.
API_SOCKET=$(mktemp -d)/api
kubectl proxy --unix-socket "$API_SOCKET" >/dev/null 2>"$results/proxy.log" &
proxy=$!
trap 'kill "$proxy"; rm -rf "${API_SOCKET%/*}"' EXIT
wait_for "kubectl proxy" api /version >/dev/null

run_test() { # NAME
    local name=$1 status verdict
    export TEST_DIR=$results/$name
    mkdir "$TEST_DIR"
    SECONDS=0
    # As a condition, or before ||, the subshell would run with errexit off.
    set +e
    (
        set -e
        trap 'echo "FAILED: $BASH_COMMAND, at ${BASH_SOURCE[0]}:$LINENO" >&2' ERR
        trap run_deferred EXIT
        "test_$name"
    ) >"$TEST_DIR/test.log" 2>&1 </dev/null
    status=$?
    case $status in
    0) verdict=ok ;;
    "$SKIPPED") verdict="SKIPPED: $(<"$TEST_DIR/skipped")" ;;
    *) verdict=FAILED ;;
    esac
    echo "$status" >"$TEST_DIR/status"
    echo "test $name ... $verdict ($SECONDS s)"
    [ ! -e "$TEST_DIR/report" ] || cat "$TEST_DIR/report"
}

mapfile -t names < <(compgen -A function test_ | sed 's/^test_//' | grep -F "$(printf '%s\n' "$@")")
# Each word is checked, so that a test that is renamed cannot drop out of CI's list unnoticed.
for word; do
    [[ ${names[*]} == *"$word"* ]] || fail "no test has this in its name: $word"
done
echo "running ${#names[@]} cluster tests with ${RIG_RUNNER_DIR:-the stand-in runner}"
# A real Listener needs CPU to report within the 2 s of a last call, and each test starts up to four.
if [ -n "${RIG_RUNNER_DIR:-}" ]; then : "${PARALLEL:=2}"; else : "${PARALLEL:=6}"; fi
running=()
for name in "${names[@]}"; do
    [[ $name != alone_* ]] || continue
    # The proxy is one of the jobs.
    while (($(jobs -pr | wc -l) > PARALLEL)); do sleep 0.5; done
    run_test "$name" &
    running+=($!)
done
# bash may have forgotten a test that ended long ago, and then fails the wait. Each verdict is in a file.
((${#running[@]} == 0)) || wait "${running[@]}" 2>/dev/null || true
for name in "${names[@]}"; do
    [[ $name == alone_* ]] || continue
    run_test "$name" &
    wait $!
done

passed=0 failed=0 skips=0
for name in "${names[@]}"; do
    case $(cat "$results/$name/status") in
    0) ((++passed)) ;;
    "$SKIPPED") ((++skips)) ;;
    *) ((++failed)) && tail -n 40 "$results/$name"/*.log ;;
    esac
done
echo "cluster: $passed passed, $failed failed, $skips skipped"
((failed == 0))
