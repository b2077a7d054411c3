# shellcheck shell=bash
# An apply that is killed, or meets an error, at each of its steps. No backend has a part in that.

# shellcheck source=/dev/null
source "$SUPPORT/review.sh"

# LeakSanitizer cannot work in a process that is traced.
traced() { ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 strace -f "$@"; }

# A change of each kind of step: an exchange, a new tree, a removed one, a folder's mode.
make_changes_to_interrupt() {
    chmod -R u+w .
    rm -rf ./*
    mkdir gone mode
    echo old | tee edited gone/f becomes-folder >/dev/null
    before=$(snapshot .)
    inside 'echo new >edited; rm -r gone becomes-folder; mkdir new becomes-folder; echo new >new/f; chmod 700 mode'
    seen=$(seen_inside)
}

# interrupt CALL HOW [STRACE OPTIONS]: makes each such system call of an apply fail in turn. Whatever that leaves, the
# next berth command finds the old tree or the new one, and the next apply gives the new one.
interrupt() {
    local count before seen status
    for ((count = 1; ; count++)); do
        berth stop w
        make_changes_to_interrupt
        status=0
        traced -o "$CASE/trace" -e "inject=$1:$2:when=$count" "${@:3}" berth apply w 2>"$CASE/err" || status=$?
        if ((status == 0)); then break; fi
        same 125 $status
        says 'was killed|Input/output error'
        if grep -q 'nothing was applied' "$CASE/err"; then is "$before" snapshot .; fi
        berth diff w >/dev/null 2>&1
        [[ $(snapshot .) == "$before" ]] || is "$seen" snapshot .
        applies_exactly
        is "$seen" snapshot .
    done
    is "$seen" snapshot .
    not grep 'EIO.*INJECTED' "$CASE/trace"
    ((count > 2))
}

test_an_interrupted_apply_is_finished_or_taken_back() {
    berth create w -v .:review
    interrupt renameat2 signal=KILL
    interrupt renameat2 error=EIO
    interrupt renameat signal=KILL
    interrupt unlinkat signal=KILL
    interrupt fchmod error=EIO
    interrupt fdatasync error=EIO
    # As on NFS, which cannot exchange two names.
    interrupt renameat signal=KILL -e inject=renameat2:error=EINVAL
}

test_what_the_host_does_after_an_interrupted_apply_stays() {
    local before seen
    berth create w -v .:review
    berth stop w
    make_changes_to_interrupt
    exits 125 traced -o /dev/null -e inject=renameat2:signal=KILL:when=2 berth apply w
    echo host | tee becomes-folder/host edited gone/host >/dev/null
    exits 125 berth apply w
    says 'an interrupted apply .* is now finished, but for'
    says '/edited was not applied: it changed on the host'
    is $'host\nhost\nhost\nold\nnew' cat becomes-folder/host edited gone/host gone/f new/f
    is "" find . -name '.berth-apply*'
}

test_removing_the_workspace_leaves_nothing_of_an_interrupted_apply() {
    local before seen
    berth create w -v .:review
    berth stop w
    make_changes_to_interrupt
    exits 125 traced -o /dev/null -e inject=fchmod:signal=KILL:when=2 berth apply w
    matches berth-apply ls -A
    berth rm --force w
    is "$before" snapshot .
}
