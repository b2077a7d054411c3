# shellcheck shell=bash
# Faults and load: a short slice, or with SOAK_ROUNDS (as `./dev soak` sets it) all of it.

# soak KIND SLICE WHOLE VM_SLICE VM_WHOLE
soak() {
    local column=2
    if on_vm; then column=4; fi
    if [[ ${SOAK_ROUNDS:-} ]]; then column=$((column + 1)); fi
    if grep -q libasan <(ldd "$BIN/berth"); then export SANITIZED=1; fi
    python3 "$SUPPORT/soak.py" "$1" "${!column}"
}

test_any_part_can_be_killed_at_any_time() { soak kills 40 $((${SOAK_ROUNDS:-0} * 4 / 5)) 6 $((${SOAK_ROUNDS:-0} / 5)); }
test_many_commands_leave_nothing_behind() { soak commands 500 10000 30 1000; }
# In seconds.
test_parallel_file_work_never_stalls() { soak files 2 60 10 600; }
test_many_workspaces_at_once() { soak crowd 20 100 2 8; }

# review.sh runs the model at CI's length.
test_review_matches_its_model() {
    local runs=1
    if [[ ${SOAK_ROUNDS:-} ]]; then
        runs=$((SOAK_ROUNDS * 10))
        if on_vm; then runs=$((SOAK_ROUNDS / 10)); fi
    fi
    python3 -B "$SUPPORT/review_model.py" $runs
}
