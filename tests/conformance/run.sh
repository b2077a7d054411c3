# shellcheck shell=bash disable=SC2016
# berth run: streams, exit statuses, arguments and the end of a run.

test_runs_as_the_caller_in_the_current_directory() {
    is "$(id -u):$(id -g) $PWD /home/berth []" berth run -- sh -c 'echo made >file; echo "$(id -u):$(id -g) $PWD $HOME [$(ls -A ~)]"'
    is made cat file
    is "$(id -u):$(id -g) 644" stat -c '%u:%g %a' file
}

test_has_its_own_kernel_only_in_a_vm() {
    local boot_id=/proc/sys/kernel/random/boot_id seen
    seen=$(berth run -- cat $boot_id)
    if on_vm; then not same_text "$seen" "$(cat $boot_id)"; else is "$seen" cat $boot_id; fi
}
same_text() { [[ $1 == "$2" ]]; }

test_exit_statuses() {
    exits 7 berth run -- sh -c 'exit 7'
    berth create w
    exits 137 inside 'kill -KILL $$'
    exits 139 inside 'kill -SEGV $$'
    exits 127 berth exec w -- no-such-program
    says '^berth: no-such-program: command not found$'
    touch plain
    exits 126 berth exec w -- ./plain
    says 'Permission denied'
    printf '#!/bin/sh\r\necho hi\r\n' >saved-on-windows
    printf 'echo no first line\n' >bare
    chmod +x saved-on-windows bare
    exits 126 berth exec w -- ./saved-on-windows
    says CRLF
    is 'no first line' berth exec w -- ./bare
    refuses 'cannot work in /nowhere.*-w' berth exec w -w /nowhere -- true
}

test_timeout_ends_even_a_command_that_ignores_it() {
    exits 124 berth run --timeout 2s -- sh -c 'trap "" TERM; echo begun; sleep 100 & wait'
    printed begun
    says 'timed out'
}

test_streams_are_exact_and_separate() {
    head -c 10485760 /dev/urandom >"$CASE/data"
    berth run -- sh -c 'printf "\0\377" >&2; cat' <"$CASE/data" >"$CASE/copy" 2>"$CASE/errors"
    cmp "$CASE/data" "$CASE/copy"
    cmp <(printf '\0\377') "$CASE/errors"
}

test_a_slow_reader_costs_no_memory_and_loses_nothing() {
    head -c 67108864 /dev/urandom >"$CASE/data"
    berth create w
    local keeper before
    keeper=$(field .pid)
    before=$(ps -o rss= -p "$keeper")
    berth exec w -- cat <"$CASE/data" | {
        sleep 2
        ps -o rss= -p "$keeper" >"$CASE/during"
        sha1sum >"$CASE/sum"
    }
    (($(cat "$CASE/during") - before < 16384))
    is "$(cat "$CASE/sum")" sha1sum <"$CASE/data"
    is "$(sha1sum <"$CASE/data")" inside 'sleep 1; sha1sum' <"$CASE/data"
}

test_output_streams_while_input_is_open() {
    coproc berth run -- sh -c 'read -r first; echo "got $first"; read -r second; echo "got $second"'
    local line
    for word in one two; do
        echo $word >&"${COPROC[1]}"
        read -r -t 100 line <&"${COPROC[0]}"
        same "got $word" "$line"
    done
    wait
}

test_the_tail_is_never_lost() {
    berth create w
    for _ in $(seq 200); do
        is 300000 sh -c 'berth exec w -- head -c 300000 /dev/zero | wc -c'
    done
}

test_streams_to_one_place_keep_their_order() {
    berth run -- sh -c 'for i in $(seq 100); do echo "$i"; echo "$i" >&2; done' >"$CASE/both" 2>&1
    is "$(seq 100 | sed p)" cat "$CASE/both"
}

test_a_reader_that_leaves_ends_the_writer() {
    berth create w
    set +o pipefail
    berth exec w -- yes | head -1 >/dev/null
    same 141 "${PIPESTATUS[0]}"
    exits 125 sh -c 'berth exec w -- echo lost >/dev/full'
    says 'No space left'
    is closed sh -c 'berth exec w -- sh -c "cat; echo closed" <&- 2>&-'
}

test_signals_reach_the_command() {
    berth create w
    set -m
    for signal in INT TERM HUP QUIT USR1; do
        rm -f ready
        berth exec w -- sh -c "trap 'exit 42' $signal; touch ready; while :; do sleep 0.1; done" &
        eventually test -e ready
        kill "-$signal" $!
        exits 42 wait $!
    done
}

test_nothing_outlives_a_run_and_its_writes_are_on_the_host() {
    head -c 4096 /dev/zero >mapped
    berth run -v . -v "$SUPPORT:/support:ro" -- sh -c '
        setsid sh -c "while :; do echo more >>log; done" &
        (/support/probe map mapped written &) | read -r line
        until test -s log; do sleep 0.1; done'
    local size
    size=$(stat -c %s log)
    is written head -c 7 mapped
    sleep 0.5
    is "$size" stat -c %s log
}

test_helpers_are_gone_and_nothing_is_left_after_sigkill() {
    mkdir .git
    local before victim helpers
    for victim in client keeper; do
        before=$(snapshot .)
        berth run -- sh -c 'echo up; sleep 100' >"$CASE/up" &
        eventually test -s "$CASE/up"
        is "$before" snapshot .
        helpers=$(descendants $!)
        [[ $helpers ]] || fail 'no helper was found'
        if [[ $victim == client ]]; then kill -KILL $!; else kill -KILL "$(pgrep -P $!)"; fi
        # shellcheck disable=SC2086
        within 2 all_dead $helpers
        if [[ $victim == client ]]; then exits 137 wait $!; else exits 125 wait $!; fi
        is "$before" snapshot .
        rm "$CASE/up"
    done
    # The next start checks what the killed keeper could not.
    berth run -- true
    is "$STATE/runs.log" find "$STATE" -type f -not -name 'kvm-*' -not -name 'fallback-*'
}

test_any_path_argument_and_value_arrives_unchanged() {
    local odd=$'a b,c:d\\e"f\'<g>&h=%s\n\t-\xff\xc3\xa9' expected
    mkdir "$CASE/$odd"
    echo content >"$CASE/$odd/$odd"
    export PASSED=$odd
    expected=$(printf '[%s]' "$odd" "" "$odd" "$odd" "/in/$odd" content content)
    is "$expected" berth run -v "$CASE/$odd" -v "$CASE/$odd:/in/$odd:ro" -e "SET=$odd" -e PASSED -e UNSET -w "/in/$odd" -- \
        sh -c 'printf "[%s]" "$1" "$2" "$SET" "$PASSED${UNSET+x}" "$PWD" "$(cat "./$1")" "$(cat "$3/$1")"' sh "$odd" "" "$CASE/$odd"
}

test_long_command_lines() {
    local long
    long=$(head -c 100000 /dev/zero | tr '\0' x)
    is 1000010 sh -c 'berth run -- echo "$1" "$1" "$1" "$1" "$1" "$1" "$1" "$1" "$1" "$1" | wc -c' sh "$long"
}

test_the_environment_is_small_and_fixed() {
    printf '\xef\xbb\xbf# saved on Windows\r\nexport FROM_FILE="two words"\r\nOVERRIDDEN=1\r\n' >"$CASE/env"
    umask 027
    SHELL=/bin/sh SECRET=1 exits 0 berth run --env-file "$CASE/env" -e OVERRIDDEN=2 -- sh -c 'umask; env | grep -vi proxy= | cut -d= -f1 | sort | xargs; echo "$FROM_FILE$OVERRIDDEN"'
    is $'0027\nFROM_FILE GIT_CONFIG_SYSTEM HOME LANG LC_ALL LOGNAME OVERRIDDEN PATH PWD SHELL USER\ntwo words2' cat "$CASE/out"
}

test_compiles_with_the_hosts_tools() {
    printf '#include <stdio.h>\nint main(void) { puts("built"); }\n' >main.c
    is built berth run -- sh -c 'cc main.c && ./a.out && awk "BEGIN {}" && test -s /etc/ssl/certs/ca-certificates.crt && getent hosts localhost >/dev/null'
    is built ./a.out
}

test_a_detached_run_is_a_workspace_until_it_ends() {
    local name
    name=$(berth run -d -- sh -c 'until test -e go; do sleep 0.1; done; touch finished')
    is running field .state "$name"
    touch go
    eventually test -e finished
    eventually test ! -e "$STATE/workspaces/$name"
}
