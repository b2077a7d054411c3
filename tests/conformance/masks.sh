# shellcheck shell=bash disable=SC2016
# What the guard enforces by name, where a mount cannot: masks while the host replaces their files, and nodelete.

# while_saving SCRIPT FILE...: runs the script inside until the host is done saving the files, in every way.
# It must print "ready", and end when the file "stop" is there. $CASE/saves tells which files were written to.
while_saving() {
    local saves=150
    if on_vm; then saves=100; fi
    inside "$1" >"$CASE/out" &
    eventually grep -q ready "$CASE/out"
    python3 "$SUPPORT/saves.py" "${SAVES:-$saves}" "${@:2}" >"$CASE/saves"
    touch stop
    wait $!
    rm stop
}

test_a_hidden_file_is_never_read() {
    mkdir deep shown
    echo secret | tee .env deep/key shown/key >/dev/null
    ln -s deep/key link
    berth create w -v . -v "$SUPPORT:ro" --hide .env --hide deep/key
    while_saving "
        (until [ -e stop ]; do cat .env deep/key 2>/dev/null; done | grep -c secret | sed 's/^/shell /') &
        $SUPPORT/probe read shown/key .env deep/key link /proc/self/cwd/.env; wait" .env deep/key shown/key
    printed '^shown/key [1-9]'
    is $'ready\n.env 0\ndeep/key 0\nlink 0\n/proc/self/cwd/.env 0\nshell 0' \
        sh -c "grep -v '^sh' '$CASE/out'; grep ^shell '$CASE/out'"
}

test_a_protected_file_is_never_written() {
    mkdir deep
    echo secret | tee .mcp.json deep/notes plain >/dev/null
    ln -s deep/notes link
    berth create w -v . -v "$SUPPORT:ro" --protect deep/notes
    while_saving "
        until [ -e stop ]; do echo x >>.mcp.json; done 2>/dev/null &
        $SUPPORT/probe write plain .mcp.json deep/notes link; wait" .mcp.json deep/notes
    printed '^plain [1-9]'
    is $'ready\n.mcp.json 0\ndeep/notes 0\nlink 0' grep -v ^plain "$CASE/out"
    is $'.mcp.json 0\ndeep/notes 0' cat "$CASE/saves"
}

test_a_masked_name_cannot_be_changed_or_made() {
    mkdir deep
    echo secret | tee .env .mcp.json deep/notes plain >/dev/null
    berth create w -v . -v "$SUPPORT:ro" --hide .env --protect .mcp.json --protect deep/notes
    local calls="for name in .env .mcp.json deep/notes; do python3 -S $SUPPORT/calls.py \$name; done"
    is 14 inside "python3 -S $SUPPORT/calls.py plain | wc -l"
    is "" inside "$calls; rm -f .env .mcp.json deep/notes 2>/dev/null; true"
    is $'secret\nsecret\nsecret' cat .env .mcp.json deep/notes
    is $'secret\nlocked' inside 'cat .env .mcp.json && cp .env /tmp && flock .mcp.json echo locked'

    rm .env .mcp.json deep/notes
    is "" inside "$calls; rm -f .env .mcp.json"
    exits 2 inside 'cat .env; echo x >.mcp.json'
    says 'No such file'
    says 'Read-only file system'
    rmdir deep
    inside 'mkdir other && touch other/notes other/.env && exec 2>/dev/null && ! mv other deep && ! ln -s other deep && mkdir deep'
    is $'./other/.env\n./other/notes' sh -c 'find . ! -type d | sort'
}

test_a_run_guards_the_files_that_are_protected_at_its_start() {
    echo '{}' >.mcp.json
    coproc berth run -- sh -c 'echo ready; read -r _; echo x >plain; echo x >.mcp.json' 2>"$CASE/err"
    local pid=$!
    read -r -t 120 _ <&"${COPROC[0]}"
    rm .mcp.json
    echo >&"${COPROC[1]}"
    not wait $pid
    says 'Read-only file system'
    is plain ls -A
}

test_nodelete_follows_paths_as_the_kernel_does() {
    mkdir inner
    touch inner/users
    exits 0 berth run -v . -v "$SUPPORT:ro" -- python3 -S "$SUPPORT/removals.py"
    printed "removed the user's by /proc/thread-self/cwd"
    not grep 'kept its own' "$CASE/out"
    is 'tried all' berth run -v .:nodelete -v "$SUPPORT:ro" -- python3 -S "$SUPPORT/removals.py"
    is users ls inner
}

test_32_bit_calls_are_judged_by_what_the_kernel_reads() {
    if on_vm; then skip 'the guard sees only the calls of virtiofsd'; fi
    touch users
    [[ $HOSTTYPE == x86_64 ]] || skip 'the probe makes them only on x86'
    "$SUPPORT/probe" i386 users socket || if (($? == 139)); then skip 'this kernel has no i386 calls'; fi
    is socket ls
    printf '[preset absent]\nprotect = notes\n' >>"$SETTINGS"
    touch users
    is $'Operation not permitted\nRead-only file system' \
        berth run -v .:nodelete -v "$SUPPORT:ro" --preset absent -- "$SUPPORT/probe" i386 users notes
}

test_programs_work_beside_a_hidden_file() {
    mkdir sub
    echo secret >.env
    echo other >sub/.env
    ln -s absent dangling
    is $'other\npiped\nsubstituted\nmade\nbash\nNo such file or directory\nNot a directory' berth run --hide .env -- bash -ec '
        cat .env sub/.env /proc/self/cwd/sub/../.env
        echo piped | cat /dev/stdin >/tmp/out && cat /tmp/out
        cat <(echo substituted)
        echo made >dangling && cat absent
        cat /proc/$$/comm
        cat /proc/mounts /proc/net/dev /proc/sys/net/ipv4/conf/lo/forwarding /proc/self/exe >/dev/null
        cat missing/file sub/.env/file 2>&1 | sed "s/.*: //"'
}

test_under_another_listener_only_what_needs_the_guard_is_refused() {
    is pipe "$SUPPORT/probe" under-listener berth run -- sh -c 'mkfifo pipe && ls'
    refuses 'nodelete: .*another seccomp listener' "$SUPPORT/probe" under-listener berth run -v .:nodelete -- true
    on_vm || is 38 "$SUPPORT/probe" under-listener berth run -- perl -e 'syscall(437, -100, 0, 0, 0, 0); print $! + 0'
    "$SUPPORT/probe" under-listener berth doctor --json >"$CASE/out"
    matches '^warn: .*another seccomp listener' check seccomp
    touch .envrc
    refuses 'hide a single file: .*another seccomp listener' "$SUPPORT/probe" under-listener berth run --hide .envrc -- true
    "$SUPPORT/probe" under-listener berth create w
    refuses 'nodelete: .*another seccomp listener' berth mount w .:nodelete
    inside 'touch new && ! touch .envrc 2>/dev/null'
}
