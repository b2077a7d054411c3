# shellcheck shell=bash
# Words for tests of review shares.

changes() { berth diff w --json | jq -r '.[] | "\(.status) \(.path)"'; }
seen_inside() { berth exec w -- bash -c "$(declare -f snapshot); snapshot ."; }
applies_exactly() {
    local seen
    seen=$(seen_inside)
    berth apply w
    is "$seen" snapshot .
    is "$seen" seen_inside
    is "" changes
    # That was a diff, and the test may go on to change more.
    berth apply w
}
# refuses_to_apply PATTERN ARGUMENTS...: nothing is written.
refuses_to_apply() {
    local before
    before=$(snapshot .)
    exits 125 berth apply w "${@:2}"
    says "$1"
    says 'nothing was applied'
    is "$before" snapshot .
}
