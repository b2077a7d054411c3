# shellcheck shell=bash disable=SC2016,SC2317
# What berth does on the caller's side: its debug log, and signals and timeouts when the keeper does not answer.

stop_keeper() {
    KEEPER=$1
    trap 'kill -CONT "$KEEPER" 2>/dev/null || true; clean_up' EXIT
    kill -STOP "$KEEPER"
}

# start NAME COMMAND...: in the background, with what it prints in a file of that name.
declare -A STARTED
start() {
    "${@:2}" >"$CASE/$1" 2>&1 &
    STARTED[$1]=$!
}
# ends NAME STATUS
ends() {
    within 30 all_dead "${STARTED[$1]}"
    exits "$2" wait "${STARTED[$1]}"
}
has_sent_its_command() { grep -qs '^signals$' /proc/"${STARTED[$1]}"/task/*/comm; }
serve_one_call() {
    mkfifo "$CASE/calls"
    exec <>"$CASE/calls"
    printf '%s\n' '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}' \
        '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"bash","arguments":{"command":"touch ran-mcp"}}}' >&0
    exec berth mcp w
}

test_signals_and_timeouts_hold_with_a_stopped_keeper() {
    local signal large
    large=$(head -c 100000 /dev/zero | tr '\0' x)
    berth create w
    set -m
    start running berth exec w -- sh -c 'touch ready; exec sleep 1000'
    eventually test -e ready
    stop_keeper "$(field .pid)"

    start timeout berth exec w --timeout 100ms -- touch ran-timeout
    start large berth exec w --timeout 100ms -- sh -c 'touch ran-large' "$large"{1..9}
    start detached berth exec w -d --timeout 100ms -- touch ran-detached
    start asking berth exec w --ask why --timeout 100ms -- touch ran-asking
    start reading berth fs read w ready --timeout 100ms
    start writing sh -c 'head -c 1M /dev/zero | berth fs write w ran-writing --timeout 100ms'
    start allowing berth allow w example.org
    start serving serve_one_call
    for signal in INT HUP TERM; do
        start "$signal" berth exec w -- touch "ran-$signal"
        eventually has_sent_its_command "$signal"
        kill "-$signal" "${STARTED[$signal]}"
    done
    kill -TERM "${STARTED[running]}"

    for signal in INT HUP TERM; do ends "$signal" $((128 + $(kill -l "$signal"))); done
    ends running 143
    for name in timeout large detached reading writing; do ends "$name" 124; done
    ends asking 125
    for name in timeout TERM asking; do grep -q "keeper does not answer; 'berth stop' ends it" "$CASE/$name"; done
    kill -TERM "${STARTED[allowing]}" "${STARTED[serving]}"
    ends allowing 143
    within 30 all_dead "${STARTED[serving]}"
    grep -q serverInfo "$CASE/serving"

    kill -CONT "$KEEPER"
    inside 'touch ran-afterwards'
    eventually inside 'pgrep -x sleep; test $? = 1'
    is ran-afterwards echo ran-*
    is '[]' field '.hosts | tojson'
    is '[]' berth grants --json
    exits 0 berth log w
    printed ran-afterwards
    not grep -E 'ran-(timeout|large|detached|asking|writing|mcp|INT|HUP|TERM)' "$CASE/out"
}

test_the_timeout_of_the_workspace_holds_with_a_stopped_keeper() {
    berth create w --timeout 1s
    stop_keeper "$(field .pid)"
    start exec berth exec w -- true
    ends exec 124
}

# The pings that follow a signal must not cut short a command that goes on under a keeper that answers.
test_a_command_may_take_its_time_over_a_signal() {
    set -m
    start run berth run -- sh -c 'trap "sleep 6; exit 42" TERM; touch ready; while :; do sleep 0.1; done'
    eventually test -e ready
    eventually has_sent_its_command run
    kill -TERM "${STARTED[run]}"
    ends run 42
}

test_the_debug_log_has_launches_and_no_secret() {
    export PASSED=hush-passed OTHER=hush-other https_proxy=http://me:hush-proxy@127.0.0.1:1
    echo FILE=hush-file >"$CASE/env"
    printf '[preset mine]\nenv = MINE=hush-preset\n' >>"$SETTINGS"
    mkdir $'odd\033[2J'
    local options=(-v . -v $'odd\033[2J:/odd' -e TYPED=hush-typed -e PASSED --env-file "$CASE/env" --preset mine --allow-host example.org)
    local command=(sh -c 'echo "$TYPED $PASSED $FILE $MINE $1"' sh hush-argument)
    local printed='hush-typed hush-passed hush-file hush-preset hush-argument'
    check_log() {
        same "$1" "$(cat "$CASE/out")"
        says '^debug: berth-keeper: '
        not grep -v '^debug: berth-[a-z-]*: [[:print:]]*$' "$CASE/err"
        not grep hush "$CASE/err"
    }

    exits 0 berth run "${options[@]}" --debug -- "${command[@]}"
    check_log "$printed"
    says 'started .*/berth-keeper'
    says 'preset mine comes from'
    says 'launching .*bwrap'

    # This keeper outlives its caller, whose output must end all the same.
    exits 0 timeout "$((60 * ${SLOWNESS:-1}))" bash -c 'G_MESSAGES_DEBUG=all berth create w "$@" 2>&1 | cat >&2' bash "${options[@]}"
    check_log ""
    exits 0 berth --debug exec w -- "${command[@]}"
    check_log "$printed"
    exits 0 env G_MESSAGES_DEBUG=berth-keeper berth exec w -- "${command[@]}"
    check_log "$printed"
    not grep -v '^debug: berth-keeper: ' "$CASE/err"
    exits 0 berth exec w -- true
    is "" cat "$CASE/err"
}
