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
    is "" inside 'ls -d /data 2>/dev/null || true'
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
        eventually inside '! pgrep -x "tail|probe"'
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
    is "" inside 'touch inner/x; touch inner/deep/x 2>/dev/null && echo written; mv inner aside 2>/dev/null && echo moved; true'
    berth mount w "$CASE/outer:/o:ro"
    is 'top file' inside 'touch /o/project/y; ! touch /o/x /o/project/inner/deep/x 2>/dev/null; echo $(ls /o | grep top; ls /o/project/inner/deep)'
    berth umount w /o
    berth umount w inner/deep
    inside 'touch /o/project/inner/deep/x; test ! -e /o/top'
    refuses 'no such folder' berth mount w "$CASE/outer:/o/project/absent"
    is '/o/project' field '.shares[].target'
    inside 'test -e /o/project/y'
}

test_a_mounted_folder_is_protected_and_stays_after_a_restart() {
    mkdir -p "$CASE/data/.git" "$CASE/while-stopped"
    berth create w
    berth mount w "$CASE/data:/data"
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
    inside 'echo changed >victim; rm -f absent /free/file; touch /tmp/x; rm /tmp/x'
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
