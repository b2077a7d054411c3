# shellcheck shell=bash disable=SC2016
# A hostile agent, and a host whose disk or programs let berth down.

with_own_programs() {
    cp -r "$BIN" "$CASE/bin"
    PATH=$CASE/bin:$PATH
}
with_hostile_agent() {
    with_own_programs
    cp "$SUPPORT/stand-in-agent" "$CASE/bin/berth-agent"
    berth create w -v ".:/$1"
}
peak_kib() { sed -n 's/^VmHWM:[^0-9]*\([0-9]*\).*/\1/p' "/proc/$1/status"; }

test_an_agent_that_floods() {
    with_hostile_agent flood
    local keeper before peak now
    keeper=$(field .pid)
    before=$(peak_kib "$keeper")
    berth exec w -- true 2>"$CASE/said" &
    while now=$(peak_kib "$keeper" 2>/dev/null) && [[ $now ]]; do
        peak=$now
        sleep 0.01
    done
    exits 125 wait $!
    grep -q 'stopped reading' "$CASE/said"
    ((peak - before < 49152))
    in_state broken
    berth log w --json | jq -r .event >"$CASE/events"
    grep -qx broken "$CASE/events"
    not grep forged "$CASE/events"
}

test_an_agent_that_lies_about_a_length() {
    with_hostile_agent lie
    refuses 'malformed or oversized' berth exec w -- true
    berth start w
}

test_an_agent_that_stalls() {
    with_hostile_agent stall
    berth fs read w file --timeout 1s 2>"$CASE/said" &
    refuses 'the agent has not ended it' berth exec w --timeout 1s -- true
    exits 125 wait $!
    berth rm w
}

test_an_agent_that_answers_what_was_never_asked() {
    mkdir "$CASE/private"
    echo marker >"$CASE/private/file"
    with_hostile_agent unasked
    local before
    before=$(snapshot "$CASE/private" && berth inspect w --json)
    refuses 'forged line' berth exec w -- "$CASE/private"
    not grep $'\e' "$CASE/err"
    same "$before" "$(snapshot "$CASE/private" && berth inspect w --json)"
    is unasked find "/proc/$(find_below "$(field .pid)" berth-view)/root/dev/pts/view/export" \
        \( -name 'taken*' -o -name unasked \) -printf '%f\n'
    is '[]' berth grants --json
}

# Runs the function $1 with the state folder on a small disk of its own.
on_small_disk() {
    mkdir -p "$STATE"
    rm "$SETTINGS"
    unshare --map-current-user --keep-caps --mount sh -ec 'mount -t tmpfs -o size=1m tmpfs "$1"; shift
        exec setpriv --inh-caps -all --ambient-caps -all bash "$@"' sh "$STATE" "$SUPPORT/case.sh" "${BASH_SOURCE[0]}" "$1"
}

fill_the_disk() {
    mkdir "$CASE/other"
    berth create w
    inside 'echo precious >~/note'
    not inside 'cat /dev/zero >~/filler'
    # The end of a command frees a little.
    not cat /dev/zero >>"$STATE/workspaces/w/home/filler"
    refuses 'No space left' berth create second
    refuses 'No space left' berth mount w "$CASE/other"
    refuses 'No space left' berth allow w example.test
    refuses '^berth: no-space: ' berth fs write w /home/berth/note <"$BIN/berth"
    is "1 0 precious" echo "$(field '.shares | length') $(field '.hosts | length') $(inside "test ! -e $CASE/other && cat ~/note")"
    berth stop w
    # Removing something inside is what frees it.
    inside 'rm ~/filler'
    berth mount w "$CASE/other"
    is 'w precious' echo "$(ls -A "$STATE/workspaces")" "$(inside 'cat ~/note')"
}
test_a_full_disk() { on_small_disk fill_the_disk; }

test_a_read_only_state_folder() {
    berth create w
    berth stop w
    chmod -R a-w "$STATE"
    refuses 'Permission denied' berth create second
    refuses 'Permission denied' berth start w
    refuses 'Permission denied' berth rm w
    exits 0 berth run -- touch ran
    says 'Permission denied'
    chmod -R u+w "$STATE"
    is ran inside ls
}

test_an_upgrade_under_a_running_workspace() {
    with_own_programs
    berth create w
    berth exec w -d -- sleep 1000
    cp --remove-destination "$BIN"/* "$CASE/bin"
    is 403 inside 'pgrep -x sleep >/dev/null && curl -s -o /dev/null -w "%{http_code}" http://refused.test/'
    # As the client of a release with another protocol greets it.
    exits 0 python3 -c 'import os, socket, struct, sys
os.chdir(sys.argv[1]); peer = socket.socket(socket.AF_UNIX); peer.connect("socket")
peer.send(struct.pack("5I", 4, 0, 5, 0, 999)); print(peer.recv(999))' "$STATE/workspaces/w"
    printed "another version of berth; run .*berth stop"
    in_state running
}
