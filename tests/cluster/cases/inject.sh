# shellcheck shell=bash
# `inject` against Kubernetes' own YAML reader, which kubectl shares with the API server.

# A runner's pod, with YAML 1.1's traps in a part that `inject` has to write out again.
awkward_pod() {
    cat <<'END'
apiVersion: v1
kind: Pod
metadata: {name: runner}
spec:
  containers:
    - {name: runner, image: actions-runner, command: [/home/runner/run.sh]}
awkward:
  text: ["on", 'No', "0755", "1e3", "1_000", "~", "", "null", "12:30:45", "2026-01-01", "=", "<<", !!str 1.10, "0o17"]
  not-text: [on, No, y, 0755, 0o17, 0x1F, 1e3, 1_000, ~, 1.10, +1, 9007199254740993]
  escapes: "tab\t \u00e9 \x85 \u2028 \"quoted\" \\ \0"
  on: a key that is true
  base: &base {a: 1, b: 2}
  merged: {<<: *base, b: 3}
  kept: |+2
      deeper
    # not a comment

  folded: >-
    two
    lines

    and a third
  plain: a plain
    scalar, continued
  empty:
END
}

as_kubernetes_reads() { kubectl annotate --local --output json -f - read=yes | jq --sort-keys "$1"; } # FILTER

test_inject_keeps_the_meaning_of_each_value_for_kubernetes() {
    awkward_pod >"$TEST_DIR/before.yaml"
    runner-supervisor inject --image "$SUPERVISOR_IMAGE" <"$TEST_DIR/before.yaml" >"$TEST_DIR/after.yaml"
    expect 3600 as_kubernetes_reads .spec.terminationGracePeriodSeconds <"$TEST_DIR/after.yaml"
    expect "$(as_kubernetes_reads .awkward <"$TEST_DIR/before.yaml")" as_kubernetes_reads .awkward <"$TEST_DIR/after.yaml"
}
