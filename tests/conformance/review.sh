# shellcheck shell=bash disable=SC2016
# Review shares: diff, apply and discard.

# shellcheck source=/dev/null
source "$SUPPORT/review.sh"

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
    applies_exactly
    is "" berth diff w
    berth rm w
}

test_applying_gives_the_tree_that_the_sandbox_saw() {
    local runs=200
    if on_vm; then runs=2; elif grep -q libasan <(ldd "$BIN/berth"); then runs=10; fi
    python3 -B "$SUPPORT/review_model.py" "${REVIEW_ROUNDS:-$runs}"
}

test_renames_and_hard_links_are_applied() {
    echo one >a
    echo two >kept
    echo three >left
    ln left right
    berth create w -v .:review
    inside 'mv a b; ln kept link; echo l >>left; echo r >>right'
    is $'three\nl\nthree\nr' inside 'cat left right'
    berth apply w left
    applies_exactly
    test kept -ef link
    not test left -ef right
    is one cat b
    inside 'cp kept copy; mv copy kept'
    applies_exactly
    not test kept -ef link
}

test_what_was_applied_can_be_deleted_and_renamed() {
    berth create w -v .:review
    inside 'mkdir d; echo f >d/f; echo g >d/g'
    berth apply w
    inside 'rm d/f; mv d/g d/h'
    applies_exactly
    is h ls d
    # A file that the host puts there is the host's own.
    echo host >d/host
    inside 'rm d/h'
    berth stop w
    is host inside 'ls d'
    applies_exactly
}

test_a_folder_that_the_host_has_swapped_is_a_conflict() {
    mkdir -p src/lib "$CASE"/{other/src,inner}/lib
    echo older | tee "$CASE"/{other/src,inner}/lib/f >/dev/null
    echo old >src/lib/f
    berth create w -v .:review
    inside 'echo sandbox >src/lib/f'
    mv src "$CASE/aside"
    mv "$CASE/inner" src
    touch src/new src/lib/new
    refuses_to_apply 'src/lib/f was not applied: it changed on the host'
    mv "$PROJECT" "$CASE/first"
    mv "$CASE/other" "$PROJECT"
    cd "$PROJECT" || exit
    refuses_to_apply 'src/lib/f was not applied: it changed on the host'
    berth stop w
    berth start w
    refuses_to_apply 'src/lib/f was not applied: it changed on the host'
    # With the first folder back, nothing is in the way.
    rm -r src
    mv "$CASE/aside" src
    berth apply w
    is sandbox cat src/lib/f
}

test_what_the_host_did_to_a_folder_stays() {
    mkdir closed removed both
    echo old | tee {closed,removed}/f >/dev/null
    berth create w -v .:review
    inside 'echo new | tee closed/f removed/f >/dev/null; chmod 711 both'
    chmod 700 closed both
    rm -r removed
    refuses_to_apply '/removed was not applied: it changed on the host'
    says '/both was not applied'
    says 'to apply the rest: berth apply w closed$'
    berth apply w closed
    is '700 700 new' echo "$(stat -c %a closed)" "$(stat -c %a both)" "$(cat closed/f)"
    not test -e removed
    berth apply w --force
    is '711 new' echo "$(stat -c %a both)" "$(cat removed/f)"
}

test_holes_stay_holes() {
    berth create w -v .:review
    inside 'truncate -s 300M empty; truncate -s 100G huge; echo middle | dd of=huge bs=1M seek=51200 conv=notrunc status=none'
    exits 0 berth diff w --stat
    berth apply w
    is $'314572800\n107374182400' stat -c %s empty huge
    is middle dd if=huge bs=1 skip=50G count=7 status=none
    (($(du -sk . | cut -f1) < 1024))
    is "" changes
}

test_no_mode_is_in_the_way() {
    mkdir cache gone gone/deep
    echo old | tee cache/f gone/deep/f >/dev/null
    chmod 555 cache gone/deep
    berth create w -v .:review
    inside 'mkdir closed; echo secret >closed/f; chmod 0 closed/f closed; echo new >cache/f; chmod -R u+w gone; rm -r gone; chmod 750 .'
    exits 0 berth diff w
    printed '^\+secret$'
    berth stop w
    berth start w
    berth apply w
    is "" changes
    is $'750\n555\n0' stat -c %a . cache closed
    chmod -R u+rwX .
    is $'new\nsecret' cat cache/f closed/f
    is $'cache\nclosed' ls -A
}

test_applied_files_are_new_and_keep_their_order() {
    touch "$CASE/before"
    berth create w -v .:review
    inside 'touch -d 2001-01-01 c; touch -d 2002-01-01 a; touch -d 2003-01-01 b'
    sleep 0.05
    berth apply w
    is $'../before\nc\na\nb' ls -tr a b c ../before
}

test_paths_that_mean_nothing_are_refused() {
    mkdir d
    echo 1 >d/f
    touch calm
    berth create w -v .:review
    inside 'rm -r d; echo 2 >d'
    refuses 'd/f cannot come back.*discard .*/d, which drops' berth discard w d/f
    refuses "no file at 'nosuch'" berth diff w nosuch
    refuses "no change at 'calm'" berth apply w calm
    is "" berth diff w calm
    berth discard w d
    is 1 inside 'cat d/f'
}

test_only_what_a_diff_has_shown_is_applied() {
    berth create w -v .:review
    inside 'echo good | tee a b check unlisted >/dev/null'
    exits 0 berth diff w --stat a b check
    inside 'echo evil >b; rm check; echo evil >new'
    refuses_to_apply '/b was not applied: it changed inside after the last' --force
    says '/new was not applied'
    says '/check was not applied: the change that .* showed is gone'
    says 'to apply the rest: berth apply w --force a unlisted$'
    # Neither a diff nor an apply of other paths approves them.
    exits 0 berth diff w a
    berth apply w a unlisted
    refuses_to_apply '/b was not applied' b
    exits 0 berth diff w b
    berth apply w b
    refuses_to_apply '/new was not applied'
    exits 0 berth diff w
    berth apply w
    # Without a diff, nobody has approved anything in particular.
    inside 'echo later >b'
    berth apply w
    is $'good\nlater\nevil\ngood' cat a b new unlisted
}

test_a_change_that_leaves_no_time_is_not_applied_unseen() {
    berth create w -v .:review
    inside 'echo good >file'
    exits 0 berth diff w
    # As a command could through a mapping.
    python3 - "$STATE"/workspaces/w/review/*/upper/file <<'END'
import mmap, subprocess, sys
with open(sys.argv[1], "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
    mapped[:4] = b"good"
    subprocess.run(["berth", "diff", "w"], check=True, stdout=subprocess.DEVNULL)
    mapped[:4] = b"evil"
END
    refuses_to_apply '/file (is being changed|was not applied)'
    exits 0 berth diff w
    berth apply w
    is evil cat file
}

test_a_large_folder_is_known_too() {
    mkdir many
    (cd many && seq 3000 | xargs touch)
    berth create w -v .:review
    inside 'echo new | tee many/1 many/2 many/3000 >/dev/null; mv many/7 many/renamed'
    echo host >many/2
    refuses_to_apply 'to apply the rest: berth apply w many/1 many/3000 many/7 many/renamed$'
    # As if the walk had been killed.
    truncate -s 1000 "$STATE"/workspaces/w/review/*/snapshot
    refuses_to_apply 'to apply the rest: berth apply w many/1 many/3000 many/7 many/renamed$'
}

test_a_start_takes_in_what_the_host_has_changed() {
    echo old | tee pending later >/dev/null
    berth create w -v .:review
    inside 'echo sandbox >pending'
    echo host >later
    berth stop w
    inside 'echo sandbox >>later'
    applies_exactly
    is $'host\nsandbox' cat later
}

test_several_shares_are_applied_together_or_not_at_all() {
    mkdir one two
    echo old >two/f
    berth create w -v one:review -v two:review
    inside "echo new | tee $PWD/one/f $PWD/two/f >/dev/null"
    echo host >two/f
    refuses_to_apply "to apply the rest: berth apply w $PWD/one$"
    berth apply w --force
    is $'new\nnew' cat one/f two/f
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
    refuses_to_apply 'to apply the rest: berth apply w calm$'
    for name in edited removed both-new deleted-inside; do says "/$name was not applied: it changed on the host"; done
    berth apply w calm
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
    refuses_to_apply '/folder was not applied: it changed on the host' folder/file
    exits 0 berth apply w --force
    says '/.mcp.json stays held'
    says '/.claude/settings stays held'
    is "" ls "$CASE/outside"
    is x cat folder/file
    is $'folder\nout\nplain' ls -A
}

test_an_apply_that_fails_writes_nothing() {
    echo old >a
    berth create w -v .:review
    inside 'echo new >a; mkdir d; echo small >d/a; head -c 3000000 /dev/urandom >d/b; echo small >d/c; chmod 555 d'
    # The limit stops it in the middle of a file, as a full disk would.
    (
        ulimit -f 1000
        refuses_to_apply 'cannot write .*/d/b: File too large'
    )
    applies_exactly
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

test_a_change_that_the_host_made_too_is_no_conflict_later() {
    berth create w -v .:review
    inside 'echo first >file'
    berth diff w | git apply
    berth apply w
    inside 'echo second >file'
    berth apply w
    is second cat file
}

test_the_formatter_is_confined() {
    berth create w -v .:review
    inside 'seq 100000 >file'
    mkfifo "$CASE/pager"
    berth diff w >"$CASE/pager" &
    local client=$! formatter
    exec 5<"$CASE/pager"
    read -r -u 5 _
    formatter=$(find_below $client berth-diff)
    is $'0\n1\n2' ls "/proc/$formatter/fd"
    (($(awk '/^Seccomp_filters/ { print $2 }' "/proc/$formatter/status") > $(awk '/^Seccomp_filters/ { print $2 }' /proc/$$/status)))
    # A pager that is still open keeps nobody from applying what it shows.
    berth apply w
    exec 5<&-
    wait $client
    is 100000 tail -1 file
}

# The archive has a project, a workspace that a95c107 stored for it after one apply, and what that sandbox saw.
test_changes_stored_by_an_earlier_release_are_applied() {
    tar --xattrs -xpzf "$SUPPORT/store-a95c107.tar.gz" -C "$CASE"
    mkdir -p "$STATE/workspaces"
    mv "$CASE/w" "$STATE/workspaces"
    sed -i "s|/tmp/berth-fixture/project|$PROJECT|" "$STATE/workspaces/w/definition"
    # Unpacking has given every file a new ctime, so the stored times must move with them.
    python3 - "$STATE"/workspaces/w/review/* <<'END'
import os, sys, time
from gi.repository import GLib
def ctime(folder, path, otherwise):
    full = os.path.join(os.fsencode(folder), bytes(path[:-1]))
    return os.lstat(full).st_ctime_ns if os.path.isfile(full) else otherwise
with open(sys.argv[1] + "/applied", "r+b") as file:
    stored = GLib.Variant.new_from_bytes(GLib.VariantType("a(ayxx)"), GLib.Bytes(file.read()), False).unpack()
    moved = [(path, ctime(sys.argv[1] + "/upper", path, upper), ctime(".", path, host)) for path, upper, host in stored]
    file.seek(0)
    file.write(GLib.Variant("a(ayxx)", moved).get_data_as_bytes().get_data())
time.sleep(0.05)
os.utime(sys.argv[1] + "/baseline")
time.sleep(0.05)
END
    echo host >on-host
    touch src/unrelated
    refuses_to_apply 'because of 1 path'
    says '/on-host was not applied: it changed on the host'
    rm src/unrelated
    berth start w --backend "$BACKEND"
    is "$(cat "$CASE/seen")" seen_inside
    refuses_to_apply 'because of 1 path'
    berth apply w --force
    is "$(cat "$CASE/seen")" snapshot .
    test linked -ef link
}
