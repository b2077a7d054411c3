# shellcheck shell=bash disable=SC2016,SC2164,SC2317
# One-shot permissions, approvals and escalation.

waiting() { berth grants --json | jq -er '.[0].id // empty'; }
none_waiting() { [[ $(berth grants --json) == '[]' ]]; }
# Runs a command of berth in the background, and sets ID once its request waits.
ask() {
    berth "$@" >"$CASE/answer" 2>"$CASE/complaint" &
    eventually waiting >/dev/null
    ID=$(waiting)
}

test_a_file_is_granted_without_its_siblings() {
    mkdir "$CASE/data"
    local data=$CASE/data
    echo marker | tee "$data/file" >"$data/sibling"
    berth create w
    is 'marker file' berth exec w --allow-read "$data/file" -- sh -c "! touch $data/new 2>/dev/null && ! echo 2>/dev/null >$data/file && echo \$(cat $data/file; ls $data)"
    is marker berth fs read w "$data/file" --allow-read "$data/file"
    refuses not-found berth fs read w "$data/sibling" --allow-read "$data/file"
    berth fs edit w "$data/file" --old marker --new edited --allow-write "$data/file"
    refuses read-only berth fs write w "$data/sibling" --allow-write "$data/file"
    is $'edited\nmarker' cat "$data/file" "$data/sibling"
    exits 1 inside "test -e $data"
    is "$data/sibling:1:marker" berth fs grep w marker "$data" --allow-read "$data"
    # A folder to read takes nothing from a share below it.
    berth exec w --allow-read "$CASE" --allow-read . -- sh -c "test -e $data/file && touch still-writable"
    test -e still-writable

    is "$data" berth exec w -w "$data" -- sh -c 'pwd; ls -A'
    cd "$data"
    is "$data file" berth exec w --allow-read file -- sh -c 'echo $(pwd; ls -A)'
    refuses 'cannot grant .*absent: No such file' berth exec w --allow-read absent -- true
}

test_a_new_file_appears_only_if_it_was_written() {
    mkdir "$CASE/data"
    echo kept | tee existing >"$CASE/data/sibling"
    local new=$CASE/data/new
    berth create w --profile read-only
    granted() { berth exec w --allow-write "$new" "${@:2}" -- sh -c "$1"; }
    granted "test -e $new && test ! -e $CASE/data/sibling && ! touch $CASE/data/other 2>/dev/null"
    exits 3 granted 'exit 3'
    exits 137 granted 'kill -9 $$'
    exits 127 berth exec w --allow-write "$new" -- no-such-program
    is sibling ls -A "$CASE/data"
    is "" ls -A "$STATE/workspaces/w/staged"
    granted ": >$new"
    is "0 644" stat -c '%s %a' "$new"
    rm "$new"
    is ran granted "echo 'echo ran' >$new; chmod 700 $new; $new"
    is 700 stat -c %a "$new"
    rm "$new"
    echo content | berth fs write w "$new" --allow-write "$new"
    is content cat "$new"
    is kept berth exec w --allow-write made -- sh -c 'echo new >made; ! touch other existing 2>/dev/null && cat existing'
    is $'existing\nmade' ls -A
    refuses 'needs a folder that exists' berth exec w --allow-write "$CASE/no/such" -- true
}

# Starts a command that writes its name to the new file $CASE/data/$1 and then waits, and returns once it has written.
write_and_wait() {
    rm -f written go
    berth exec w "${@:2}" --allow-write "$CASE/data/$1" -- sh -c "echo $1 >$CASE/data/$1; touch written
        until test -e go; do sleep 0.05; done" 2>"$CASE/complaint" &
    eventually test -e written
    not test -e "$CASE/data/$1"
}

test_a_new_file_is_kept_however_its_command_ends() {
    mkdir "$CASE/data"
    local data=$CASE/data name
    berth create w
    exits 1 berth exec w --allow-write "$data/failed" -- sh -c "echo failed >$data/failed; exit 1"
    exits 137 berth exec w --allow-write "$data/killed" -- sh -c "echo killed >$data/killed; kill -9 \$\$"
    exits 124 berth exec w --allow-write "$data/late" --timeout $((3 * ${SLOWNESS:-1})) -- sh -c "echo late >$data/late; sleep 1000"
    berth exec w -d --allow-write "$data/detached" -- sh -c "echo detached >$data/detached; exit 1"
    eventually test -e "$data/detached"

    write_and_wait abandoned
    kill -9 $!
    eventually test -e "$data/abandoned"

    write_and_wait stopped
    berth stop w
    exits 125 wait $!
    test -e "$data/stopped"

    write_and_wait broken
    kill -9 "$(find_below "$(field .pid)" berth-view)"
    exits 125 wait $!
    test -e "$data/broken"

    write_and_wait crashed
    kill -9 "$(field .pid)"
    exits 125 wait $!
    berth start w
    test -e "$data/crashed"

    write_and_wait removed
    kill -9 "$(field .pid)"
    exits 125 wait $!
    berth rm w
    for name in failed killed late detached abandoned stopped broken crashed removed; do
        is $name cat "$data/$name"
    done
}

test_a_file_tool_whose_input_is_cut_off_writes_nothing() {
    mkdir "$CASE/data"
    mkfifo "$CASE/pipe"
    local new=$CASE/data/new input
    berth create w
    exec {input}<>"$CASE/pipe"
    echo half >&"$input"
    berth fs write w "$new" --allow-write "$new" <&"$input" &
    has_logged() { berth log w --json | grep -q "\"event\":\"$1\""; }
    eventually has_logged file-tool
    kill -9 $!
    eventually has_logged exit
    is "" find "$CASE/data" "$STATE/workspaces/w/staged" -type f
    echo whole | berth fs write w "$new" --allow-write "$new"
    is whole cat "$new"
}

test_a_new_file_that_cannot_be_delivered_is_reported() {
    mkdir "$CASE/data"
    berth create w
    rescued() { cat "$(sed -n "s/.*cannot create .*$1: File exists; what the command wrote is in //p" "$2")"; }

    # Nobody is there to be told, so the next caller is.
    write_and_wait detached -d
    echo host >"$CASE/data/detached"
    touch go
    is_logged() { berth log w --json | grep -q '"undelivered".*data/detached.*File exists'; }
    eventually is_logged
    exits 0 inside true
    is detached rescued detached "$CASE/err"
    exits 0 inside true
    is "" cat "$CASE/err"

    # Also after a crash, when removing the workspace would lose the file.
    write_and_wait crashed
    echo host >"$CASE/data/crashed"
    kill -9 "$(field .pid)"
    exits 125 wait $!
    exits 125 berth rm w
    is crashed rescued crashed "$CASE/err"
    berth rm w
    is $'host\nhost' cat "$CASE/data/detached" "$CASE/data/crashed"
}

test_what_is_approved_is_pinned() {
    mkdir "$CASE/data" "$CASE/secrets"
    echo granted >"$CASE/data/file"
    echo secret >"$CASE/secrets/file"
    berth create w
    ask fs read w "$CASE/data/file" --allow-read "$CASE/data/file" --ask why
    mv "$CASE/data/file" "$CASE/data/moved"
    ln -s ../secrets/file "$CASE/data/file"
    berth approve "$ID"
    wait $!
    is granted cat "$CASE/answer"

    ask exec w --allow-write "$CASE/data/new" --ask why -- sh -c "echo text >$CASE/data/new"
    mv "$CASE/data" "$CASE/real"
    ln -s secrets "$CASE/data"
    berth approve "$ID"
    wait $!
    is text cat "$CASE/real/new"

    ask exec w --allow-write "$CASE/real/taken" --ask why -- sh -c "echo text >$CASE/real/taken"
    ln -s ../secrets/file "$CASE/real/taken"
    berth approve "$ID"
    exits 125 wait $!
    is text cat "$(sed -n 's/.*File exists; what the command wrote is in //p' "$CASE/complaint")"
    is 'file secret' echo "$(ls "$CASE/secrets")" "$(cat "$CASE/secrets/file")"
}

test_an_approval_serves_one_exact_call() {
    echo marker >"$CASE/file"
    mkdir folder
    berth create w -v . -v "$BIN:/berth:ro"
    berth create other
    local call=(--no-wait --ask $'to look\e[2J\n  to read    nothing' --allow-read "$CASE/file")
    pending() {
        exits 125 berth exec "$@"
        says 'waits for .berth approve'
    }
    pending w "${call[@]}" -- cat "$CASE/file"
    ID=$(waiting)
    exits 0 berth grants
    printed 'it says    to look\\x1b\[2J\\x0a  to read'
    printed "to read    $CASE/file"
    exits 125 inside "/berth/berth approve $ID"
    is "$ID" waiting
    berth approve "$ID"
    refuses 'no request' berth approve "$ID"
    pending other "${call[@]}" -- cat "$CASE/file"
    pending w "${call[@]}" -- cat -v "$CASE/file"
    pending w "${call[@]}" -e A=b -- cat "$CASE/file"
    pending w "${call[@]}" -w folder -- cat "$CASE/file"
    pending w "${call[@]}" --allow-host example.test -- cat "$CASE/file"
    is marker berth exec w "${call[@]}" -- cat "$CASE/file"
    pending w "${call[@]}" -- cat "$CASE/file"
    berth stop w
    berth stop other
    is '[]' berth grants --json

    ask exec w --ask why --allow-read "$CASE/file" -- touch ran
    berth reject "$ID"
    exits 125 wait $!
    grep -q "request $ID was rejected" "$CASE/complaint"
    ask exec w --ask why --allow-read "$CASE/file" -- touch ran
    kill $!
    eventually none_waiting
    refuses 'needs a justification' berth exec w --ask ' ' -- touch ran
    not test -e ran
    is 'request reject request withdraw' xargs < <(berth log w --json | jq -r .event | tail -4)
}

test_requests_and_approvals_expire() {
    printf '[defaults]\napproval-timeout = %ss\n' $((2 * ${SLOWNESS:-1})) >>"$SETTINGS"
    berth create w
    exits 125 berth exec w --ask why -- touch ran
    says 'has expired'
    exits 125 berth exec w --ask why --no-wait -- touch ran
    berth approve "$(waiting)"
    both_expired() { [[ $(berth log w --json | grep -c '"expire"') == 2 ]]; }
    eventually both_expired
    exits 125 berth exec w --ask why --no-wait -- touch ran
    is "" ls
}

test_escalation() {
    echo marker >"$CASE/file"
    berth create plain
    refuses 'without --allow-escalation' berth exec plain --escalate --ask why -- true
    berth rm plain
    berth create locked --allow-escalation --profile read-only
    refuses 'read-only workspace' berth exec locked --escalate --ask why -- true
    berth rm locked
    berth create w -v .:/work --allow-escalation
    refuses 'needs a justification' berth exec w --escalate -- true
    FROM_CALLER=yes ask exec w --escalate --ask why -- sh -c "cat $CASE/file; pwd; echo \$FROM_CALLER; setsid sleep 1000 & echo \$! >$CASE/pid; exit 7"
    exits 0 berth grants
    printed 'OUTSIDE the sandbox'
    not test -e "$CASE/pid"
    berth approve "$ID"
    exits 7 wait $!
    is "marker $PWD yes" xargs <"$CASE/answer"
    all_dead "$(cat "$CASE/pid")"
    is 'request approve escalation exit' xargs < <(berth log w --json | jq -r .event | tail -4)

    ask exec w --escalate --ask why -- sh -c "echo \$\$ >$CASE/second; exec sleep 1000"
    berth approve "$ID"
    eventually test -s "$CASE/second"
    kill -9 "$(field .pid)"
    within 2 all_dead "$(cat "$CASE/second")"
}
