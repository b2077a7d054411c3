# shellcheck shell=bash disable=SC2016
# Shares that change while a workspace runs, and nodelete.

test_a_running_process_sees_each_change_when_the_call_returns() {
    mkdir "$CASE/data"
    echo present >"$CASE/data/file"
    berth create w
    coproc berth exec w -- sh -c 'while read -r _; do
        echo $(cat /data/file || echo absent) $(touch /data/new && echo writable) $(test -e /data/victim && rm /data/victim && echo deletable)
    done 2>/dev/null'
    look() {
        local line
        touch "$CASE/data/victim"
        echo >&"${COPROC[1]}"
        read -r -t 60 line <&"${COPROC[0]}"
        same "$1" "$line"
    }
    look absent
    berth mount w "$CASE/data:/data:ro" && look present
    berth mount w "$CASE/data:/data:nodelete" && look 'present writable'
    berth mount w "$CASE/data:/data" && look 'present writable deletable'
    berth mount w "$CASE/data:/data:nodelete" && look 'present writable'
    berth mount w "$CASE/data:/data:ro" && look present
    berth umount w /data && look absent
    inside 'test -d /tmp && test ! -e /data'
    refuses 'nothing is shared at /data' berth umount w /data
}

test_holders_are_named_and_force_ends_them() {
    mkdir "$CASE/data"
    head -c 4096 /dev/zero >"$CASE/data/file"
    berth create w -v . -v "$SUPPORT:/support:ro"
    berth exec w -d -- sleep 1000
    hold() {
        berth mount w "$CASE/data:/data"
        inside "rm -f /tmp/ready; ($1 >/tmp/ready &); until test -s /tmp/ready; do sleep 0.02; done"
        refuses "$2.*--force" berth umount w /data
        refuses "$2" berth mount w "$CASE/data:/data:ro"
        inside 'touch /data/still-writable'
        berth mount w "$CASE/data:/data:ro" --force
        eventually inside 'pgrep -x "tail|probe"; test $? = 1'
        exits 1 inside 'touch /data/x'
    }
    hold 'cd /data && exec tail -c1 -f /etc/hosts' 'tail \(pid [0-9]+, working directory\)'
    hold 'exec tail -c1 -f /etc/hosts 3</data/file' 'tail \(pid [0-9]+, open file\)'
    hold '/support/probe map /data/file x' 'probe \(pid [0-9]+, mapped file\)'
    is 1 inside 'pgrep -cx sleep'
    hold '/support/probe hide /data/file' 'still open for writing'
}

test_shares_inside_and_above_others() {
    mkdir -p inner/deep "$CASE/outer/project"
    touch "$CASE/outer/top" inner/deep/file
    berth create w -v .:/o/project
    berth mount w inner/deep:/o/project/inner/deep:ro
    inside 'touch inner/x && mv inner/x inner/y && ! touch inner/deep/x 2>/dev/null && ! mv inner aside 2>/dev/null'
    berth mount w "$CASE/outer:/o:ro"
    is 'top file' inside 'touch /o/project/y && ! touch /o/x 2>/dev/null && ! touch /o/project/inner/deep/x 2>/dev/null &&
        echo $(ls /o | grep top; ls /o/project/inner/deep)'
    berth umount w /o
    berth umount w inner/deep
    inside 'touch /o/project/inner/deep/x && test ! -e /o/top'
    refuses 'no such folder' berth mount w "$CASE/outer:/o/project/absent"
    is '/o/project' field '.shares[].target'
    inside 'test -e /o/project/y'
}

test_a_mounted_folder_is_protected_and_stays_after_a_restart() {
    mkdir -p "$CASE/data/.git" "$CASE/while-stopped"
    berth create w
    berth mount w "$CASE/data:/data"
    inside 'touch /data/x'
    exits 1 inside 'touch /data/.git/x'
    berth stop w
    berth mount w "$CASE/while-stopped:/second:ro"
    in_state stopped
    inside 'test -d /data/.git -a -d /second'
    berth stop w
    rmdir "$CASE/while-stopped"
    ln -s "$HOME" "$CASE/while-stopped"
    refuses 'has become a link.*berth umount' berth start w
    berth umount w /second
    berth start w
}

test_a_share_that_the_host_moves_or_removes_is_refused_by_name() {
    mkdir -p "$CASE/above/data"
    echo text >"$CASE/single"
    berth create w -v . -v "$CASE/above/data:/data" -v "$CASE/single:/single"
    mv "$PROJECT" "$CASE/moved"
    refuses "share $PROJECT was moved to $CASE/moved.*berth umount" inside 'touch ran'
    refuses "share $PROJECT was moved" berth fs read w /single
    mv "$CASE/moved" "$PROJECT"
    is "$PROJECT" inside pwd

    mv "$CASE/single" "$CASE/aside"
    refuses "share $CASE/single was moved" inside 'touch ran'
    mv "$CASE/aside" "$CASE/single"
    mv "$CASE/above" "$CASE/elsewhere"
    refuses "share $CASE/above/data was moved to $CASE/elsewhere/data" inside 'touch ran'
    ln -s elsewhere "$CASE/above"
    refuses "share $CASE/above/data was moved" inside 'touch ran'
    berth mount w "$CASE/elsewhere/data:/data"
    inside 'echo kept >/data/file'
    is kept cat "$CASE/elsewhere/data/file"

    rm -r "$CASE/elsewhere"
    refuses 'cannot share .*/data: No such file.*berth umount' inside 'touch ran'
    berth stop w
    refuses 'cannot share .*/data: No such file.*berth umount' berth start w
    berth umount w /data
    is "" inside 'ls -A'
}

test_a_share_that_the_host_replaces_is_followed() {
    mkdir -p "$CASE/above/data" inner
    berth create w -v . -v "$CASE/above/data:/data:nodelete" -v inner:ro
    mv "$CASE/above" "$CASE/old"
    mkdir -p "$CASE/above/data/.git"
    touch "$CASE/above/data/victim"
    inside 'touch /data/new && ! touch /data/.git/hook 2>/dev/null && ! rm /data/victim 2>/dev/null'
    test -e "$CASE/above/data/new"
    is "" ls -A "$CASE/old/data"

    # This shell stays in the folder that is moved.
    mv "$PROJECT" "$CASE/moved"
    mkdir -p "$PROJECT/inner"
    refuses "current directory was moved to $CASE/moved, and the share $PROJECT is another" inside 'touch ran'
    cd "$PROJECT" || exit
    inside 'touch second && ! touch inner/x 2>/dev/null'
    is 'inner inner second' echo "$(ls "$CASE/moved")" "$(echo *)"
    rm -r "$PROJECT"
    mkdir -p "$PROJECT/inner"
    exits 125 inside 'touch ran'
    says "current directory was removed, and the share $PROJECT is a new"
    cd "$PROJECT" || exit
    is inner inside ls

    # A process that is in the old folder cannot be moved, so its caller is told, and others are refused.
    berth exec w -w /data -- sh -c "touch $PROJECT/up; until test -e $PROJECT/go; do sleep 0.05; done" 2>"$CASE/warning" &
    eventually test -e up
    mv "$CASE/above/data" "$CASE/busy"
    mkdir "$CASE/above/data"
    refuses "replaced the share $CASE/above/data.*held by sh" inside 'touch /data/third'
    touch go
    wait $!
    grep -q "share $CASE/above/data was moved, removed or replaced while the command ran" "$CASE/warning"
    inside 'touch /data/third'
    is "$CASE/above/data/third" find "$CASE" -name third
}

test_a_review_share_that_the_host_replaces_keeps_its_changes() {
    mkdir "$CASE/data"
    berth create w -v . -v "$CASE/data:/data:review"
    inside 'echo change >/data/made'
    mv "$CASE/data" "$CASE/old"
    mkdir "$CASE/data"
    echo host >"$CASE/data/file"
    is $'host\nchange' inside 'cat /data/file /data/made'
}

# Holds the review share at $1 as `berth discard` does, until end_hold.
hold_review() {
    coproc "$SUPPORT/hold-review" w "$1"
    local line
    read -r -t 60 line <&"${COPROC[0]}"
    same held "$line"
    HOLDER=$COPROC_PID
}
end_hold() {
    echo >&"${COPROC[1]}"
    wait "$HOLDER"
}

test_a_held_review_share_delays_only_its_users() {
    mkdir -p "$CASE/data" "$CASE/other" "$CASE/outer/inner"
    echo host | tee "$CASE/data/file" "$CASE/outer/inner/file" >own
    berth create w -v . -v "$CASE/data:/data:review" -v "$CASE/outer:/outer" -v "$CASE/outer/inner:/outer/inner:review"
    local target users mount
    for target in /data /outer/inner; do
        inside "echo changed >$target/file"
        hold_review $target
        berth exec w -w $target -- cat file >"$CASE/first" &
        users=($!)
        berth fs read w $target/file >"$CASE/second" &
        users+=($!)
        berth mount w "$CASE/other:/other" &
        mount=$!
        is host inside 'cat own'
        is host berth fs read w own
        exits 125 berth exec w --ask why --no-wait -- true
        berth reject "$(berth grants --json | jq -r '.[0].id')"
        exits 125 berth exec w --ask why --no-wait -- true
        says 'was rejected'
        # One that gets there without naming it finds neither an empty folder, nor the host's.
        exits 2 berth exec w -e PLACE=$target -- sh -c 'ls "$PLACE/."'
        says 'Permission denied'
        exits 1 berth exec w -e PLACE=$target -- sh -c 'touch "$PLACE/leaked"'
        exits 124 berth exec w -w $target --timeout 200ms -- touch "$PROJECT/ran"
        kill -0 "${users[@]}" $mount
        end_hold
        wait "${users[0]}"
        wait "${users[1]}"
        wait $mount
        is $'changed\nchanged' cat "$CASE/first" "$CASE/second"
        berth umount w /other
    done
    is "" find "$PROJECT" "$CASE/data" "$CASE/outer" -name leaked -o -name ran

    hold_review /data
    kill -9 "$HOLDER"
    is changed inside 'cat /data/file'
    hold_review /data
    berth stop w
    end_hold
    in_state stopped
}

is_in_a_view_call() { grep -qsx berth-work /proc/"$1"/task/*/comm; }

test_a_mount_that_waits_delays_no_other_client() {
    mkdir "$CASE/data"
    echo present | tee own >"$CASE/data/file"
    berth create w
    inside true
    local keeper helper mount user
    keeper=$(field .pid)
    helper=$(pgrep -P "$keeper" -x berth-view)
    # As when the file system of the new share does not answer.
    kill -STOP "$helper"
    berth mount w "$CASE/data:/data" &
    mount=$!
    eventually is_in_a_view_call "$keeper"
    is present berth exec w --timeout 60s -- cat own
    berth exec w -w /data -- cat file >"$CASE/seen" &
    user=$!
    is present berth fs read w own
    kill -0 $mount $user
    kill -CONT "$helper"
    wait $mount
    wait $user
    is present cat "$CASE/seen"

    kill -STOP "$helper"
    berth umount w /data 2>/dev/null &
    eventually is_in_a_view_call "$keeper"
    berth stop w
    exits 125 wait $!
    is 'stop /data' echo "$(berth log w --json | jq -r .event | tail -1)" "$(field '.shares[1].target')"
}

test_a_protected_file_that_the_host_keeps_replacing_starves_no_command() {
    echo text >.mcp.json
    berth create w
    python3 -c 'import os
while True:
    open("new", "w").close()
    os.rename("new", ".mcp.json")' &
    eventually test ! -s .mcp.json
    for _ in 1 2 3 4 5; do berth exec w --timeout 60s -- true; done
    kill $!
    wait $! || true
    exits 1 inside 'touch own && touch .mcp.json'
    says 'Read-only'
}

test_nodelete_keeps_the_users_names() {
    mkdir -p folder/empty "$CASE/free"
    touch victim{,2,3,4} folder/file "$CASE/free/file"
    ln -s "$PWD/folder" "$CASE/free/link"
    berth create w -v .:nodelete -v "$CASE/free:/free"
    touch from-host
    denied() {
        exits 1 inside "$1"
        says 'Operation not permitted'
    }
    denied 'rm victim'
    denied 'rm from-host'
    denied 'rmdir folder/empty/'
    denied 'cd folder && rm -r ../folder'
    denied 'rm /free/link/file'
    denied 'exec 3<folder; rm /proc/self/fd/3/file'
    denied 'touch t; mv t victim; rm victim'
    denied 'mv victim2 renamed; rm renamed'
    denied 'touch own; mv victim3 own; rm own'
    denied 'mkdir box; mv victim4 box; rm -r box'
    inside 'echo changed >victim && rm -f absent /free/file && touch /tmp/x && rm /tmp/x'
    is $'./box/victim4\n./folder/file\n./from-host\n./own\n./renamed\n./victim' sh -c 'find . -type f | sort'
}

test_nodelete_frees_the_workspaces_own_names() {
    git init -q .
    echo text >file
    berth create w -v .:nodelete --unprotect .git
    inside 'mkdir -p a/b && touch a/b/c && ln -s c a/b/l && ln file a/h && mkfifo a/p && ! rmdir a/b 2>/dev/null && mv a z && rm -r z &&
        touch x && mv x y && rm y && sed -i s/text/edited/ file && touch later &&
        git add file && git -c user.name=n -c user.email=e commit -qm first && git status --short >/dev/null'
    is "" find .git -name '*.lock' -o -name 'tmp_*'
    inside 'touch reused; rm reused'
    touch reused
    exits 1 inside 'rm reused'
    berth stop w
    inside 'rm later'
    is $'file\nreused' ls
}

test_nodelete_in_a_run() {
    touch victim
    is victim berth run -v .:nodelete -- sh -c 'touch own; rm own victim 2>/dev/null; ls'
}
