# shellcheck shell=bash disable=SC2016
# What a command cannot reach, shown on marker files and sockets that the tests make.

test_nothing_of_the_host_but_its_tools() {
    mkdir "$CASE/sibling"
    echo marker | tee "$CASE/sibling/marker" >"$HOME/marker"
    ln -s ../sibling/marker relative
    ln -s "$CASE/sibling/marker" absolute
    berth create w
    is "" inside "cat relative absolute ../sibling/marker '$HOME/marker' /etc/shadow /proc/1/root/view/export/secret 2>/dev/null || true"
    is "" inside 'for path in /x /usr/x /etc/x /etc/passwd /dev/x /home/x; do touch $path 2>/dev/null && echo $path; done; true'
    is "" inside 'ls -d /view /../view /sys /root 2>/dev/null || true'
    is lo inside 'sed -n "s/^ *\([^ ]*\):.*/\1/p" /proc/net/dev'
    is "" inside 'grep -l berth-keeper /proc/[0-9]*/comm || true'
}

test_the_view_itself_holds_only_what_was_granted() {
    mkdir "$CASE/sibling" "$CASE/kept" .git
    touch "$CASE/sibling/marker" shared-marker
    echo secret >hidden
    berth create w -v . -v "$CASE/kept:/kept:ro" --hide hidden
    # This is all that virtiofsd serves, so it is what root in a guest could reach.
    local served server
    served=/proc/$(find_below "$(field .pid)" berth-view)/root/dev/pts/view/export
    if on_vm; then
        for server in $(find_below "$(field .pid)" virtiofsd); do
            if test -d "/proc/$server/root/shares"; then served=/proc/$server/root; fi
            if test -d "/proc/$server/root/export/shares"; then served=/proc/$server/root/export; fi
        done
        [[ $served != */view/* ]]
    fi
    is shared-marker find "$served/" -name '*marker' -printf %f
    is shares ls "$served/"
    is 0 stat -c %s "$served/shares$PWD/hidden"
    for path in "shares/kept/x" "shares$PWD/.git/x" shares/x; do
        exits 1 touch "$served/$path"
        says 'Read-only'
    done
}

test_no_privileges_and_a_filter() {
    berth create w -v "$SUPPORT:/support:ro"
    is $'0000000000000000\n1\n2' inside 'grep -E "^(Cap|NoNewPrivs|Seccomp:)" /proc/self/status | cut -f2 | uniq'
    is "vsock EAFNOSUPPORT
vsock-high-bits EAFNOSUPPORT
packet EAFNOSUPPORT
inet EINVAL
io_uring ENOSYS
clone-user EPERM
clone3 ENOSYS
unshare EPERM
setns EPERM
mount EPERM
open_tree ENOSYS
keyctl EPERM
tiocsti EPERM
tiocsti-high-bits EPERM
tioclinux EPERM
setuid-bit EPERM
plain-mode EBADF" inside '/support/probe calls'
}

test_the_agent_and_the_callers_files_are_out_of_reach() {
    echo untouched >"$CASE/input"
    berth create w
    is "" inside 'for path in fd/3 mem environ root/ exe; do head -c1 /proc/1/$path 2>/dev/null; done; ls /proc/1/fd 2>/dev/null; kill -KILL 1; kill -TERM 1; kill -STOP 1; true'
    is '0 1 2 3' inside 'echo $(ls /proc/self/fd)' 9<"$CASE/input"
    is pipe inside 'readlink /proc/self/fd/0 | cut -d: -f1; echo changed >/proc/self/fd/0' <"$CASE/input"
    is untouched cat "$CASE/input"
}

test_sockets() {
    "$SUPPORT/probe" listen host.socket &
    eventually test -S host.socket
    berth create w -v . -v "$SUPPORT:/support:ro"
    berth exec w -d -- /support/probe listen /tmp/own.socket
    eventually inside '/support/probe connect /tmp/own.socket'
    if on_vm || grep -q 'ABI [0-9]* keeps' <(berth doctor --json); then
        exits 1 inside '/support/probe connect host.socket'
    fi
    refuses 'only folders and files' berth mount w host.socket
}

test_berths_own_folders_are_in_no_view() {
    touch "$HOME/visible"
    berth create w -v "$HOME" -v /:/host:ro
    local before
    before=$(cat "$SETTINGS")
    is "" inside "test -e $HOME/visible && test -e /host$HOME/visible || echo missing
        find $STATE ${SETTINGS%/*} /host$STATE /host$XDG_CACHE_HOME/berth /host/proc /host/dev/pts -mindepth 1 2>/dev/null
        mv $HOME/.config $HOME/moved 2>/dev/null && echo moved
        echo x 2>/dev/null >$SETTINGS && echo written; true"
    is "$before" cat "$SETTINGS"
    refuses "berth's own" berth mount w "$STATE/workspaces"
}

test_a_grant_is_for_one_command_alone() {
    mkdir -p "$CASE/granted/.git"
    echo marker >"$CASE/granted/file"
    berth create w
    is marker berth exec w --allow-read "$CASE/granted" -- sh -c "cat $CASE/granted/file; ! touch $CASE/granted/new 2>/dev/null"
    berth exec w --allow-write "$CASE/granted" -- sh -c "
        cd $CASE/granted; ! touch .git/hook 2>/dev/null || exit
        setsid sh -c 'while :; do echo x >>log; sleep 0.05; done' &
        touch $PWD/holding; until test -e $PWD/go; do sleep 0.1; done" &
    eventually test -e holding -a -s "$CASE/granted/log"
    is "" inside "cat $CASE/granted/file /proc/[0-9]*/root$CASE/granted/file /proc/[0-9]*/cwd/file 2>/dev/null; touch go"
    wait $!
    rm "$CASE/granted/log"
    is "" inside "sleep 0.3; cat $CASE/granted/file 2>/dev/null || true"
    not test -e "$CASE/granted/log"
}
