# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's.
# The differential test. Each shape of pod goes through each ending twice, side by side: once stock, and once as
# `inject` makes it, with the chart's relay. never-worse/judge.jq says what counts as worse, and docs/never-worse.md has the result.

# The cells in which adopted is known to be worse, each as SHAPE/ENDING/ASPECT. They are still played and shown.
KNOWN_TO_BE_WORSE=(
    # This is so only on a machine that is short of CPU, as it is when several shapes play at once. The supervisor then kills
    # the Worker at the last call, before it has uploaded the running step's log, so that the job is still reported.
    'every-shape/storage-limit/log'
    # The supervisor gives the pod's own hook up to 30 s after the job. On stock, the runner's exit kills the hook.
    'own-hook/eviction/pod_gone' 'own-hook/eviction/replaced'
)

# A shape spends most of its time waiting, but a real runner needs a core while it starts.
SHAPES_AT_ONCE=4

judge() { jq -L tests/cluster/never-worse --raw-output --compact-output "include \"judge\"; $1" "${@:2}"; } # FILTER JQ_ARG...

# Writes the judged cell to $TEST_DIR/ENDING.cell.
play_cell() { # ENDING TRY
    local variant players=() player
    for variant in stock adopted; do
        play "$variant" "$1" "$variant-$1-$2" &
        players+=($!)
    done
    for player in "${players[@]}"; do wait "$player"; done
    judge '{$shape, replayed: ($try > 1)} + judge(input; input)' --null-input --arg shape "${TEST_DIR##*/}" --argjson try "$2" \
        "$TEST_DIR"/{stock,adopted}"-$1-$2.json" >"$TEST_DIR/$1.cell"
}

# It runs in the background, with a directory and a clean-up of its own.
play_shape() { # SHAPE ENDING...
    local ending
    # shellcheck disable=SC2034 # `defer` reads the list.
    TEST_DIR+=/$1 deferred=()
    mkdir "$TEST_DIR"
    trap run_deferred EXIT
    start_shape "$1"
    shapes ".[\"$1\"]" | render_values stock | create_scale_set stock
    shapes ".[\"$1\"]" | render_values adopted | runner-supervisor inject --image "$SUPERVISOR_IMAGE" | create_scale_set adopted
    for ending in "${@:2}"; do
        play_cell "$ending" 1
        # A busy machine can delay either run, so a delay has to show twice. Any other difference counts at once.
        if judge is_only_late --exit-status "$TEST_DIR/$ending.cell"; then
            judge '.worse[] | "first try: \(.aspect): \(.detail)"' "$TEST_DIR/$ending.cell"
            if under_arc; then restore_size "$ending"; fi
            play_cell "$ending" 2
        fi
    done
}

restore_size() { # ENDING
    [ "$1" = scale-down ] || return 0
    resize stock 1 1
    resize adopted 1 1
}

# Prints those of ALL that are wanted, in their own order. With none wanted, it prints them all.
chosen() { # WANTED ALL...
    local name
    for name in $1; do [[ " ${*:2} " == *" $name "* ]] || fail "$name is not one of: ${*:2}"; done
    for name in "${@:2}"; do [[ -n $1 && " $1 " != *" $name "* ]] || echo "$name"; done
}

can_play() { # SHAPE
    local variable
    for variable in $(needs_of_shape "$1"); do
        [ -z "${!variable:-}" ] || continue
        allow_skip "$variable"
        echo "$1 was not played: $variable is not set" >>"$TEST_DIR/remarks"
        return 1
    done
}

test_alone_adopted_is_never_worse_than_stock() {
    local all_shapes shapes endings shape ending played=() cells=() unfinished=()
    mapfile -t all_shapes < <(shapes 'keys_unsorted[]')
    shapes=$(chosen "${SHAPES:-}" "${all_shapes[@]}")
    endings=$(chosen "${ENDINGS:-}" "${ALL_ENDINGS[@]}")
    if under_arc; then start_controller; else echo "ARC's controller did not run: ARC_BIN_DIR is not set" >"$TEST_DIR/remarks"; fi
    start_namespace
    install_default_chart

    for shape in $shapes; do
        if can_play "$shape"; then played+=("$shape"); fi
    done
    # The shapes that need the most CPU are neighbours in the list, so every third is taken.
    for shape in $(printf '%s\n' "${played[@]}" | awk '{ print (NR - 1) % 3, $0 }' | sort -sn | cut -d' ' -f2); do
        while (($(jobs -pr | wc -l) >= SHAPES_AT_ONCE)); do sleep 1; done
        # shellcheck disable=SC2086 # It is a list of words.
        play_shape "$shape" $endings >"$TEST_DIR/$shape.txt" 2>&1 &
    done
    wait

    for shape in "${played[@]}"; do
        for ending in $endings; do
            if [ -s "$TEST_DIR/$shape/$ending.cell" ]; then cells+=("$TEST_DIR/$shape/$ending.cell"); else unfinished+=("$shape/$ending"); fi
        done
    done
    report_cells "${cells[@]}"
    ((${#unfinished[@]} == 0)) || fail "these did not finish, and $TEST_DIR/SHAPE.txt says why: ${unfinished[*]}"
    ((${#cells[@]})) || fail "no shape could be played"
    if grep '^WORSE' "$TEST_DIR/report"; then fail "adopted is worse than stock"; fi
}

report_cells() { # FILE...
    touch "$TEST_DIR/remarks"
    cat "$@" </dev/null | judge 'table, (.[] | "\(.shape)/\(.stock.ending)" as $cell | .worse[] | "\($cell)/\(.aspect)" as $name
        | IN($name, ($name | sub("^[^/]+"; "every-shape")); $ARGS.positional[]) as $known
        | "\(if $known then "known" else "WORSE" end): \($name): \(.detail)")' \
        --slurp --args "${KNOWN_TO_BE_WORSE[@]}" | cat - "$TEST_DIR/remarks" >"$TEST_DIR/report"
}
