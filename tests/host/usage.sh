# shellcheck shell=bash disable=SC2016
# Mistakes on the command line and in stored files. Nothing here depends on the backend.

test_bad_options_get_one_line() {
    refuses 'cannot share absent: No such file.*create it' berth run -v absent:/x:ro -- true
    refuses "'rx' is neither a mode" berth run -v .:rx -- true
    refuses 'cannot go at /proc' berth run -v .:/proc -- true
    refuses 'two different shares go at /x' berth run -v .:/x -v ..:/x -- true
    refuses "--backend: 'docker' is not one of auto, vm, namespace" berth run --backend docker -- true
    refuses 'add --backend vm' berth run --backend auto --accel tcg -- true
    refuses "'soon' is not a duration" berth run --timeout soon -- true
    refuses "'512' is not a size" berth run --memory 512 -- true
    refuses '--hide: no share has .evn' berth run --hide .evn -- true
    refuses 'there are python, node, rust, go' berth run --preset cobol -- true
    refuses '--token is not an option' berth run --token=secret -- true
    not grep -q secret "$CASE/err"
    refuses '-v needs a value' berth run -v
    refuses 'usage: berth run' berth run
    refuses 'usage: berth exec' berth exec -- true
    refuses "'frobnicate' is not a command" berth frobnicate
    refuses "'../x' is not a name" berth create ../x
    refuses 'a\\x0a\\x1b\[2Jb' berth run -v $'a\n\033[2Jb' -- true
}

test_a_preset_hides_what_was_meant_or_names_its_line() {
    local value line
    echo hush >secret.txt
    is hush berth run -- cat secret.txt
    cp "$SETTINGS" "$CASE/plain"
    line=$(($(wc -l <"$SETTINGS") + 2))
    with_preset() { printf '%s\n[preset p]\n%s\n' "$(cat "$CASE/plain")" "$1" >"$SETTINGS"; }
    ln -s "$PROJECT" "$HOME/proj"
    for value in '"secret.txt"' "'secret.txt'" '$HOME/proj/secret.txt'; do
        with_preset "hide = $value"
        is "" berth run --preset p -- cat secret.txt
    done
    for value in 'hide = secret.txt, other' 'hide = *.txt' 'hide = ["secret.txt"]' 'allow-host = example.org ; staging'; do
        with_preset "$value"
        refuses "line $line of $SETTINGS: \\[preset p\\] ${value%% *}: " berth run --preset p -- cat secret.txt
    done
}

test_every_command_has_help_and_debug() {
    local names name
    mapfile -t names < <(berth --help | sed -nE 's/^  ([a-z]+( [a-z]+)?) .*/\1/p')
    ((${#names[@]} > 30))
    for name in "${names[@]}"; do
        # shellcheck disable=SC2086
        exits 0 berth $name --debug --help
        printed "^Usage: berth $name "
        printed '^ +--debug '
    done
    exits 0 berth fs --help
    printed '^  fs grep '
    exits 0 env G_MESSAGES_DEBUG=all berth doctor --json
    says '^debug: berth-'
    jq -e .backend "$CASE/out"
}

test_completions() {
    is $'--protect\n--profile\n--preset' berth --complete run --pr
    is namespace berth --complete run -e A=1 --backend n
    is $'glob\ngrep' berth --complete fs g
    is "" berth --complete run -- --pr
    berth create apple
    is apple berth --complete fs read --limit 3 a
}

test_an_env_file_that_is_a_pipe_is_read_once() {
    refuses 'line 1: a quote is not closed' berth mcp --env-file <(echo 'A="') </dev/null
    printf '%s\n' '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}' \
        '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"bash","arguments":{"command":"echo $A >seen"}}}' >"$CASE/calls"
    { cat "$CASE/calls"; eventually test -s seen; } | berth mcp --env-file <(echo A=piped) >"$CASE/answers"
    is piped cat seen
}

test_wide_folders_are_not_shared_by_default() {
    export XDG_RUNTIME_DIR=$CASE/runtime
    mkdir "$XDG_RUNTIME_DIR"
    for folder in / /tmp /run "$XDG_RUNTIME_DIR" "$HOME" "$CASE"; do
        (cd "$folder" && refuses 'holds too much.*-v' berth run -- true)
    done
}

test_options_after_the_command_are_its_own() {
    is '-v --help' berth run printf '%s %s' -v --help
    exits 0 berth run --help
    printed '^Example: berth run'
    exits 0 berth --version
}

test_input_past_a_limit_is_refused() {
    local shares=()
    for i in {0..256}; do shares+=(-v ".:/s$i"); done
    refuses 'at most 256 shares' berth run "${shares[@]}" -- true
    berth run "${shares[@]:2}" -- test -d /s256
    refuses 'larger than 1 MiB' berth run --env-file /dev/zero -- true
}

test_a_state_folder_that_cannot_be_written() {
    export XDG_STATE_HOME=/proc/nowhere
    refuses 'cannot write to /proc/nowhere.*XDG_STATE_HOME' berth create w
    exits 0 berth run -- true
    says 'cannot write the audit log'
}

test_a_deep_state_folder() {
    STATE=$CASE/$(printf 'd%.0s' {1..200})/berth
    export XDG_STATE_HOME=${STATE%/*}
    berth create w
    is works inside 'echo works'
}

test_a_failed_create_leaves_nothing() {
    mkdir "$CASE/other"
    exits 125 berth create w -v . -v "$CASE/other:$PWD/absent"
    is "" ls -A "$STATE/workspaces"
}

test_format_1_opens_whole() {
    local store=$STATE/workspaces/w
    mkdir -p "$store"/{home,review/id/upper} hidden
    echo note >"$store/home/note"
    touch "$store/review/id/baseline"
    echo change >"$store/review/id/upper/file"
    echo "{'format': <uint32 1>, 'backend': <uint32 3>, 'last_backend': <uint32 3>, 'hidden': <[b'$PWD/hidden']>, 'env': <[b'A=b']>,
        'shares': <[{'source': <b'$PWD'>, 'target': <b'/work'>, 'mode': <uint32 3>, 'changes': <b'id'>}]>}" >"$store/definition"
    is 'note change b' inside 'echo $(cat ~/note /work/file; ls hidden 2>/dev/null && echo seen) $A'
    berth apply w
    is change cat file
    berth stop w
    sed -i "s/'format': <uint32 1>/'format': <uint32 2>/" "$store/definition"
    refuses 'from a newer berth' berth start w
    echo '{' >"$store/definition"
    in_state broken
    refuses 'is damaged' berth rm w
}

test_help_and_several_names() {
    is "$(berth run --help)" berth help run
    is "$(berth fs read --help)" berth help fs read
    refuses "'rn' is not a command" berth help rn
    berth create a
    berth create b
    berth stop a b
    is 'stopped stopped' xargs < <(field .state a && field .state b)
    refuses absent berth rm a absent b
    is '' berth ls -q
}
