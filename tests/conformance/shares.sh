# shellcheck shell=bash disable=SC2016
# Shared folders as a workspace starts with them.

test_modes_and_places() {
    mkdir -p "$CASE"/{one,two}/same "$CASE/with space" inner/deep/ro
    echo one >"$CASE/one/same/file"
    echo two >"$CASE/two/same/file"
    echo single >"$CASE/single"
    ln -s one/same "$CASE/link"
    berth create w -v . -v "$CASE/link:ro" -v "$CASE/two/same" -v "$CASE/with space:/at space" -v "$CASE/single:/etc/single.conf:ro" \
        -v inner/deep/ro:ro -v "$CASE/single:~/.single"
    is $'one\ntwo\nsingle\nsingle' inside "cat $CASE/one/same/file $CASE/two/same/file /etc/single.conf ~/.single"
    is "$CASE/two/same/file" inside "for path in $CASE/two/same/file $CASE/one/same/file /etc/single.conf inner/deep/ro/x; do touch \$path 2>/dev/null && echo \$path; done
        mv inner/deep inner/aside 2>/dev/null && echo moved; touch '/at space/new' inner/new"
    test -e "$CASE/with space/new" -a -e inner/new
}

test_the_read_only_profile() {
    berth create w --profile read-only
    mkdir "$CASE/later"
    berth mount w "$CASE/later:/later:rw"
    is $'/tmp/x\n/home/berth/x' inside 'test -d /later || exit; for path in x /later/x /tmp/x ~/x; do touch $path 2>/dev/null && echo $path; done'
}

test_a_share_that_cannot_be_mounted_fails_the_start() {
    mkdir "$CASE/other"
    refuses 'inside another share.*make one there' berth run -v . -v "$CASE/other:$PWD/absent" -- touch ran
    is 'env new' berth run -v . -v "$CASE/other:/usr/new" -- sh -c 'touch /usr/new/x && ! touch /usr/x 2>/dev/null && cd /usr && echo $(basename bin/env) $(ls -d new)'
    is "" ls -A
}

test_commands_see_the_hosts_present_state() {
    echo first >file
    echo first >"$CASE/single"
    berth create w -v . -v "$CASE/single:/single"
    coproc berth exec w -- sh -c 'while read -r _; do echo "$(cat file 2>/dev/null || echo gone)" $(ls); done'
    look() {
        local line
        echo >&"${COPROC[1]}"
        read -r -t 60 line <&"${COPROC[0]}"
        same "$1" "$line"
    }
    for round in 1 2 3; do
        echo "grown and grown $round" >file && look "grown and grown $round file"
        echo "cut" >file && look "cut file"
        echo "cat" >file && look "cat file"
        echo replaced >new && mv new file && look "replaced file"
        rm file && look gone
        echo "saved $round" >"$CASE/new" && mv "$CASE/new" "$CASE/single"
        is "saved $round" inside 'cat /single'
    done
}

test_mappings_locks_and_sqlite_work() {
    is $'wal\n2\nheld' berth run -- sh -c '
        sqlite3 db "pragma journal_mode=wal; create table t(x); insert into t values (1);" ".system sqlite3 db \"insert into t values (2)\"" "select count(*) from t"
        flock lock sh -c "flock -n lock true || echo held"'
    is ok sqlite3 db 'pragma integrity_check'
}

test_more_files_than_descriptors() {
    mkdir d{1..15}
    touch d{1..15}/{1..100}
    ulimit -n 1024
    is "1500 $(find /usr/include/linux -type f | wc -l)" berth run -- sh -c 'echo $(find . -type f -size 0 | wc -l) $(find /usr/include/linux -type f -size -1000M | wc -l)'
}

test_what_the_host_executes_is_protected() {
    mkdir -p .git/hooks .agents .codex settings/claude
    echo '{}' >.mcp.json
    ln -s settings/claude .claude
    local before
    before=$(snapshot .)
    berth run -- sh -c 'echo x >plain && mv plain moved && ln moved hard && rm moved hard || exit; exec 2>/dev/null
        for path in .git/hooks/x .agents/x .codex/x .claude/x settings/claude/x .mcp.json; do echo x >$path; done
        for path in .git .claude .mcp.json settings settings/claude; do mv $path $path.aside; done
        ln .mcp.json hard; rm -rf .git .claude .mcp.json settings; cat .mcp.json' >"$CASE/read"
    is '{}' cat "$CASE/read"
    is "$before" snapshot .
}

test_hiding_and_protecting_outlast_an_editors_save() {
    mkdir -p deep/keys
    echo secret | tee .env deep/keys/key real >/dev/null
    ln -s real link
    echo kept | tee deep/notes >.mcp.json
    berth create w -v .:/work --hide .env --hide /work/deep/keys --hide link --protect "$PWD/deep/notes"
    for _ in 1 2 3; do
        is kept inside 'exec 2>/dev/null; cat deep/notes .env deep/keys/key real link; ls deep/keys; chmod 644 .env
            echo x >.env; echo x >deep/notes; echo x >.mcp.json; mv deep aside; true'
        is $'secret\nkept\nkept' cat .env deep/notes .mcp.json
        for file in .env deep/notes .mcp.json; do cp $file "$CASE/new" && mv "$CASE/new" $file; done
        cp -r deep "$CASE/copy" && rm -r deep && mv "$CASE/copy" deep
    done
}

test_presets() {
    mkdir -p "$HOME/.pyenv/shims" "$CASE/another"
    printf '#!/bin/sh\necho "$PYENV_ROOT"\n' >"$HOME/.pyenv/shims/snake"
    chmod +x "$HOME/.pyenv/shims/snake"
    PATH=$HOME/.pyenv/shims:$PATH
    printf '[preset mine]\npreset = python; mine\nenv = MINE=1\nhide = .env; absent\n' >>"$SETTINGS"
    echo secret >.env
    local token=$RANDOM$RANDOM
    is "$HOME/.pyenv"$'\n1' berth run --preset mine -- sh -c "snake; echo \$MINE; echo $token >~/.cache/pip/kept; cat .env && ! touch $HOME/.pyenv/x 2>/dev/null"
    berth create w --preset python --preset node --preset rust --preset go
    is "$token" inside 'cat ~/.cache/pip/kept; touch ~/.npm/x ~/.cargo/registry/x ~/go/pkg/mod/x ~/.cache/other'
    is kept berth run --preset python -- ls /home/berth/.cache/pip
    is "" berth run -v "$CASE/another" --preset python -- ls /home/berth/.cache/pip
    field '.shares[] | select(.target | startswith("/home/berth")).source' | xargs -d '\n' rm -r
}

test_random_rules_give_what_they_say() {
    local seed rounds=25
    if on_vm; then rounds=2; fi
    for seed in $(seq $rounds); do python3 "$SUPPORT/policy.py" "$seed"; done
}

test_nodelete_holds_where_the_guard_cannot_follow() {
    mkdir -p outer/inner
    touch outer/inner/file file
    berth create w -v .:/work:nodelete
    inside 'touch outer/inner/own own; ln -s /work link; cd outer/inner; rm own /proc/self/cwd/../../own'
    exits 1 inside 'cd outer/inner; chmod 0 ..; rm file; status=$?; chmod 755 /work/outer; exit $status'
    exits 1 berth exec w --root -- sh -c 'chmod 0 outer/inner; rm outer/inner/file; status=$?; chmod 755 outer/inner; exit $status'
    for path in //proc/self/cwd/file /proc/thread-self/cwd/file /proc/self/cwd/link/file /../work/file; do
        exits 1 inside "test -e $path || exit 9; rm $path"
    done
    test -e outer/inner/file -a -e file
}

test_a_further_group_gives_what_it_gives_on_the_host() {
    [[ -d $SUPPORT/team ]] || skip 'only root can make its folder'
    cd "$SUPPORT/team" || exit
    is text berth run -- sh -ec 'echo text >file; mkdir made; cp file made; cat made/file; rm -r made'
    is text cat file
}
