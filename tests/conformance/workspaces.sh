# shellcheck shell=bash disable=SC2016,SC2317
# Lasting workspaces: their life, limits, log and health.

test_life_cycle() {
    mkdir sub
    berth create w -e KEPT=value
    local backend=namespace keeper
    if on_vm; then backend=vm; fi
    keeper=$(field .pid)
    is "w running $backend $keeper" sh -c "berth ls --json | jq -r '.[] | \"\(.name) \(.state) \(.backend) \(.pid)\"'"
    is berth-keeper cat "/proc/$keeper/comm"
    exits 0 berth ls
    printed "^w +running +$backend +$PWD:rw$"
    refuses "'w' exists" berth create w
    inside 'echo remembered >~/note; touch /tmp/passing'
    (cd sub && is "$PWD" inside pwd)
    (cd / && is "$PROJECT" inside pwd)
    berth exec w -d -- sh -c 'trap "touch ended-in-order; exit" TERM; touch up; while :; do sleep 0.1; done'
    eventually test -e up
    local helpers
    helpers=$(descendants "$keeper")
    berth stop w
    # shellcheck disable=SC2086
    all_dead $helpers
    test -e ended-in-order
    is "stopped $backend null" field '"\(.state) \(.backend) \(.pid)"'
    berth stop w
    is 'remembered value' inside 'echo $(cat ~/note; ls /tmp/passing 2>/dev/null) $KEPT'
    in_state running
    berth start w
    inside 'mkdir -p ~/locked/in; chmod 0 ~/locked/in ~/locked'
    berth rm w
    is '[]' berth ls --json
    is "" ls -A "$STATE/workspaces"
    refuses "no workspace named 'w'" berth exec w -- true
}

test_a_server_is_still_there_for_the_next_command() {
    berth create w
    is started inside '(while :; do echo noise; echo noise >&2; echo x >>beats; sleep 0.05; done) >&2 & echo started' 2>/dev/null
    rm -f beats
    eventually test -s beats
    rm beats
    eventually test -s beats
}

test_a_client_that_is_killed_takes_its_command_along() {
    berth create w
    berth exec w -- sh -c 'sleep 1001 & touch up; wait' &
    eventually test -e up
    eventually inside 'pgrep -x sleep >/dev/null'
    kill -KILL $!
    eventually inside 'pgrep -x sleep; test $? = 1'
    exits 124 berth exec w --timeout 1 -- sh -c 'sleep 1002 & wait'
    eventually inside 'pgrep -x sleep; test $? = 1'
}

test_64_commands_at_once_get_their_own_output() {
    berth create w
    local i gate pids=()
    # They wait on their input, because so many that poll would leave an emulated guest no time to start the rest.
    exec {gate}>"$CASE/gate"
    flock "$gate"
    for i in {1..64}; do
        yes "line of $i" | head -5000 >"$CASE/in$i" || true
        berth exec w -- sh -c ": >up$i; cat; echo $i >&2; exit $i" < <(flock -s "$CASE/gate" cat "$CASE/in$i") >"$CASE/out$i" 2>"$CASE/err$i" &
        pids[i]=$!
    done
    eventually sh -c 'test "$(ls | wc -l)" = 64'
    flock -u "$gate"
    for i in {1..64}; do
        exits "$i" wait "${pids[i]}"
        cmp "$CASE/in$i" "$CASE/out$i"
        is "$i" cat "$CASE/err$i"
    done
}

test_callers_that_race_get_one_workspace() {
    local pids=() made=0 pid
    for _ in 1 2 3; do
        berth create w 2>/dev/null &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do if wait "$pid"; then made=$((made + 1)); fi; done
    same 1 $made
    berth stop w
    seq 6 | xargs -P6 -I{} berth exec w -- touch {}
    is 2 sh -c 'berth log w --json | grep -c "\"start\""'
    is "$(seq 6)" ls
}

test_a_dead_part_is_noticed_and_start_mends_it() {
    berth create w
    inside 'echo kept >~/note'
    local parts=(berth-keeper berth-view berth-agent) part victim keeper helpers
    if on_vm; then parts=(berth-keeper virtiofsd qemu-system); fi
    for part in "${parts[@]}"; do
        rm -f up
        berth exec w -- sh -c 'touch up; sleep 1000' 2>"$CASE/why" &
        eventually test -e up
        keeper=$(field .pid)
        helpers=$(descendants "$keeper")
        victim=$(find_below "$keeper" "$part" | tail -1)
        kill -KILL "${victim:-$keeper}"
        # shellcheck disable=SC2086
        within 2 all_dead $! $helpers
        exits 125 wait $!
        grep -q '^berth: .*ended' "$CASE/why"
        within 2 in_state broken
        berth start w
        is kept inside 'cat ~/note'
    done
}

test_a_keeper_ends_when_its_folder_goes() {
    local way keeper helpers
    for way in "rm -r $STATE" "rm -r $STATE/workspaces/w" "mv $STATE $CASE/aside" "mv $STATE/workspaces/w $STATE/workspaces/renamed"; do
        berth create w
        rm -f up
        berth exec w -d -- sh -c 'touch up; exec sleep 1000'
        eventually test -e up
        keeper=$(field .pid)
        helpers=$(descendants "$keeper")
        $way
        # shellcheck disable=SC2086
        eventually all_dead "$keeper" $helpers
        not test -e "$STATE/workspaces/w"
    done
    is stopped field .state renamed
}

test_a_keeper_leaves_a_new_workspace_of_its_name_alone() {
    berth create w
    local keeper
    keeper=$(field .pid)
    kill -STOP "$keeper"
    rm -r "$STATE/workspaces/w"
    berth create w
    kill -CONT "$keeper"
    eventually all_dead "$keeper"
    in_state running
    inside true
    is 'start mount command exit' xargs < <(berth log w --json | jq -r .event)
}

test_a_spare_ends_when_the_state_folder_goes() {
    on_vm || skip 'only a VM has spares'
    sed -i 's/^spares.*/spares = 1/' "$SETTINGS"
    unset CI
    set_boot_timeout 600
    local when keeper helpers socket=$STATE/workspaces/berth-spare-1/socket
    for when in booting ready; do
        berth run -- true
        eventually test -S "$socket"
        keeper=$(python3 -c 'import os, socket, struct, sys
os.chdir(sys.argv[1]); peer = socket.socket(socket.AF_UNIX); peer.connect("socket")
print(struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])' "${socket%/*}")
        if [[ $when == ready ]]; then
            eventually test -s "${socket%/*}/status"
        else
            # Its QEMU is stopped, so that the boot cannot end before the folder is gone.
            has_qemu() { [[ $(find_below "$keeper" qemu-system) ]]; }
            eventually has_qemu
            # shellcheck disable=SC2046
            kill -STOP $(find_below "$keeper" qemu-system)
        fi
        helpers=$(descendants "$keeper")
        rm -r "$STATE"
        # shellcheck disable=SC2086
        eventually all_dead "$keeper" $helpers
        not test -e "$STATE"
    done
}

test_stale_files_mislead_nobody() {
    berth create w
    kill -KILL "$(field .pid)"
    eventually in_state broken
    sleep 1000 &
    local stranger=$! status=$STATE/workspaces/w/status
    sed -i -E "s/'pid': <uint32 [0-9]+>/'pid': <uint32 $stranger>/" "$status"
    grep -q "$stranger" "$status"
    test -S "$STATE/workspaces/w/socket"
    in_state broken
    # As after a restart of the host.
    sed -i "s/$(cat /proc/sys/kernel/random/boot_id)/another/" "$status"
    in_state stopped
    berth stop w
    berth rm w
    kill -0 $stranger
}

test_limits_are_enforced_or_refused() {
    if ! on_vm && [[ $(berth doctor --json | jq -r '.checks[] | select(.id == "cgroups").status') != pass ]]; then
        refuses 'cannot enforce --memory' berth run --memory 256M -- touch ran
        refuses 'cannot enforce --cpus' berth run --cpus 1 -- touch ran
        refuses 'cannot enforce --pids' berth run --pids 10 -- touch ran
        is "" ls
        return
    fi
    berth create w --memory 256M --cpus 1 --pids 10 -v "$SUPPORT:/support:ro"
    inside '/support/probe fill 64'
    exits 137 berth exec w -- /support/probe fill 400
    says 'out of memory'
    exits 137 inside 'kill -KILL $$'
    is "" cat "$CASE/err"
    if on_vm; then
        is 1 inside nproc
    else
        is '100000 100000' cat "/sys/fs/cgroup$(cut -d: -f3 "/proc/$(find_below "$(field .pid)" berth-agent | head -1)/cgroup")/cpu.max"
    fi
    is 9 berth exec w -- /support/probe forks
}

test_the_audit_log() {
    mkdir "$CASE/data"
    berth create w -e TOKEN=first-secret
    exits 3 berth exec w -e OTHER=second-secret -- sh -c 'exit 3' $'line\n{"event":"forged"}\033[2J\xff'
    berth mount w "$CASE/data:/data:ro"
    berth exec w --allow-read "$CASE/data" -- true
    berth umount w /data
    berth stop w
    berth log w --json >"$CASE/log.json"
    is 'start mount command exit mount grant command exit umount stop' jq -rs 'map(.event) | join(" ")' "$CASE/log.json"
    is "3 true" jq -rs '"\(.[3].status) \(all(.backend and .time))"' "$CASE/log.json"
    { berth log w && berth inspect w && berth inspect w --json; } >>"$CASE/log.json"
    not grep -e -secret -e $'\033' "$CASE/log.json"
    is 10 sh -c 'berth log w | wc -l'
}
