# shellcheck shell=bash disable=SC2016
# Review shares: diff, apply and discard.

changes() { berth diff w --json | jq -r '.[] | "\(.status) \(.path)"'; }
seen_inside() { berth exec w -- bash -c "$(declare -f snapshot); snapshot ."; }

test_every_kind_of_change_is_shown_and_applied() {
    mkdir -p gone/deep becomes-file
    seq 5 | tee changed deleted mode same gone/deep/file becomes-file/x becomes-link >becomes-folder
    printf '\0\1\2' >binary
    ln -s old link
    cp -a . "$CASE/patched"
    local before
    before=$(snapshot .)
    berth create w -v .:review
    inside 'sed -i s/3/three/ changed; rm -r deleted gone becomes-*; chmod +x mode; touch same; printf "\0\3" >binary; ln -sf new link
        echo new >"new file"; : >empty; echo f >becomes-file; ln -s x becomes-link; mkdir becomes-folder; echo y >becomes-folder/y'
    is "$before" snapshot .
    exits 0 berth diff w --stat
    printed '^ changed \| modified, \+1 -1$'
    printed '^ binary \| modified, binary$'
    not grep same "$CASE/out"
    is "$(printf 'diff --git a/mode b/mode\nold mode 100644\nnew mode 100755')" berth diff w mode
    berth diff w | git -C "$CASE/patched" apply
    is "$(seen_inside)" snapshot "$CASE/patched"
    berth apply w
    is "$(seen_inside)" snapshot .
    is "" berth diff w
    berth rm w
}

test_applying_gives_the_tree_that_the_sandbox_saw() {
    local seed seen
    python3 "$SUPPORT/mutate.py" 0 150
    berth create w -v .:review -v "$SUPPORT:/support:ro"
    for seed in $(seq "${REVIEW_ROUNDS:-6}"); do
        inside "python3 /support/mutate.py $seed 60"
        # Some of it first, one way or the other.
        berth diff w --json | jq -r '.[].path' | sed -n '2p;7p;12p' >"$CASE/some"
        if ((seed % 2)); then xargs -rd '\n' berth discard w <"$CASE/some"; else xargs -rd '\n' berth apply w <"$CASE/some"; fi
        seen=$(seen_inside)
        if ((seed % 3 == 0)); then berth stop w; fi
        berth apply w
        is "$seen" snapshot .
        is "" changes
        is "$seen" seen_inside
    done
}

test_some_paths_are_applied_and_others_discarded() {
    mkdir -p gone remade
    echo old | tee a b gone/{one,two} remade/{one,two} >/dev/null
    berth create w -v .:/work:review
    inside 'echo new | tee a b >/dev/null; mkdir -p x/y; touch x/y/{,}z x/other; rm -r gone remade; mkdir remade; echo new >remade/three'
    berth apply w a /work/x/other
    is $'new\nold' cat a b
    is other ls x
    berth discard w b gone/one "$PWD/remade/two" x/y
    is $'deleted gone/two\ndeleted remade/one\nadded remade/three' changes
    is 'old old old one three two' inside 'echo $(cat b gone/one remade/two; ls gone; ls remade)'
    refuses "no change at 'b'" berth discard w b
    berth exec w -d -- sleep 1000
    refuses 'sleep.*--force' berth discard w
    berth discard w --force
    is "" changes
}

test_what_the_host_changed_meanwhile_is_refused() {
    echo old | tee edited removed deleted-inside calm >/dev/null
    berth create w -v .:review
    inside 'echo sandbox | tee -a edited removed calm both-new >/dev/null; rm deleted-inside'
    echo host | tee edited both-new deleted-inside >/dev/null
    rm removed
    exits 125 berth apply w
    for name in edited removed both-new deleted-inside; do says "/$name was not applied: it changed on the host"; done
    is $'host\nhost\nhost\nold\nsandbox' cat edited both-new deleted-inside calm
    not test -e removed
    berth apply w edited --force
    # Applied files go on from there: again from inside, and on the host without being undone.
    inside 'echo again >edited'
    berth apply w edited
    echo later >calm
    is $'modified both-new\ndeleted deleted-inside\nadded removed' changes
    berth stop w
    is $'again\nlater' inside 'cat edited calm'
}

test_apply_stays_in_the_folder_and_off_protected_paths() {
    mkdir folder "$CASE/outside"
    berth create w -v .:review
    inside "echo x >folder/file; mkdir .claude; echo x >.claude/settings; echo x >.mcp.json; ln -s $CASE/outside out; echo x >plain" 2>/dev/null
    rmdir folder
    ln -s "$CASE/outside" folder
    exits 125 berth apply w
    says '/.mcp.json was not applied: it is protected'
    exits 125 berth apply w --force
    is "" ls "$CASE/outside"
    is $'folder\nout\nplain' ls -A
}

test_an_interrupted_apply_resumes() {
    berth create w -v .:review
    inside 'mkdir d; echo small >d/a; head -c 3000000 /dev/urandom >d/b; echo small >d/c; chmod 555 d'
    local seen
    seen=$(seen_inside)
    # The limit kills it in the middle of the second file.
    exits 153 bash -c 'ulimit -c 0 -f 1000; berth apply w'
    is a ls -A d
    berth apply w
    is "$seen" snapshot .
}

test_unapplied_changes_are_never_lost_silently() {
    exits 0 berth run -v .:review -- true
    is '[]' berth ls --json
    exits 3 berth run -v .:review -- sh -c 'echo kept >file; exit 3'
    local name
    name=$(berth ls --json | jq -r '.[].name')
    says "kept in workspace $name"
    refuses 'without --force.*unapplied changes' berth rm "$name"
    refuses 'unapplied changes' berth umount "$name" "$PWD" --force
    refuses 'unapplied changes' berth mount "$name" .:rw
    is kept berth exec "$name" -- cat file
    kill -KILL "$(field .pid "$name")"
    is "" ls
    berth apply "$name"
    is kept cat file
    berth rm "$name"
}

test_a_diff_cannot_drive_the_terminal() {
    berth create w -v .:review
    inside 'printf "\033]0;title\007\n" >"$(printf "a\033[2Jb")"'
    for options in '' --stat --json; do
        NO_COLOR=1 exits 0 script -qec "berth diff w $options" /dev/null
        printed '2Jb'
        not grep -q $'\033' "$CASE/out"
    done
}

test_what_a_killed_apply_wrote_is_no_conflict_later() {
    berth create w -v .:review
    inside 'echo first >file'
    berth apply w
    # As if it had been killed before its last step.
    rm "$STATE"/workspaces/w/review/*/applied
    berth apply w
    inside 'echo second >file'
    berth apply w
    is second cat file
}
