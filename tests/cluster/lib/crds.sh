# shellcheck shell=bash
# Has the API server check resources against another project's CRDs.

# ARC's are too large for the annotation that a client-side apply keeps.
install_crd() { # FILE
    # Two tests may create the same one at once.
    wait_for "the CRD" kubectl apply --server-side -f "$1"
    wait_for "the CRD's API" kubectl wait --for condition=Established -f "$1"
}

# Takes the resources on stdin.
validate() {
    cat >"$TEST_DIR/resources"
    # Discovery lists a new kind a moment after its CRD is established.
    wait_for "the API server to accept it" dry_run "$TEST_DIR/resources"
}

dry_run() { kube create --dry-run=server --validate=strict -f "$1"; }

# The control is the same file with a field misspelt, deep in its pod.
expect_valid() { # FILE
    local refusal
    validate <"deploy/$1"
    refusal=$(sed s/terminationGracePeriodSeconds:/terminationGrace:/ "deploy/$1" | dry_run - 2>&1) || :
    [[ $refusal == *'unknown field'*terminationGrace* ]] || fail "a misspelt $1 was not refused: $refusal"
}
